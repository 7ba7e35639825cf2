"""What every back end does with a form. Random weights would never fill one in by themselves."""

import json
from contextlib import ExitStack, closing

import pytest
import torch

from harness import Form, Number, OneOf, Repeat, Spans, Speech, Text, gather
from harness.engine.messages import alternate
from tests.support.servers import VLLM_ARGUMENTS, vllm_serve
from tests.support.stub_server import StubServer, completion, failure
from tests.support.subjects import Subject
from tests.support.tiny import make_tokenizer, plain_model

LABELS = ["Question", "Question (open)", "提问", "Réflexion"]
CHOICES = Form(mood=OneOf(LABELS), grade=Number(-2, 12), steps=Repeat(OneOf(LABELS), 2, 3))
DIRECT = Form(strategy=OneOf(LABELS), response=Speech())
PLANNED = Form(plan=Text(1), grade=Number(1, 5), response=Speech())
TAGGED = Form(response=Spans({"strategy": LABELS}, required="strategy", delimiter="#"))
PROMPTS = ["I lost my job.", "I lost my job and my flat, and I cannot sleep.", "Hello", "My sister will not talk."]

ANSWERS = {  # what a stub says to each form, in JSON and in lines
    "choices": (
        {"mood": "提问", "grade": 12, "steps": ["Réflexion", "Question (open)"]},
        "Mood: 提问\nGrade: 12\nSteps:\n1. Réflexion\n2. Question (open)",
    ),
    "direct": ({"strategy": "提问", "response": "Why is that?"}, "Strategy: 提问\nResponse: Why is that?"),
    "planned": ({"plan": "Ask why", "grade": 2, "response": "Why?"}, "Plan: Ask why\nGrade: 2\nResponse: Why?"),
    "graded": ({"grade": 2}, "Grade: 2"),
    "tagged": ({"response": {"before": [], "strategy": {"tag": "提问", "text": "Why?"}, "after": []}}, '#提问# "Why?"'),
}
MET = {"honouring": "schema", "refusing": "refused", "ignoring": "ignored"}
MASKING = ["tree", "padded", *(pytest.param(each, marks=pytest.mark.vllm) for each in ("vllm server", "vllm"))]


def answer_as(kind, body):
    if kind == "refusing" and "response_format" in body:
        return failure(400, "This model does not take that.")
    asked = " ".join(message["content"] for message in body["messages"])
    value, lines = ANSWERS[next((name for name in ANSWERS if f"[{name}]" in asked), "direct")]
    text = json.dumps(value, ensure_ascii=False) if kind == "honouring" else lines
    return completion(text.partition(" that?")[0], "length") if "[cut]" in asked else completion(text)


@pytest.fixture(scope="module", params=[*MASKING, *MET])
def subject(request, wide):
    with ExitStack() as stack:
        if (kind := request.param) in MET:
            server = stack.enter_context(closing(StubServer()))
            server.answer = lambda body: answer_as(kind, body)
            settings = {"name": server.model, "thinking": False}
        elif kind == "vllm server":
            settings = {"name": f"vllm:{wide}@{stack.enter_context(vllm_serve(wide))}", "check_weights": False}
        elif kind == "vllm":
            settings = {"name": f"vllm:{wide}", **VLLM_ARGUMENTS}
        else:
            settings = {"name": str(wide), "dtype": "float32", "share_prefixes": kind == "tree"}
        yield stack.enter_context(closing(Subject(kind, settings)))


def fill(subject, name, form, prompts=PROMPTS, cache=False, **settings):
    answers = subject.ask(lambda ctx: gather(ctx.fill(f"{each} [{name}]", form, **settings) for each in prompts), cache)
    assert {call.format for call in subject.trace.calls if call} == {MET.get(subject.kind, "grammar")}
    return answers


def only_with_a_mask(subject):
    if subject.kind in MET:
        pytest.skip("a stub does not sample")


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"top_k": 1}, {"temperature": 2, "top_k": 0, "top_p": 0.01}])
def test_choices_close_within_their_limit_since_the_mask_comes_before_top_k_and_top_p(subject, sampling):
    for answer in fill(subject, "choices", CHOICES, **sampling):
        assert (answer.is_sound, answer.completion.stop_reason) == (True, "end")
        assert {answer.mood, *answer.steps} <= set(LABELS) and -2 <= answer.grade <= 12 and len(answer.steps) in (2, 3)
    assert subject.trace.flags == set()


def test_a_line_of_text_leaves_room_for_the_fields_after_it(subject):
    for answer in fill(subject, "planned", PLANNED, temperature=0, max_tokens=80):
        assert answer.plan and 1 <= answer.grade <= 5 and answer.response


def test_spans_open_with_a_tag_from_the_list(subject):
    for answer in fill(subject, "tagged", TAGGED, temperature=0):
        assert answer.response.concepts[0].name in LABELS and answer.response.text


def test_speech_that_is_cut_off_is_flagged_and_kept(subject):
    answers = fill(subject, "cut", DIRECT, temperature=0)
    assert all(answer.strategy in LABELS and answer.response for answer in answers)
    assert "length" in {answer.completion.stop_reason for answer in answers} and "cut_off" in subject.trace.flags


def test_a_cached_answer_met_its_form_in_the_same_way(subject):
    first, second = (fill(subject, "direct", DIRECT, PROMPTS[:1], cache=True) for _ in range(2))
    assert (second, subject.usage.cached) == (first, 1)


def test_in_float32_greedy_answers_in_a_batch_equal_those_made_one_at_a_time(subject):
    only_with_a_mask(subject)
    forms = [DIRECT, TAGGED, PLANNED, Form(response=Speech())]
    asks = [lambda ctx, work=work: ctx.fill(*work, temperature=0) for work in zip(PROMPTS, forms, strict=True)]
    together = subject.ask(lambda ctx: gather(ask(ctx) for ask in asks))
    assert together == [subject.ask(ask) for ask in asks]


def test_probabilities_are_the_models_own_among_the_allowed_values(subject, wide):
    (answer,) = fill(subject, "graded", Form(grade=Number(1, 5)), PROMPTS[:1], top_k=1, probabilities=True)
    if subject.kind in MET:
        assert (answer.probabilities, answer.expected("grade")) == ({}, 2)
        assert "no_probabilities" in subject.trace.flags
        return
    tokenizer, call = make_tokenizer(), subject.trace.calls[0]
    prompt = tokenizer.apply_chat_template(alternate(call.prompt), tokenize=False, add_generation_prompt=True)
    ids = tokenizer(f"{prompt}Grade: ", add_special_tokens=False).input_ids
    logits = plain_model(wide)(torch.tensor([ids])).logits[0, -1, tokenizer.convert_tokens_to_ids(list("12345"))]
    chances = logits.softmax(-1).tolist()
    assert answer.probabilities["grade"] == pytest.approx(dict(enumerate(chances, 1)), abs=1e-3)
    assert answer.expected("grade") == pytest.approx(sum(at * each for at, each in enumerate(chances, 1)), abs=1e-2)
