import re
from dataclasses import replace

import pytest

import harness
from harness import INVALID, Concept
from harness.testing import ScriptedModel, answer
from tests.support.helpers import measure, text_samples

DELIMITERS = ["<>", "[]", "^", "#", "@", "&"]


def ask(completion, **options):
    model = ScriptedModel(completion)
    sample = answer("coct", "I failed.", model=model, set={f"method.{name}": value for name, value in options.items()})
    (prompt,) = model.prompts
    return sample, prompt


@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_tags_become_ordered_concepts_and_leave_the_reply(delimiter):
    left, right = delimiter[0], delimiter[-1]
    text = f"{left}Reflection of feelings{right} That hurts. {left}Question{right} What happened?"
    sample, prompt = ask(text, delimiter=delimiter)
    assert sample.concepts == (
        Concept("Reflection of feelings", "strategy", "That hurts."),
        Concept("Question", "strategy", "What happened?"),
    )
    assert (sample.response, sample.strategy) == ("That hurts. What happened?", "Reflection of feelings")
    assert (sample.flags, sample.emotion) == ((), None)
    assert re.search(rf"{re.escape(left)}\w+{re.escape(right)}", prompt), "the form shows the delimiter"


def test_a_reply_without_tags_is_left_intact_and_falls_back():
    sample, _ = ask("I <3 it, 2 < 5")
    assert (sample.response, sample.concepts, sample.strategy) == ("I <3 it, 2 < 5", (), INVALID)
    assert {"untagged", "fallback"} <= set(sample.flags)


def test_the_first_strategy_tag_is_the_prediction():
    assert ask("<sadness> Oh. <Hugs> So. <Others> Hi. <Question> Why?")[0].strategy == "Others"
    sample, _ = ask("<sadness> Oh.")
    assert (sample.strategy, sample.response, "fallback" in sample.flags) == (INVALID, "Oh.", True)


def test_the_options_choose_what_is_offered():
    text = "<Humor> Ha. <Question> Why?"
    assert all(part in ask(text)[1] for part in ("anxiety", "travel", "ask about the problem"))

    sample, prompt = ask(text, concept_types="emotion,topic", extra_concepts="Humor,Interest")
    assert (sample.strategy, [each.type for each in sample.concepts]) == (None, ["extra", "unknown"])
    assert ("Interest" in prompt, "Question" in prompt) == (True, False)

    sample, prompt = ask(text, free=True)
    assert (sample.strategy, sample.response, {each.type for each in sample.concepts}) == (None, "Ha. Why?", {"free"})
    assert not any(name in prompt for name in ("anxiety", "travel", "Question"))


def test_free_tags_are_not_off_the_list_and_a_run_that_never_tagged_counts_as_untagged():
    (sample,) = text_samples(["Hi."], ["Hi."])
    tagged = replace(sample, concepts=tuple(Concept("a", type, "") for type in ("strategy", "unknown", "free")))
    assert measure("tags/off_list", [tagged]).value == 50
    assert measure("tags/untagged", [replace(sample, flags=("untagged",))]).value == 100


def test_a_run_reports_its_tags():
    model = ScriptedModel("<Question> Why? <Hugs> So. <travel> Go. <fear> Oh.", "No tags.")
    result = harness.run(method="coct", task="sample", limit=10, model=model, judge="none")
    assert [result.metrics[name].value for name in ("tags", "tags/off_list", "tags/untagged")] == [2, 25, 50]
    assert result.flags["fallback"] == 5
    assert result.floors["constant"]["tags"].value is None
