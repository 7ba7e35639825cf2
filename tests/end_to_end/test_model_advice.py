"""An error's advice can be pasted as it stands, and then works."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from harness.core.options import flatten
from tests.support.helpers import read_lines
from tests.support.stub_server import completion, failure
from tests.support.tiny import save_tiny
from tests.support.trained import arguments

DIRECT = "run --method direct --task sample --limit 2 --set decoding.max_tokens=6 --set method.ask_strategy=false"


def advised(outcome):
    assert outcome.status and "ROLE" not in outcome.err, outcome.err
    return shlex.split(" ".join(re.findall(r"--set (?:'.*?'|\S*\w)", outcome.err)))


def training(variant, tiny, settings=None, **flags):
    """The flags of a small run of a trained method."""
    given = arguments(variant, tiny, settings, limit=2, **flags)
    pairs = [("--set", f"{key}={value}") for key, value in flatten(given.pop("set")).items()]
    return [word for pair in (*pairs, *((f"--{key}", value) for key, value in given.items())) for word in pair]


def with_scaled(tiny, name, factor):
    folder = Path(shutil.copytree(tiny, "scaled"))
    tensors = load_file(folder / "model.safetensors")
    save_file(tensors | {name: tensors[name] * factor}, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize("role", ["responder", "judge"])
def test_a_model_that_cannot_be_created_is_advised_on_by_its_role(cli, role):
    names = {"responder": "scripted:unused", "judge": "none", role: "openai:stub@http://me:secret@127.0.0.1/v1"}
    assert f"models.{role}.api_key_env" in cli(DIRECT, "--model", names["responder"], "--judge", names["judge"]).err


def test_a_suites_forecast_names_the_role(cli, server, tiny):
    server.listing = failure(401, "No key.")
    Path("suite.yaml").write_text(f"runs: [{{method: direct, task: sample, model: {tiny}, judge: '{server.model}'}}]")
    outcome = cli("suite suite.yaml --dry-run")
    assert "models.judge.api_key_env" in outcome.out + outcome.err


def test_the_check_of_a_resumed_runs_server_names_the_role(cli, server):
    flags = "--model", server.model, "--judge", "none"
    assert cli(DIRECT, *flags).status == 0
    server.answer_probe = lambda body: failure(401, "No key.")
    assert "models.responder.api_key_env" in cli(DIRECT, *flags).err


@pytest.mark.parametrize(("variant", "factor"), [("sft", 1), ("sft", 1e6), ("tosca", 1)])
def test_the_precision_that_training_advises_works(cli, tiny, variant, factor):
    """The larger factor does not fit float16, so that model fails as it loads."""
    model = with_scaled(tiny, "model.norm.weight", factor)
    brief = {"train.iterations": 1, "train.validation_turns": 0} if variant == "tosca" else {}
    flags = training(variant, model, {"models.responder.dtype": "float16"} | brief)
    followed = cli("train", *flags, *advised(cli("train", *flags)))
    assert followed.status == 0, followed.err


def test_a_finish_reason_of_several_words_can_be_declared(cli, server):
    server.answer = lambda body: completion("Hello.", "Turn Over")
    flags = "--model", server.model, "--judge", "none"
    assert cli(DIRECT, *flags, *advised(cli(DIRECT, *flags)), "--out", "run").status == 0
    assert [line["response"] for line in read_lines("run/samples.jsonl")] == ["Hello."] * 2


def test_the_responders_sampling_is_not_offered_for_a_judges(cli, server):
    outcome = cli(DIRECT, "--model", server.model, "--judge", server.model, "--set", "models.judge.temperature=1")
    assert "decoding.temperature would change the responder's replies" in outcome.err


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "qwen2", "llama", "encoder"])
def test_a_model_that_was_saved_without_its_tokenizer_is_refused(cli, tiny, kind):
    """As after merging an adapter. For most families transformers would make up an empty one."""
    folder = shutil.copytree(tiny.with_name(kind), Path("bare")) if kind == "encoder" else save_tiny(Path("bare"), kind)
    for file in (*folder.glob("tokenizer*"), *folder.glob("*.jinja")):
        file.unlink()
    rag = "run --method rag --task sample --limit 2 --model scripted:unused --role retriever=bare"
    outcome = cli(rag if kind == "encoder" else f"{DIRECT} --model bare", "--judge", "none")
    assert (outcome.status, "Save its tokenizer in the same folder" in outcome.err) == (2, True)


def test_a_checkpoints_base_that_has_moved_is_named_for_all_its_roles_at_once(cli, tiny):
    base = shutil.copytree(tiny, Path("base"))
    assert cli("run", *training("dqn", base, {"train.iterations": 1})).status == 0
    assert "use --checkpoint" in cli(DIRECT, "--model", "run", "--judge", "none").err
    command = "analyse run --checkpoint run --json"
    expected = cli(command).json
    base.rename("moved")
    naming = [word.replace("FOLDER", "moved") for word in advised(cli(command))]
    precision = "--set", "models.responder.dtype=float32", "--set", "models.planner.dtype=float32"
    assert cli(command, *naming, *precision).json == expected
