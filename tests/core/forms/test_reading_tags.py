"""Tagged speech, in each delimiter."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Concept, Form, Spans, Tagged
from harness.tasks._topics import TOPICS
from harness.tasks.esconv import EMOTIONS, STRATEGIES
from tests.core.forms.strategies import CASES, DELIMITERS, OWN_LABELS, PROSE, SENTENCES, one_of, spelled

LISTS = {"strategy": STRATEGIES, "emotion": EMOTIONS, "topic": TOPICS}
CONCEPTS = st.one_of(*(st.tuples(st.just(kind), spelled(labels)) for kind, labels in LISTS.items()))
TWO_SPANS = Tagged("Oh. Why?", (Concept("sadness", "emotion", "Oh."), Concept("Question", "strategy", "Why?")))


def read(text, delimiter="<>", tags=LISTS):
    return Form(response=Spans(tags, required="strategy", delimiter=delimiter)).read(text)


@given(st.lists(st.tuples(CONCEPTS, SENTENCES), min_size=1, max_size=4), DELIMITERS, st.data())
def test_tags_are_read_in_any_case_and_form(spans, delimiter, data):
    forms = one_of("{l}{n}{r} {s}", '{l}{n}{r} "{s}"', "**{l}{n}{r}** {s}", "{l}{n}{r}: {s}", "{l}{k}: {n}{r} {s}")
    text = data.draw(one_of(" ", "\n")).join(
        data.draw(forms).format(l=delimiter[0], r=delimiter[-1], k=kind, n=name, s=said)
        for (kind, (_, name)), said in spans
    )
    concepts = tuple(Concept(label, kind, said) for (kind, (label, _)), said in spans)
    assert read(text, delimiter).response == Tagged(" ".join(said for _, said in spans), concepts)


@given(OWN_LABELS, SENTENCES, one_of("<>", "[]", "^", "#", "@"), CASES)
def test_a_users_own_labels_are_tags(labels, said, delimiter, case):
    text = " ".join(f"{delimiter[0]}{case(label)}{delimiter[-1]} {said}" for label in labels)
    concepts = tuple(Concept(label, "strategy", said) for label in labels)
    assert read(text, delimiter, {"strategy": labels}).response.concepts == concepts


@given(SENTENCES, CONCEPTS, DELIMITERS, st.data())
def test_a_tag_that_is_cut_anywhere_stays_out_of_the_reply(said, concept, delimiter, data):
    left, right, (_, (_, name)) = delimiter[0], delimiter[-1], concept
    cut = name[: data.draw(st.integers(0, len(name)))]
    found = read(f"{left}Question{right} {said} {left}{cut}", delimiter).response
    assert found == Tagged(said, (Concept("Question", "strategy", said),))


@given(PROSE, spelled(STRATEGIES), DELIMITERS)
def test_a_label_in_prose_is_no_tag(prose, strategy, delimiter):
    text = f"{prose} {strategy[1]} {prose}"
    assert read(text, delimiter).response == Tagged(text)


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [("I <3 it, 2 < 5", "<>"), ("Mail me@home or you@work", "@"), ("Use C# or F#", "#"), ("Q&A at R&D", "&")],
)
def test_text_that_only_looks_like_a_tag_stays(text, delimiter):
    answer = read(text, delimiter)
    assert (answer.response, answer.faults) == (Tagged(text), ("untagged",))


def span(tag, text):
    return {"tag": tag, "text": text}


@pytest.mark.parametrize(
    "text",
    [
        '<sadness> "Oh."\n<Question> "Why?',
        "**<sadness>** “Oh.”, <Question> “Why?”,",
        "<sadness>Oh.</sadness> <Question>Why?</Question",
        '<emotion>sadness</emotion> "Oh." <strategy> Question "Why?"',
        '<<sadness> "Oh."\n<Question> "Why?"',
        '<Sure! Here you go:\n\n1. <sadness> "Oh."\n2. <Question> "Why?"\n\nI hope that the tags fit.',
        '```\n<sadness> "Oh."\n<Question> "Why?"\n```',
        'Certainly! Below is my reply.\n\n**"<sadness> Oh. <Question> Why?"**',
        "<sadness> Oh.\n<Question> Question: Why?",
        'Response: "<sadness> Oh. <Question> Why?"',
        "<sadness> *sighs* Oh. <Question> Why?\nUser: So.\nAssistant: <Others> Bye.",
        json.dumps({"response": [span("sadness", "Oh."), span("Question", "Why?")]}),
        json.dumps(
            {"response": {"before": [span("sadness", "Oh.")], "strategy": span("Question", "Why?"), "after": []}}
        ),
        json.dumps([span("sadness", "Oh."), span("question", "Why?"), span("fear", "")])[:-18],
        json.dumps({"response": "<sadness> Oh. <Question> Why?"}),
    ],
)
def test_spans_are_read_however_they_are_laid_out(text):
    answer = read(text)
    assert (answer.response, answer.faults) == (TWO_SPANS, ())


def test_leading_text_and_chained_off_list_and_invented_tags():
    text = "Oh. <SADNESS, Others><Hugs> I see.</Hugs> <food & drink> Eat."
    tagged = read(text).response
    assert tagged.text == "Oh. I see. Eat."
    kinds = {"sadness": "emotion", "Others": "strategy", "Hugs": "unknown", "food and drink": "topic"}
    assert [(each.name, each.type) for each in tagged.concepts] == list(kinds.items())
    assert read("One idea: <Others> rest.").response.text == "One idea: rest."
    assert read("<Hugs> Hi.", tags={}).response.concepts == (Concept("Hugs", "free", "Hi."),)


def test_within_quoted_speech_only_a_listed_tag_is_one():
    assert read('<Question> "Is <b> bold? <fear> Oh."').response.text == "Is <b> bold? Oh."


def test_a_tag_may_follow_a_word_in_a_script_without_spaces():
    assert read("<Question>你好吗<Information>我在").response.text == "你好吗 我在"


@pytest.mark.parametrize(
    ("text", "said", "faults"),
    [
        ("Strategy: Question\nResponse: Why?", "Why?", ("untagged",)),
        ('<fear> "Oh."', "Oh.", ("no_strategy_tag",)),
        ('<Question> "Question"', "", ("only_label",)),
        ('<Question> "..."', "", ()),
    ],
)
def test_an_answer_without_its_tags_or_words_is_not_sound(text, said, faults):
    answer = read(text)
    assert (answer.response.text, answer.faults, answer.is_sound) == (said, faults, False)
