"""Labels, tags and plans stay out of the scored text, however a model lays them out, and speech stays in."""

import pytest

from harness import Label, match_label
from harness.methods.tot import read_vote
from harness.testing import ScriptedModel, answer

PLAN = "Need: a kind response: one that helps.\nPlan:\n1. Listen\n2. Response: be warm\nExecution: so\n"
SKILL = "Skill name: empathy"


@pytest.mark.parametrize(
    ("method", "completions"),
    [
        ("direct", ['Strategy: Question\nResponse: "Why?" (Question)']),
        ("direct", ['Strategy: Question\nResponse: "Why?" Strategy: Others Response: "Hm."']),
        ("direct", ["Strategy: Question\nResponse: **Question** Why?"]),
        ("direct", ["Strategy: Question\nResponse to the user: Question - Why?"]),
        ("direct", ["Strategy: Question\nResponse: 助手\uff1aWhy?\n用户\uff1aSo."]),
        ("direct-refine", ['Strategy: Question\nResponse: "Hm."\nImproved response: "Why?"']),
        ("ps", [f"{PLAN}Response: Why?"]),
        ("ps", ["Need: a kind response: one that helps. Plan: ask. Response: Why?"]),
        ("csim", [SKILL, f"(Your private notes: {SKILL}) Why?"]),
        ("csim", [SKILL, "Empathy: Why?"]),
        ("sot", ["1. Ask", "Here it is:\n\n1. Why?"]),
        ("sot", ["1. **Ask**: find the cause", "**Ask**: Why?"]),
        ("coct", ["**<Question>** “Why?”,"]),
        ("coct", ['<sadness, Question> "Why?"']),
        ("coct", ['<strategy: Question> "Why?"']),
        ("coct", ['<strategy>Question</strategy> "Why?"']),
    ],
)
def test_only_the_reply_is_scored(method, completions):
    sample = answer(method, "Hi", model=ScriptedModel(*completions))
    assert (sample.response, sample.flags) == ("Why?", ())
    assert sample.strategy in ("Question", None)


@pytest.mark.parametrize("reply", ["Try this:\nStep 1: rest.\nStep 2: call.", "Note: you can apply today."])
def test_speech_that_looks_like_a_field_is_kept(reply):
    assert answer("direct", "Hi", model=ScriptedModel(f"Strategy: Others\nResponse: {reply}")).response == reply


def test_a_plan_that_was_cut_off_is_no_reply():
    sample = answer("ecot", "Hi", model=ScriptedModel("Emotion: fear\nPlan:\n1. Listen\n2. Ask"))
    assert (sample.response, "fallback" in sample.flags) == ("", True)


def test_a_tag_may_follow_a_word_in_a_script_without_spaces():
    sample = answer("coct", "Hi", model=ScriptedModel("<Question>你好吗<Information>我在"))
    assert [each.name for each in sample.concepts] == ["Question", "Information"]


def test_a_repeated_point_is_counted():
    assert answer("sot", "Hi", model=ScriptedModel("1. Offer help", "Offer help")).flags == ("copied_point",)


@pytest.mark.parametrize(
    "vote",
    [
        "Best candidate number: 3\n\nIt is the best of the 5 candidates.",
        "Candidate 3 is the best because it has 2 questions.",
        "**Best candidate number:**\n3 (kind)",
    ],
)
def test_a_vote_is_not_taken_from_another_number(vote):
    assert read_vote(vote, 5) == 2


def test_a_number_is_not_a_position_among_numeric_labels():
    labels = [Label("1"), Label("10"), Label("2")]
    assert (match_label("2", labels), match_label("3", labels)) == ("2", None)
