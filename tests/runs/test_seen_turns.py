"""Nothing that was trained on is tested on in silence. The dialogues are model-written."""

import json
from pathlib import Path

import pytest

import harness
from harness import Dialogue, Utterance
from harness.data.corpus import all_turn_hashes, seen_positions
from harness.testing import ScriptedModel
from tests.support.corpora import SAMPLE, chat, jsonl
from tests.support.helpers import load_task
from tests.support.trained import arguments

CHATS = [said for said in SAMPLE if [each["role"] for each in said[:8]] == ["user", "assistant"] * 4]
PLUGIN = """
from harness import Reply, method

async def remember(setup):
    return {each.turn.query: each.reference for each in setup.training_examples()}

@method("recall", setup=remember)
async def recall(turn, ctx):
    return Reply(ctx.shared.get(turn.query, "Go on."))
"""
TRAINED_ON = "2 of the 8 evaluated turns were in the training data."


@pytest.fixture
def leaky():
    """The first two turns of a test dialogue are also a record of the training split, and one of another validates."""
    splits = {
        "train": [CHATS[0][:4], CHATS[2]],
        "validation": [CHATS[1][:2]],
        "test": [CHATS[0][:8], CHATS[1][:8]],
    }
    return str(jsonl(*({"split": split, "messages": said} for split in splits for said in splits[split])))


def recorded(result):
    return json.loads((result.folder / "config.json").read_text())["provenance"]


def test_a_trained_run_and_its_checkpoint_flag_turns_inside_other_dialogues(leaky, tiny):
    flags = arguments("sft", tiny, {"train.epochs": 1}, out="trained") | {"task": leaky, "limit": 8}
    result = harness.run(**flags)
    assert {"seen_in_training", "seen_in_validation"} <= set(result.metrics["bleu2"].flags)
    assert {TRAINED_ON, "1 of the 8 evaluated turns helped to choose the checkpoint."} <= set(recorded(result)["notes"])

    def evaluate(task, **settings):
        settings["decoding.max_tokens"] = 2
        return recorded(harness.run(checkpoint="trained", task=task, judge="none", set=settings))

    other = jsonl({"messages": [*chat("Hello.", "Hello."), *CHATS[2][2:4], *chat("Bye.", "Bye.")]}, name="b.jsonl")
    assert "1 of the 3 evaluated turns were in the training data." in evaluate(str(other))["notes"]
    assert not [flag for flag in evaluate(leaky, **{"task.drop_seen_turns": True})["flags"] if "seen" in flag]

    manifest = Path("trained/train/checkpoint/checkpoint.json")
    older = {key: value for key, value in json.loads(manifest.read_text()).items() if not key.endswith("turns")}
    manifest.write_text(json.dumps(older))
    whole = jsonl(*({"messages": said[:8]} for said in CHATS[:2]), name="c.jsonl")
    assert TRAINED_ON in evaluate(str(whole))["notes"]


def test_a_method_that_reads_the_training_split_is_flagged_and_another_is_not(leaky):
    Path("recall.py").write_text(PLUGIN)
    result = harness.run(method="recall", plugins=["recall.py"], model=ScriptedModel(""), task=leaky, judge="none")
    assert "seen_in_training" in result.metrics["bleu2"].flags
    assert "2 of the 8 evaluated turns are in the training split, which the method read." in recorded(result)["notes"]
    assert "seen_in_training" not in harness.run(method="previous", task=leaky, judge="none").metrics["bleu2"].flags


def test_seen_turns_can_be_left_out(leaky):
    kept = [each.turn.id for each in load_task(leaky, drop_seen_turns=True).examples("test")]
    assert kept == ["3:5", "3:7", "4:3", "4:5", "4:7"]


def test_a_greeting_is_not_a_seen_turn_but_a_retyped_exchange_is():
    def dialogue(*texts):
        return Dialogue("", tuple(Utterance("user", text) for text in texts))

    asked, told = (each["content"] for each in CHATS[0][:2])
    known = all_turn_hashes([dialogue("Hi.", "Hello, how are you?", asked, told)])
    assert seen_positions(dialogue("Hi.", "Hello, how are you?", "Sad.", asked.upper(), f"{told}!"), (), known) == {4}
