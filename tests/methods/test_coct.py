from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness import INVALID, Concept, Label
from harness.methods.coct import read_tags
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
    assert f"{left}strategy{right}" in prompt


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [("I <3 it, 2 < 5", "<>"), ("Mail me@home or you@work", "@"), ("Use C# or F#", "#"), ("Q&A at R&D", "&")],
)
def test_text_that_only_looks_like_a_tag_stays(text, delimiter):
    sample, _ = ask(text, delimiter=delimiter)
    assert (sample.response, sample.concepts, sample.strategy) == (text, (), INVALID)
    assert {"untagged", "fallback"} <= set(sample.flags)


def test_leading_text_chained_off_list_and_closing_tags():
    sample, _ = ask("Oh. <SADNESS><Hugs> I see.</Hugs> <food & drink> Eat. <question>: Why?</question>")
    assert sample.response == "Oh. I see. Eat. Why?"
    assert [(each.name, each.type) for each in sample.concepts] == [
        ("sadness", "emotion"),
        ("Hugs", "unknown"),
        ("food and drink", "topic"),
        ("Question", "strategy"),
    ]
    assert sample.strategy == "Question"


@pytest.mark.parametrize("end", ["", " <Reflection of", " <", " </Question", ' <fear> "..."'])
def test_the_forms_quotes_and_a_cut_tag_stay_out_of_the_reply(end):
    assert ask(f'<Others> "Hello." <Question> "Why?"{end}')[0].response == "Hello. Why?"


def test_the_options_choose_what_is_offered():
    text = "<Humor> Ha. <Question> Why?"
    assert all(part in ask(text)[1] for part in ("anxiety", "travel", "ask about the problem"))

    sample, prompt = ask(text, concept_types="emotion,topic", extra_concepts="Humor,Interest")
    assert (sample.strategy, [each.type for each in sample.concepts]) == (None, ["extra", "unknown"])
    assert ("Interest" in prompt, "Question" in prompt) == (True, False)

    sample, prompt = ask(text, free=True)
    assert (sample.strategy, sample.response, {each.type for each in sample.concepts}) == (None, "Ha. Why?", {"free"})
    assert not any(name in prompt for name in ("anxiety", "travel", "Question"))


def test_a_users_label_may_hold_digits():
    assert read_tags("<step_2> Go.", "<>", {"strategy": [Label("step_2")]})[0] == "Go."


@given(st.text("<>[]^#@&/ aB.3\n", max_size=40), st.sampled_from(DELIMITERS))
def test_reading_tags_adds_no_character(text, delimiter):
    response, concepts = read_tags(text, delimiter, {})
    rest = iter(text)
    assert all(character in rest for character in response.replace(" ", "")), "what is left is the text's, in order"
    assert all(concept.text in response for concept in concepts)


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
