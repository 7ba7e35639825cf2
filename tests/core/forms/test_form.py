"""One declaration gives the wording, the constraint, the reader and the target, and these agree."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import INVALID, Concept, Form, Number, OneOf, Repeat, Spans, Speech, Tagged, Text
from harness.core.forms.constraint import json_schema, regex
from harness.core.forms.echo import is_echo
from harness.core.forms.room import share_out
from harness.tasks.esconv import EMOTIONS, STRATEGIES
from tests.core.forms.strategies import DELIMITERS, OWN_LABELS, PROSE, SENTENCES
from tests.support.scripted import scripted_backend, with_context

DIRECT = Form(strategy=OneOf(STRATEGIES), response=Speech())
TAGS = {"strategy": STRATEGIES, "emotion": EMOTIONS}
KINDS = {label: kind for kind, labels in TAGS.items() for label in labels}


def allows(form, text, reply_tokens=256):
    pattern = regex(form, share_out(form, reply_tokens))
    return text.startswith(form.opening) and bool(re.fullmatch(pattern, text.removeprefix(form.opening)))


def prompt(text):
    return [{"role": "user", "content": text}]


def tagged(*spans):
    return Tagged(" ".join(said for _, said in spans), tuple(Concept(tag, KINDS[tag], said) for tag, said in spans))


@st.composite
def filled_forms(draw):
    labels = draw(OWN_LABELS)
    choices = {
        "label": (OneOf(labels), st.sampled_from(labels)),
        "score": (Number(-2, 10, heading="Score (whole)"), st.integers(-2, 10)),
        "inner_thought": (Text(), PROSE),
        "points": (Repeat(Text(), 2, 3), st.lists(SENTENCES, min_size=2, max_size=3)),
        "grades": (Repeat(Number(0, 3)), st.lists(st.integers(0, 3), min_size=1, max_size=5)),
        "drafts": (Repeat(Speech(), 1, 2), st.lists(PROSE, min_size=1, max_size=2)),
        "draft": (Speech(heading="First try"), PROSE),
        "response": (Speech(heading="Response"), PROSE),
    }
    names = draw(st.lists(st.sampled_from(list(choices)), min_size=1, max_size=4, unique=True))
    return Form(**{name: choices[name][0] for name in names}), {name: draw(choices[name][1]) for name in names}


@given(filled_forms())
def test_what_is_written_fits_the_grammar_and_is_read_back_as_text_or_json(filled):
    form, values = filled
    assert allows(form, form.write(**values))
    for text in (form.write(**values), json.dumps(values)):
        answer = form.read(text)
        assert (answer.values, answer.is_sound, answer.remarks) == (values, True, ())


@given(
    st.lists(st.tuples(st.sampled_from(list(KINDS)), SENTENCES), max_size=2),
    st.tuples(st.sampled_from(STRATEGIES), SENTENCES),
    DELIMITERS,
    st.sampled_from(["", "Reply"]),
)
def test_spans_fit_the_grammar_and_are_read_back(others, required, delimiter, heading):
    form = Form(response=Spans(TAGS, required="strategy", delimiter=delimiter, heading=heading))
    value = tagged(*others[:1], required, *others[1:])
    could_open_a_closing_tag = delimiter == "<>" and "<" in value.text
    assert allows(form, form.write(response=value)) != could_open_a_closing_tag
    answer = form.read(form.write(response=value))
    assert (answer.response, answer.is_sound, answer.remarks) == (value, True, ())


@pytest.mark.parametrize("said", ['... so "no"', '"Rest" is 5" away', "Two\nlines"])
def test_speech_that_the_grammar_would_refuse_is_respelled_and_keeps_its_words(said):
    text = DIRECT.write(strategy="Others", response=said)
    assert allows(DIRECT, text)
    assert re.findall(r"\w+", DIRECT.read(text).response) == re.findall(r"\w+", said)


@pytest.mark.parametrize(
    "text",
    [
        'Strategy: Hugging\nResponse: "Hi."',
        'Strategy: Question\nResponse: ""',
        'Strategy: Question\nResponse: "..."',
        'Strategy: Question\nResponse: "Hi."\nNote: so.',
        "Strategy: Question",
    ],
)
def test_the_grammar_refuses_what_is_not_the_form(text):
    assert allows(DIRECT, 'Strategy: Question\nResponse: "Hi.')
    assert not allows(DIRECT, text)


def test_the_grammar_bounds_numbers_lines_and_lists():
    assert [allows(Form(a=Number(1, 5)), f"A: {number}") for number in (0, 1, 5, 6)] == [False, True, True, False]
    assert [allows(Form(a=Text(2)), "A:" + " so" * words) for words in (0, 2, 3)] == [False, True, False]
    form = Form(a=Repeat(Text(), 2, 3))
    assert [allows(form, form.write(a=["so"] * count)) for count in (1, 2, 3, 4)] == [False, True, True, False]


def test_the_grammar_requires_a_strategy_tag_but_not_its_place():
    form = Form(response=Spans(TAGS, required="strategy"))
    feeling, asking = ("fear", "Oh."), ("Question", "Why?")
    orders = ([asking], [feeling, asking], [asking, feeling], [feeling], [feeling, feeling])
    assert [allows(form, form.write(response=tagged(*spans))) for spans in orders] == [True, True, True, False, False]


def test_the_schema_is_strict_and_keeps_the_fields_order():
    schema = json_schema(Form(why=Text(), score=Number(1, 5), moves=Repeat(OneOf(["a", "b"]), 1, 2), none=None))
    assert (schema["required"], schema["additionalProperties"]) == (["why", "score", "moves"], False)
    assert schema["properties"]["score"] == {"type": "integer", "minimum": 1, "maximum": 5}
    moves = schema["properties"]["moves"]
    assert (moves["items"]["enum"], moves["minItems"], moves["maxItems"]) == (["a", "b"], 1, 2)
    spans = json_schema(Form(response=Spans(TAGS, required="strategy")))["properties"]["response"]
    assert spans["required"] == ["before", "strategy", "after"]
    assert spans["properties"]["strategy"]["properties"]["tag"]["enum"] == list(STRATEGIES)


def test_speech_keeps_its_tokens_whatever_comes_before_it():
    plain, reasoned = Form(response=Speech()), Form(thought=Text(), response=Speech())
    assert (share_out(plain, 64).tokens, share_out(plain, 64, 20).tokens) == (64, 20)
    assert share_out(DIRECT, 64).tokens > 64
    free, wide, narrow = (share_out(reasoned, 64, limit) for limit in (None, 512, 160))
    assert (free.speech, wide.speech, narrow.speech, wide.tokens, narrow.tokens) == (64, 64, 64, 512, 160)
    assert narrow.words < wide.words
    assert all(room.speech + room.words < room.tokens for room in (free, wide, narrow))


def test_a_limit_that_could_not_close_the_form_is_raised():
    room = share_out(Form(thought=Text(), strategy=OneOf(STRATEGIES), response=Speech()), 64, 4)
    assert room.tokens > room.speech + room.words > 4


def test_a_field_without_labels_is_left_out():
    form = Form(strategy=OneOf(()), topic=None, response=Speech())
    assert form.ask(prompt("Hi")) == prompt("Hi")
    assert form.read("Hello.").values == {"strategy": None, "topic": None, "response": "Hello."}
    assert DIRECT.write(strategy=INVALID, response="Hello.") == 'Response: "Hello."'


def test_no_label_is_always_first_unless_they_are_ordered():
    def first(form, text):
        return min(STRATEGIES, key=form.ask(prompt(text))[-1]["content"].index)

    texts = [f"Turn {number}" for number in range(60)]
    assert {first(DIRECT, text) for text in texts} == set(STRATEGIES)
    assert {first(Form(strategy=OneOf(STRATEGIES, ordered=True)), text) for text in texts} == {STRATEGIES[0]}
    assert DIRECT.ask(prompt("Hi")) == DIRECT.ask(prompt("Hi"))


@pytest.mark.parametrize("form", [DIRECT, Form(a=Text(), b=Number(1, 5), c=Repeat(Text())), Form(a=Spans(TAGS))])
def test_a_copy_of_the_blank_form_fills_nothing(form):
    blank = form.ask(prompt("Hi"))[-1]["content"].rpartition("\n\n")[2]
    assert blank.startswith(form.opening)
    assert form.read(blank).missing == form.names


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Form(), "needs a field"),
        (lambda: Form(response="text"), "must be a OneOf"),
        (lambda: Form(response=Speech), "brackets"),
        (lambda: Form(missing=Text()), "cannot be called"),
        (lambda: Form(a=Text(heading="B"), b=Text()), "must differ"),
        (lambda: OneOf("yes"), "list of names"),
        (lambda: Number(5, 1), "lowest"),
        (lambda: Text(0), "most words"),
        (lambda: Repeat(Text(), 3, 2), "fewest"),
        (lambda: Spans({}, delimiter="ab"), "delimiter"),
    ],
)
def test_a_mistaken_declaration_is_explained(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


def test_an_echo_is_mostly_instructions_and_not_the_dialogue():
    asked = ["Keep each reply to one or two sentences.", "I lost my job last week."]
    assert is_echo("Keep each reply to ONE or two sentences!", asked, asked[1:])
    assert not is_echo("I lost my job last week.", asked, asked[1:])
    assert not is_echo("Keep each reply to one friend short, and you will have time for all of them.", asked, [])
    assert not is_echo("Keep each", asked, [])


def fill(text, form=DIRECT, **settings):
    model = scripted_backend("m", text)
    answer, trace = with_context(model, lambda ctx: ctx.fill("Be kind to all who come.", form, **settings))
    assert answer.completion.text.endswith(text)
    return trace.flags


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("Strategy: Question\nResponse: Why?", set()),
        ("Strategy: Question\nResponse: *nods* Why?", {"unwrapped"}),
        ("Strategy: Hugging\nResponse: Why?", {"fallback", "invalid_strategy"}),
        ('Strategy: Question\nResponse: "..."', {"fallback", "empty_response"}),
        ('Strategy: Question\nResponse: "Question"', {"fallback", "empty_response", "only_label"}),
        ("Strategy: Question\nWhy?", {"fallback", "no_response_marker"}),
        ("Strategy: Question\nResponse: Be kind to all who come.", {"fallback", "echo"}),
    ],
)
def test_fill_flags_what_is_wrong_unless_its_caller_deals_with_it(text, flags):
    assert fill(text) == flags
    assert fill(text, lenient=True) == flags & {"unwrapped"}


def test_fill_names_a_missing_field_and_lets_speech_copy_if_it_may():
    assert fill("Score: many", Form(score=Number(1, 5))) == {"fallback", "no_score"}
    assert fill("Be kind to all who come.", Form(response=Speech(may_copy=True))) == set()
