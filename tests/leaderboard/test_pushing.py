"""`harness push`, and `--checkpoint` with a name on the Hub."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants, hf_api

import harness
from harness.runs.resolve.checkpoint import contents_digest
from tests.support.helpers import load_task
from tests.support.hub import TOKEN, Repo, StubHub
from tests.support.trained import arguments


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pushed")
    return harness.run(**arguments("tosca", tiny, out=folder / "run", cache=False))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with closing(StubHub()) as hub:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        yield hub


def with_file(trained, name, text):
    """A copy of the run whose checkpoint also holds this file, as a trainer could have left it."""
    folder = Path(shutil.copytree(trained.folder, "copy"), "train/checkpoint")
    (folder / name).write_text(text)
    manifest = json.loads((folder / "checkpoint.json").read_text())
    (folder / "checkpoint.json").write_text(json.dumps(manifest | {"sha256": contents_digest(folder)}))


def test_a_pushed_checkpoint_is_private_quotes_nothing_and_gives_the_same_replies(cli, hub, trained, tiny):
    assert "which is private" in cli("push", trained.folder, "lab/tosca").out
    repo = hub.repos["lab/tosca"]
    everything = b"\n".join(repo.files.values())
    said = [each.text for dialogue in load_task("sample").dialogues("train") for each in dialogue.utterances]
    assert repo.private and not [name for name in repo.files if "resume" in name]
    assert not [text for text in (*said, str(tiny.parent), str(trained.folder)) if text.encode() in everything]
    card = ModelCard(repo.files["README.md"].decode())
    assert card.data.tags == ["dialogue-harness", "tosca"]
    assert f"| bleu2 | {trained.metrics['bleu2'].value:.2f}" in card.text and "The weights are from" in card.text

    assert "is not on this machine" in cli("run --checkpoint lab/tosca --task sample").err
    flags = {
        key: value for key, value in arguments("tosca", tiny).items() if key in ("task", "judge", "limit", "model")
    }
    settings = {key: value for key, value in arguments("tosca", tiny)["set"].items() if not key.startswith("train.")}
    again = harness.run(checkpoint=f"lab/tosca@{repo.commit}", planner=tiny, set=settings, **flags)
    replies = [(each.folder / "samples.jsonl").read_text() for each in (trained, again)]
    assert replies[0] == replies[1]


def test_a_second_push_replaces_the_first_but_never_what_is_public_or_foreign(cli, hub, trained):
    hub.repos |= {"lab/open": Repo(False), "lab/other": Repo(True, {"README.md": b"Mine", "config.json": b"{}"})}
    hub.repos["lab/old"] = Repo(
        True, {"checkpoint/checkpoint.json": b"{}", "checkpoint/gone.safetensors": b"", "a": b""}
    )
    assert "exists and is public" in cli("push", trained.folder, "lab/open").err
    assert "something other than a checkpoint" in cli("push", trained.folder, "lab/other").err
    assert (hub.repos["lab/open"].files, hub.repos["lab/other"].files["README.md"]) == ({}, b"Mine")
    assert "which is public" in cli("push --public", trained.folder, "lab/open").out
    assert cli("push", trained.folder, "lab/old").status == 0
    assert hub.repos["lab/old"].files.keys() == {"a", *hub.repos["lab/open"].files}


def test_mistakes_upload_nothing(cli, hub, trained, monkeypatch):
    with_file(trained, "examples.txt", "Words of the corpus.")
    assert "examples.txt, which may quote the corpus" in cli("push copy lab/mine").err
    assert "with its owner" in cli("push copy mine").err
    assert "holds no finished checkpoint" in cli("push . lab/mine").err
    assert "checkpoint/examples.txt" in cli("push copy lab/mine --all-files --dry-run").out
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "hf auth login" in cli("push copy lab/mine --all-files").err
    assert hub.repos == {}


def test_no_code_of_a_hub_checkpoint_runs(cli, hub, trained, tiny):
    with_file(trained, "responder/modeling.py", "open('ran', 'w')")
    assert cli("push copy lab/mine --all-files").status == 0
    files = hub.repos["lab/mine"].files
    manifest = json.loads(files["checkpoint/checkpoint.json"])
    manifest["models"]["responder"]["settings"]["trust_remote_code"] = True
    files["checkpoint/checkpoint.json"] = json.dumps(manifest).encode()
    words = "run --checkpoint lab/mine --task sample --judge none --limit 1 --set decoding.max_tokens=4 --out again"
    assert cli(words, "--model", tiny, "--planner", tiny).status == 0
    assert "trust_remote_code" not in Path("again/config.json").read_text() and not Path("ran").exists()
    files["checkpoint/responder/adapter_config.json"] += b" "
    assert "its files are not those that training saved" in cli(words, "--model", tiny, "--planner", tiny).err
    assert "holds no finished checkpoint" in cli("run --checkpoint lab/absent --task sample").err
