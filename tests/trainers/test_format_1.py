"""Checkpoints of format 1 are asked as the release that trained them asked."""

import json
from pathlib import Path

import pytest

import harness
from harness import INVALID
from harness.core.settings import Decoding
from harness.nn import Network
from harness.runs.method import METHODS
from tests.support.format_1 import PAIRS, ask
from tests.support.helpers import ROOT, read_lines
from tests.support.trained import arguments, manifest_of

CAPTURED = json.loads((ROOT / "tests/stored/format-1-prompts.json").read_text())


@pytest.mark.parametrize("format", ["constrained", "free"])
def test_every_request_is_the_same_to_the_byte(format):
    for case, turn in PAIRS:
        assert ask(METHODS, Decoding(format=format), case, turn)[0] == CAPTURED[f"{case} {turn}"], (case, turn)


@pytest.mark.parametrize(
    ("case", "answers", "response", "emotion"),
    [
        ("sft", ['Strategy: Ask\nResponse: "Is it 5" tall?\nOr less?"'], 'Is it 5" tall?\nOr less?', None),
        ("ecot-sft", ['User\'s emotion: unstated\nStrategy name: Ask\nResponse: "Why?"'], "Why?", "unstated"),
        ("ecot-sft", ['User\'s emotion: guilt\nStrategy name: Ask\nResponse: "Why?"'], "Why?", INVALID),
        ("emofsm", ["Emotion: unstated", "Strategy: Ask", "Why is that?"], "Why is that?", "unstated"),
        ("coct-distill", ["<fear> Oh no. <Shrug> Well. <Ask> Why? Tell me."], "Oh no. Well. Why? Tell me.", None),
    ],
)
def test_what_they_were_taught_to_write_is_read_without_a_fallback(case, answers, response, emotion):
    _, reply, flags = ask(METHODS, Decoding(), case, "labelled", answers)
    assert (reply.response, reply.strategy, reply.emotion) == (response, "Ask", emotion)
    assert flags - {"invalid_emotion"} == {"format_1_prompt"}


def test_their_faults_are_still_flagged():
    echo = 'Strategy: Ask\nResponse: "Pick one option, and write your response to the user."'
    assert ask(METHODS, Decoding(), "sft", "labelled", [echo])[2] == {"format_1_prompt", "echo", "fallback"}


def test_archer_keeps_the_prompts_of_its_start(tiny, monkeypatch):
    harness.run(**arguments("sft", tiny, {"train.epochs": 1, "train.validation_turns": 0}, out="start", limit=1))
    older = {key: value for key, value in manifest_of("start").items() if key != "prompt_format"}
    Path("start/train/checkpoint/checkpoint.json").write_text(json.dumps(older))
    rolled_out, encode = [], Network.encode
    monkeypatch.setattr(Network, "encode", lambda *given: rolled_out.append(given[1]) or encode(*given))
    settings = {"train.start": "start", "train.iterations": 1, "train.validation_turns": 0}
    harness.run(**arguments("archer", tiny, settings, limit=1))
    (sample,) = read_lines("run/samples.jsonl")
    assert rolled_out
    for prompt in [*rolled_out, sample["calls"][0]["prompt"]]:
        assert "Pick one option, and write your response to the user. Fill in" in prompt[-1]["content"]
    assert manifest_of("run")["prompt_format"] == 1
