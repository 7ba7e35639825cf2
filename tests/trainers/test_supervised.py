import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer

import harness
from harness import Completion, DataError, Message
from harness.engine.filling import Filling
from harness.methods import coct, ecot_sft, emofsm, sft
from harness.methods._prompts import InfersEmotion
from harness.nn import Network
from harness.nn.chat import ChatTokenizer
from harness.rl.optimiser import Optimiser
from harness.rl.options import SupervisedOptions
from harness.rl.supervised import cross_entropy
from tests.support.helpers import load_task, read_lines, write_lines
from tests.support.scripted import REQUESTS, script
from tests.support.tiny import make_tokenizer, plain_model, tiny_backend
from tests.support.trained import TAGGED, arguments, log_of

CHAT = [Message(role="user", content="Hello")]


@pytest.fixture(scope="module")
def examples():
    return load_task("sample").examples("train")[:6]


@pytest.fixture
def taught(monkeypatch):
    """Every (messages, answer) that a trainer turns into a span."""
    seen, span = [], Network.span
    monkeypatch.setattr(Network, "span", lambda self, *given: seen.append(given[:2]) or span(self, *given))
    return seen


def spans_of(network, examples):
    lessons = [lesson for example in examples for lesson in sft.lessons(example, example.turn, sft.SftOptions())]
    return [network.span(lesson.prompt, lesson.answer, 256, lesson.prefill) for lesson in lessons]


