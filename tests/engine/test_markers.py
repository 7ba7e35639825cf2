"""Thoughts and markers as each family of models writes them."""

import pytest

from harness.core.records import Completion
from harness.engine.reasoning import reply_and_thought, split_reasoning
from harness.engine.requests import Sampling
from harness.testing import ScriptedModel, answer

REPLY = "That sounds tiring. What happened next?"
THOUGHT = "The person is upset, so I should be gentle and ask."
ANALYSIS, NEXT, FINAL = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"
BARE = {"method.ask_strategy": False}


@pytest.mark.parametrize(
    "text",
    [
        f"{ANALYSIS}{THOUGHT}{NEXT}{FINAL}{REPLY}",
        f"<|start|>assistant{ANALYSIS}{THOUGHT}{NEXT}{FINAL}{REPLY}<|return|>",
        f"{ANALYSIS}{THOUGHT}{NEXT}<|channel|>final <|constrain|>text<|message|>{REPLY}<|end|>",
        f"{THOUGHT}{NEXT}{FINAL}{REPLY}",
        f"{FINAL}{REPLY}{NEXT}{ANALYSIS}{THOUGHT}",
        f"analysis{THOUGHT}assistantfinal{REPLY}",
        f"analysis {THOUGHT}assistantfinal {REPLY}",
        f"{THOUGHT}assistantfinal{REPLY}",
        f"<|channel>thought\n{THOUGHT}\n<channel|>{REPLY}<turn|>",
        f"thought\n{THOUGHT}<channel|>{REPLY}",
        f"<seed:think>{THOUGHT}</seed:think>{REPLY}<seed:eos>",
        f"◁think▷{THOUGHT}◁/think▷{REPLY}",
        f"<|START_THINKING|>{THOUGHT}<|END_THINKING|><|START_RESPONSE|>{REPLY}<|END_RESPONSE|>",
        f"{THOUGHT}\n[BEGIN FINAL RESPONSE]\n{REPLY}[END FINAL RESPONSE]<|end|>",
        f"<think>{THOUGHT}</think>{REPLY}<|im_end|>\n<|im_start|>assistant\n<think>More.</think>Anything else?",
    ],
)
def test_the_reply_is_scored_and_the_thought_is_kept(text):
    assert reply_and_thought(text) == (REPLY, THOUGHT)
    sample = answer("direct", "Hi", model=ScriptedModel(text), set=BARE)
    assert (sample.response, sample.calls[0].reasoning, sample.flags) == (REPLY, THOUGHT, ())


def test_a_form_in_the_final_channel_is_read():
    text = f"analysisStrategy: Others?assistantfinalStrategy: Question\nResponse: {REPLY}"
    sample = answer("direct", "Hi", model=ScriptedModel(text))
    assert (sample.strategy, sample.response, sample.flags) == ("Question", REPLY, ())


@pytest.mark.parametrize(
    "text",
    [
        f"{REPLY}<end_of_turn>\n<end_of_turn><end_of_turn>",
        f"{REPLY}<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nI lost my umbrella",
        f"{REPLY}</s></s>",
        f"<s> {REPLY}</s><pad>",
        f"<pad> {REPLY}</s>",
        f"{FINAL}{REPLY}<|return|>",
        f"<|channel>thought\n<channel|>{REPLY}<turn|>\n",
    ],
)
def test_a_reply_is_whole_at_its_end_of_turn_whatever_follows(text):
    done = split_reasoning(Completion(text, 9, "length"), Sampling(9))
    assert (done.text, done.reasoning, done.stop_reason) == (REPLY, "", "end")


@pytest.mark.parametrize(
    "text",
    [
        f"{ANALYSIS}{THOUGHT}",
        f"{ANALYSIS}{THOUGHT}{NEXT}",
        f"{ANALYSIS}{THOUGHT}{NEXT}<|channel|>fin",
        f"{ANALYSIS}{THOUGHT}{NEXT} to=browser<|channel|>commentary json<|message|>{{}}<|call|>",
        "<|channel|>analysis",
        f"analysis{THOUGHT}",
        f"<|channel>thought\n{THOUGHT}",
        f"thought\n{THOUGHT}{REPLY}",
    ],
)
def test_an_answer_that_never_reaches_its_reply_is_empty_and_flagged(text):
    sample = answer("direct", "Hi", model=ScriptedModel(text), set=BARE)
    assert (sample.response, "unclosed_reasoning" in sample.flags) == ("", True)


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the week can wait. Has your assistant finally called?",
        "Analysis: you are tired.",
        "analysis",
        "finally, some rest!",
        "final exams are hard.",
        "thoughts like these pass.",
        " I think <b>so</b>, since 2 < 3 | 4 > 1. ",
        "Meet on <s>Monday</s> Tuesday.",
        "<s>Monday</s> Tuesday suits me.",
    ],
)
def test_an_ordinary_reply_is_left_as_it_is(text):
    assert reply_and_thought(text) == (text, "")


def test_a_started_answer_goes_on_in_the_final_channel():
    assert reply_and_thought(f"Response: {ANALYSIS}{THOUGHT}{NEXT}{FINAL}{REPLY}") == (f"Response: {REPLY}", THOUGHT)
