"""Someone else's checkpoint or model runs no code unless the user says so."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import harness
import tests.support.scripted  # noqa: F401
from harness import ConfigError, DataError
from harness.rl.snapshots import Snapshots, from_tensor, to_tensor
from harness.runs.resolve.checkpoint import contents_digest
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import Request
from tests.support.trained import COMMON, arguments

TRACE = "from pathlib import Path\nPath('it-ran').touch()\n"
OWN_MODEL = f"""{TRACE}
from transformers import LlamaConfig, LlamaForCausalLM

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
"""
CHECKPOINT = Path("theirs/train/checkpoint")


@pytest.fixture
def theirs(tiny):
    harness.run(**arguments("sft", tiny, {"train.epochs": 1}, out="theirs", limit=2))


def edit(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


def edit_manifest(change=lambda manifest: None):
    edit(CHECKPOINT / "checkpoint.json", change)
    edit(CHECKPOINT / "checkpoint.json", lambda manifest: manifest.update(sha256=contents_digest(CHECKPOINT)))


def evaluate():
    return harness.run(checkpoint="theirs", task="sample", judge="none", limit=2, set={"decoding.max_tokens": 4})


def with_own_code(tiny):
    folder = Path(shutil.copytree(tiny, "own"))
    (folder / "own.py").write_text(OWN_MODEL)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    edit(folder / "config.json", lambda config: config.update(model_type="own", auto_map=classes))
    return folder.resolve()


def test_a_checkpoint_cannot_add_a_scorer_or_a_plugin(theirs):
    Path("metric.py").write_text(TRACE)
    edit_manifest(lambda manifest: manifest["protocol"].update(scorers=["evaluate:metric.py"], plugins=["metric.py"]))
    assert evaluate().examples == 2
    assert not Path("it-ran").exists()


def test_a_checkpoint_cannot_choose_a_server_or_another_library(theirs, server):
    for name in (server.model, f"vllm:m@{server.url}", "lm-eval:hf"):
        edit_manifest(lambda manifest, name=name: manifest["models"]["responder"].update(settings={"name": name}))
        with pytest.raises(ConfigError, match=r"may not choose .* name it with --set models.responder.name="):
            evaluate()
    assert not server.keys


@pytest.mark.parametrize("key", ["trust_remote_code", "Trust-Remote-Code"])
def test_a_checkpoint_cannot_trust_remote_code_for_the_user(theirs, tiny, key):
    settings = {"name": str(with_own_code(tiny)), key: True}
    edit_manifest(lambda manifest: manifest["models"]["responder"].update(settings=settings))
    with pytest.raises(ConfigError, match="needs its own Python code"):
        evaluate()
    assert not Path("it-ran").exists()


def test_pickled_weights_are_refused(theirs):
    weights = CHECKPOINT / "responder/adapter_model.safetensors"
    torch.save(load_file(weights), weights.with_suffix(".bin"))
    weights.unlink()
    edit_manifest()
    with pytest.raises(ConfigError, match="needs safetensors weights"):
        evaluate()
    with pytest.raises(ConfigError, match="needs safetensors weights"):
        make_plan(Request.of({"method": "archer", "task": "sample", "train.start": "theirs"}))


def test_a_checkpoint_cannot_choose_its_judge(theirs, tiny):
    edit_manifest(lambda manifest: manifest["frozen"].update(judge={"settings": {"name": str(tiny)}, "base": None}))
    assert make_plan(Request.of({"checkpoint": "theirs", "task": "sample"})).backends["judge"].label == "local"


def test_a_snapshot_cannot_name_a_folder(theirs, tiny):
    (CHECKPOINT / "checkpoint.json").unlink()
    tensors = load_file(path := CHECKPOINT / "resume.safetensors")
    save_file(tensors | {"progress": to_tensor(from_tensor(tensors["progress"]) | {"best_step": "1/../.."})}, path)
    with pytest.raises(DataError, match="is damaged"):
        Snapshots(CHECKPOINT, {}, {}).restore()


def test_links_in_a_run_neither_overwrite_nor_publish_other_files(cli, theirs):
    (mine := Path("mine.txt").resolve()).write_text('{"secret": 1}\n')
    Path("theirs/metrics.json.partial").symlink_to(mine)
    assert cli("score theirs").status == 0
    assert mine.read_text() == '{"secret": 1}\n'
    Path("theirs/floors.json").unlink()
    for name in ("floors.json", "train/log-x.jsonl"):
        Path("theirs", name).symlink_to(mine)
    assert cli("leaderboard theirs --export shared --html site").status == 0
    assert not [*Path("shared").rglob("log-x.jsonl"), *Path("site").rglob("floors.js")]


def test_a_models_own_code_runs_only_on_request(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    flags = {"method": "direct", "task": "sample", "judge": "none", "limit": 2}
    model = with_own_code(tiny)
    with pytest.raises(ConfigError, match=r"models\.responder\.trust_remote_code=true"):
        harness.run(**flags, model=model, set=COMMON)
    assert not Path("it-ran").exists()
    result = harness.run(**flags, model=model, set=COMMON | {"models.responder.trust_remote_code": True})
    assert Path("it-ran").exists()
    assert result.metrics == harness.run(**flags, model=tiny, set=COMMON).metrics
    assert '"trust_remote_code": true' in (result.folder / "config.json").read_text()


@pytest.mark.parametrize(
    ("name", "command"), [("scores", "score run --judge vowels"), ("comparisons", "compare run constant")]
)
def test_a_link_to_a_folder_leads_no_writing_out_of_the_run(cli, name, command):
    harness.run(method="previous", task="sample", judge="none", limit=4, out="run")
    (mine := Path("mine").resolve()).mkdir()
    shutil.rmtree(Path("run", name), ignore_errors=True)
    Path("run", name).symlink_to(mine)
    outcome = cli(command)
    assert outcome.status == 0 or "is a link out of the run's folder" in outcome.err
    assert not list(mine.iterdir())