@pytest.mark.parametrize("microbatch_tokens", [1, 100_000])
def test_the_loss_and_gradient_equal_transformers_on_padded_rows(tiny, examples, microbatch_tokens, monkeypatch):
    network, model = tiny_backend(tiny).network().fork(None, 0), plain_model(tiny)
    spans = spans_of(network, examples)
    assert all(span.continuation[-1] == make_tokenizer().pad_token_id == network.end_token for span in spans)
    width = max(len(span.inputs) + 1 for span in spans)
    ids = torch.tensor([[*span.prompt, *span.continuation, *[0] * width][:width] for span in spans])
    labels = torch.tensor([[*[-100] * len(span.prompt), *span.continuation, *[-100] * width][:width] for span in spans])
    expected = model(ids, labels=labels).loss
    expected.backward()

    options = SupervisedOptions(microbatch_tokens=microbatch_tokens)
    monkeypatch.setattr(Optimiser, "_step", lambda optimiser: 0.0)  # which leaves the gradients
    loss = Optimiser(network.parameters(), 1).update(network, spans, options, cross_entropy(network, spans))["loss"]
    assert loss == pytest.approx(expected.item(), abs=1e-5)
    for name, weight in model.named_parameters():
        torch.testing.assert_close(network.parameters()[name].grad, weight.grad, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("rank", [4, None])
def test_gradient_checkpointing_changes_no_gradient(tiny, examples, rank):
    gradients, kept = [], []
    for recompute in (False, True):
        network, sizes = tiny_backend(tiny).network().fork(rank, 0, recompute=recompute), []
        with torch.autograd.graph.saved_tensors_hooks(lambda x, sizes=sizes: sizes.append(x.numel()) or x, lambda x: x):
            cross_entropy(network, spans_of(network, examples))(range(len(examples))).backward()
        gradients.append([weight.grad for weight in network.parameters().values()])
        kept.append(sum(sizes))
    torch.testing.assert_close(*gradients)
    assert kept[1] < kept[0] / 2


def test_a_span_passes_through_the_ids_that_evaluation_sends(tiny):
    network = tiny_backend(tiny).network()
    assert network.tokens("the") != [*network.tokens("th"), *network.tokens("e")]
    span, started = network.span(CHAT, "the end", 20, prefill="th"), network.encode(CHAT, 20, "th")
    assert span.prompt == network.encode(CHAT, 20)
    assert span.inputs[: len(started)] == started
    assert make_tokenizer().decode(span.continuation) == "the end</s>"


def test_an_answer_that_is_cut_gets_no_end_token(tiny):
    network = tiny_backend(tiny).network()
    assert network.span(CHAT, "one two three four", 3).continuation == network.tokens("one two three four")[:3]
    assert network.span(CHAT, "one", 9, ends=False).continuation == network.tokens("one")


def test_the_end_token_is_the_templates_own():
    template = "{% for m in messages %}{{ m.content }}<user>\n{% endfor %}"
    tokenizer = make_tokenizer(template)
    closing = tokenizer.convert_tokens_to_ids("<user>")
    assert ChatTokenizer(tokenizer, 99, listed_ends=[0, closing]).end_of_turn == closing
    assert ChatTokenizer(make_tokenizer(), 99, listed_ends=[0, closing]).end_of_turn == 0


def test_an_overfitted_model_returns_the_labels_and_stops_by_itself(tiny):
    turns = {"I lost my job": ("Ask", "What happened?"), "I cannot sleep": ("Advise", "Try a walk.")}
    lines = [
        {
            "split": split,
            "messages": [{"role": "user", "content": said}, {"role": "assistant", "content": text, "strategy": label}],
        }
        for split in ("train", "validation", "test")
        for said, (label, text) in turns.items()
    ]
    settings = {"train.epochs": 120, "train.weights": "full", "train.learning_rate": 0.01, "train.validation_turns": 0}
    settings |= {"train.save_every": 120, "decoding.temperature": 0, "decoding.max_tokens": 60, "method.request": False}
    harness.run(**arguments("sft", tiny, settings, task=write_lines(Path("two.jsonl"), lines)))
    samples = read_lines("run/samples.jsonl")
    assert [(each["strategy"], each["response"]) for each in samples] == list(turns.values())
    assert {each["calls"][0]["stop_reason"] for each in samples} == {"end"}

    saved = "run/train/checkpoint/responder"
    tokenizer, prompt = AutoTokenizer.from_pretrained(saved), samples[0]["calls"][0]["prompt"]
    ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    written = plain_model(saved).generate(ids, max_new_tokens=60)[0, ids.shape[1] :]
    assert tokenizer.decode(written) == 'Strategy: Ask\nResponse: "What happened?"</s>'


@pytest.mark.parametrize("variant", ["sft", "ecot-sft", "emofsm", "coct-distill"])
def test_training_sees_the_prompts_that_evaluation_sends(tiny, taught, variant):
    harness.run(
        **arguments(variant, tiny, {"train.turns": None, "train.epochs": 1, "train.batch_size": 999}, split="train")
    )
    for sample in read_lines("run/samples.jsonl"):
        assert sample["calls"][0]["prompt"] in [messages for messages, _ in taught]


def test_the_targets_hold_the_gold_labels(examples):
    example, turn = examples[0], examples[0].turn
    (plain,) = sft.lessons(example, turn, sft.SftOptions())
    assert plain.answer == f'Strategy: {example.strategy}\nResponse: "{example.reference}"'

    (reasoned,) = ecot_sft.lessons(example, replace(turn, emotion=None), ecot_sft.EcotSftOptions())
    assert reasoned.answer.startswith(f"User's emotion: {turn.emotion}\nStrategy name: {example.strategy}\nResponse:")

    emotion, strategy, reply = emofsm.lessons(example, turn, InfersEmotion())
    answers = [f"Emotion: {turn.emotion}", f"Strategy: {example.strategy}", f'Response: "{example.reference}"']
    assert [emotion.answer, strategy.answer, reply.answer] == answers
    assert "User's emotion" not in str(emotion.prompt)
    assert f"feels {turn.emotion}" in str(strategy.prompt)
    assert f"feels {turn.emotion}. Your next message follows the strategy {example.strategy}" in str(reply.prompt)


def test_emofsm_builds_three_examples_a_turn_and_answers_in_three_calls(tiny):
    harness.run(**arguments("emofsm", tiny))
    assert {line["examples"] for line in log_of("run")} == {3 * 4}
    for sample in read_lines("run/samples.jsonl"):
        assert len(sample["calls"]) == 3


def test_distillation_teaches_no_repeated_span_and_none_that_the_grammar_ended(tiny, taught, monkeypatch):
    monkeypatch.setattr(Filling, "with_limits_reached", lambda _, answer: replace(answer, remarks=("cut_off",)))
    said = '<sadness> "That is hard. And wh" <Question> "Why?" <Question> "Why?"'
    result = harness.run(**arguments("coct-distill", tiny, {"models.teacher.name": script("looping", said)}))
    assert {answer for _, answer in taught} == {'<sadness> "That is hard." <Question> "Why?"'}
    assert "The teacher was cut off on 8 of 8 turns" in " ".join(result.notes)


def test_distillation_teaches_whole_spans_then_the_end_and_counts_what_it_leaves_out(tiny, taught):
    unsound = ["No tag here.", "<sadness> No strategy here.", f"<Question> {coct.OFFER}"]
    cut_off = [Completion(f"{TAGGED} {rest}", 9, "length") for rest in ("And if you", '<Others> "I once', "<Oth")]
    chained = "<sadness><Question> How did it start? <sadness> That sounds hard."
    answers = iter([*unsound, "<Question> Why? <Dancing> Off the list.", *cut_off, chained])
    teacher = script("patchy", lambda request: next(answers, TAGGED))
    result = harness.run(**arguments("coct-distill", tiny, {"models.teacher.name": teacher}))
    assert {answer for _, answer in taught} == {'<Question> "How did it start?" <sadness> "That sounds hard."'}
    assert {line["cut_off_rate"] for line in log_of("run")} == {0}
    notes = " ".join(result.notes)
    assert "3 of 8 training turns had no sound answer from the teacher, and were left out." in notes
    assert "1 of 8 training answers did not fit the form" in notes
    assert "The teacher was cut off on 3 of 8 turns" in notes
    assert len(json.loads(Path("run/train/teacher.json").read_text())) == len(REQUESTS["patchy"]) == 8 + 4
    with pytest.raises(DataError, match="None of the 8 training turns has a sound answer"):
        harness.run(**arguments("coct-distill", tiny, {"models.teacher.name": script("plain", "Hi.")}, out="none"))
