"""Supervised targets come from forms, and so fit the grammar that evaluation decodes under."""

import random
from dataclasses import replace

import pytest

from harness import Concept, Example, Form, Label, Message, OneOf, Spans, Speech, Tagged, Text
from harness.core.settings import Decoding
from harness.methods import ecot_sft, emofsm, sft
from harness.rl import Lesson
from harness.runs.method import METHODS
from tests.support.format_1 import LABELLED, TURNS
from tests.support.scripted import REQUESTS, scripted_backend, with_context

CHAT = [Message(role="user", content="Hello")]
TOKENS = Decoding().max_tokens
LABELS = OneOf(["Ask", "Advise"])
LESSONS = {"sft": sft.lessons, "ecot-sft": ecot_sft.lessons, "emofsm": emofsm.lessons}


def test_any_reference_gives_a_target_that_the_grammar_allows():
    dice, form = random.Random(0), Form(note=Text(3), strategy=LABELS, response=Speech())
    spans = Form(response=Spans({"strategy": ["Ask"]}, required="strategy"))
    for _ in range(500):
        text = "".join(dice.choices([*'"". \n\t\r?!', "so", "é", "...", ' "a b"'], k=dice.randint(0, 9)))
        text += dice.choice(["word", "word.", 'word"', "word\n"])
        assert Lesson.of(CHAT, form, note=text, strategy="Ask", response=text).is_allowed(TOKENS), text
        tagged = Tagged(text, (Concept("Ask", "strategy", text),))
        assert Lesson.of(CHAT, spans, response=tagged).is_allowed(TOKENS), text


@pytest.mark.parametrize(
    ("reference", "read"),
    [
        ('She said "no" to it, didn\'t she?', 'She said "no" to it, didn\'t she?'),
        ('"No" is 5" tall.', "'No' is 5' tall."),
        ("...well,\nthat is\n\nhard.", "well, that is hard."),
    ],
)
def test_a_target_reads_back_with_the_references_words(reference, read):
    form = Form(strategy=LABELS, response=Speech())
    answer = form.read(Lesson.of(CHAT, form, strategy="Ask", response=reference).answer)
    assert (answer.strategy, answer.response, answer.is_sound) == ("Ask", read, True)


@pytest.mark.parametrize(("strategy", "response"), [("Dance", "Hi."), (None, "Hi."), ("Ask", "")])
def test_values_that_the_form_lacks_are_not_allowed(strategy, response):
    form = Form(strategy=LABELS, response=Speech())
    assert not Lesson.of(CHAT, form, strategy=strategy, response=response).is_allowed(TOKENS)


@pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
@pytest.mark.parametrize("emotion", ["Fear", "Self-doubt and a little guilt", None])
@pytest.mark.parametrize(
    ("name", "settings"), [("sft", {}), ("sft", {"request": False}), ("ecot-sft", {}), ("emofsm", {})]
)
def test_a_model_that_has_learnt_its_lessons_is_asked_exactly_their_prompts(name, settings, emotion, turn):
    turn, method = replace(turn, emotion=emotion), METHODS.get(name)
    options, strategy = method.options(**settings), Label("Ask") if turn.strategies else None
    lessons = LESSONS[name](Example(turn, "Why is that?", strategy), turn, options)
    assert all(lesson.is_allowed(TOKENS) for lesson in lessons)

    answers = (lesson.answer for lesson in lessons)
    pupil = scripted_backend("pupil", lambda request: next(answers))
    pupil.is_trained = True
    reply, trace = with_context(pupil, lambda ctx: method.reply(turn, ctx), options=options)
    asked = [(list(request.messages), request.prefill) for request in REQUESTS["pupil"]]
    assert asked == [(lesson.prompt, lesson.prefill) for lesson in lessons]
    assert (reply.response, reply.strategy, trace.flags) == ("Why is that?", strategy, set())
    if turn.emotions and name != "sft":
        assert reply.emotion == ("fear" if emotion == "Fear" else "unstated")


def test_without_the_request_a_turns_prompt_opens_that_of_the_next():
    options, turns = sft.SftOptions(request=False), [replace(LABELLED, history=LABELLED.history[:n]) for n in (1, 3)]
    first, second = (sft.lessons(Example(turn, "Why?", Label("Ask")), turn, options)[0].prompt for turn in turns)
    assert first == second[:-2]
    assert "Response:" not in str(first)
