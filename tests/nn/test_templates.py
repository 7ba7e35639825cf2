"""What a chat template says about a model: its end of turn, its final channel and its date."""

import json
from pathlib import Path

import pytest

import harness
from harness.engine.requests import Sampling
from harness.nn.chat import ChatTokenizer
from harness.testing import answer
from tests.support.helpers import read_lines
from tests.support.reciters import (
    HARMONY,
    HARMONY_TOKENS,
    REPLY,
    RUN_ON,
    THOUGHT,
    closing_with,
    save_channels,
    save_reciter,
    save_unlisted_end,
)
from tests.support.scripted import with_context
from tests.support.stub_server import StubServer
from tests.support.tiny import TEMPLATE, make_tokenizer, tiny_backend

BARE = {"method.ask_strategy": False}
CHAT = [{"role": "user", "content": "Hi"}]
IN_FINAL = "<|start|>assistant<|channel|>final<|message|>"


def said(folder, **options):
    sample = answer("direct", "Hi", model=tiny_backend(folder, **options), set=BARE)
    return sample.response, sample.calls[0].reasoning, sample.flags


def chat_with(template, specials=(), **options):
    tokenizer = make_tokenizer(template)
    tokenizer.add_tokens(list(specials), special_tokens=True)
    return ChatTokenizer(tokenizer, 500, **options)


def test_thoughts_in_a_channel_are_reasoning_in_evaluation_and_in_rollouts(tmp_path):
    folder = save_channels(tmp_path)
    assert said(folder) == (REPLY, THOUGHT, ())
    network = tiny_backend(folder).network()
    (rollout,) = network.sample([network.encode(CHAT, 20)], [Sampling(20)])
    assert rollout.reply("Response: ") == f"Response: {REPLY}"
    cut, _ = with_context(tiny_backend(folder), lambda ctx: ctx.generate("Hi", max_tokens=6))
    assert (cut.text, cut.reasoning) == ("", THOUGHT)


def test_gemma_4s_special_markers_set_its_thought_apart(tmp_path):
    specials = ["<|channel>", "<channel|>", "<turn|>"]
    script = ["<|channel>", "thought\n", THOUGHT, "<channel|>", REPLY, "<turn|>", RUN_ON, "</s>"]
    assert said(save_reciter(tmp_path, closing_with("<turn|>\n"), specials, script)) == (REPLY, THOUGHT, ())


@pytest.mark.parametrize("template", [HARMONY, HARMONY.replace("<|channel|>final", "")])
def test_prefills_and_targets_go_in_the_final_channel(tmp_path, template):
    network = tiny_backend(save_channels(tmp_path, template)).network()
    decode = ChatTokenizer.load(str(tmp_path), None).tokenizer.decode
    assert decode(network.encode(CHAT, 9, "Strategy:")).endswith(f"Hi<|end|>{IN_FINAL}Strategy:")
    span = network.span(CHAT, "Strategy: Question", 30, "Strategy:")
    assert decode(span.prompt).endswith(IN_FINAL)
    assert decode(span.continuation) == "Strategy: Question<|return|>"


@pytest.mark.parametrize(
    ("template", "thinking", "ending"),
    [
        (HARMONY, True, IN_FINAL),
        (TEMPLATE + "{% if not enable_thinking %}<think></think>{% endif %}", True, "<assistant><think></think>"),
        (TEMPLATE + "<think>", False, "<assistant><think></think>"),
    ],
)
def test_choices_are_scored_where_the_reply_starts(template, thinking, ending):
    chat = chat_with(template, HARMONY_TOKENS, thinking=thinking)
    assert chat.tokenizer.decode(chat.choice_prompt(CHAT, 1)[0]).endswith(ending)


@pytest.mark.parametrize("template", [HARMONY, HARMONY.replace("<|return|>", "<|end|>")])
def test_a_harmony_model_is_not_stopped_at_the_end_of_its_thought(tmp_path, template):
    folder = save_channels(tmp_path, template + "Go:")
    assert said(folder, thinking=True) == (REPLY, THOUGHT, ())


def test_a_template_that_wants_the_user_to_speak_last_still_works():
    chat = chat_with("{% if messages[-1].role != 'user' %}{{ raise_exception('No.') }}{% endif %}" + TEMPLATE)
    assert (chat.render(CHAT), chat.end_tokens, chat.end_of_turn) == ("<s><user>Hi</s><assistant>", {0}, 0)


def test_a_marker_that_also_closes_thoughts_ends_no_turn():
    template = (
        "{% for m in messages %}{% if m.reasoning %}{{ m.reasoning }}<|x|>{% endif %}{{ m.content }}<|x|>{% endfor %}"
    )
    assert chat_with(template, ["<|x|>"]).end_tokens == {0}


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_an_unlisted_end_of_turn_stops_generation_and_closes_targets(tmp_path, share_prefixes):
    folder = save_unlisted_end(tmp_path)
    assert said(folder, share_prefixes=share_prefixes) == (REPLY, "", ())
    network = tiny_backend(folder).network()
    assert network.span(CHAT, REPLY, 9).continuation == network.tokens(f"{REPLY}<|done|>")
    assert tiny_backend(folder).describe()["template"] == {"end_of_turn": "<|done|>"}


def test_an_end_of_turn_need_not_be_special_or_the_templates_last_token(tmp_path):
    template = closing_with("\n[over]\n") + "{% if not add_generation_prompt %}</s>{% endif %}"
    assert said(save_reciter(tmp_path, template, [], [REPLY, "[over]", RUN_ON, "</s>"])) == (REPLY, "", ())


def test_vllm_is_told_the_unlisted_end_of_turn(tmp_path, server: StubServer):
    folder = save_unlisted_end(tmp_path / "model")
    script = ChatTokenizer.load(str(folder), None).tokens(f"{REPLY}<|done|>{RUN_ON}</s>")

    def recite(body):
        end = next(at for at, token in enumerate(script) if token in (0, *body.get("stop_token_ids", ())))
        return 200, {"choices": [{"token_ids": script[: end + 1], "finish_reason": "stop"}]}

    server.listing = 200, {"data": [{"id": str(folder), "root": str(folder), "max_model_len": 2048}]}
    server.answer = recite
    run = harness.run(
        method="direct", task="sample", limit=1, judge="none", model=f"vllm:{folder}@{server.url}", set=BARE
    )
    assert read_lines(run.folder / "samples.jsonl")[0]["response"] == REPLY


@pytest.mark.parametrize(
    ("dated", "text", "recorded"),
    [
        ("{{ strftime_now('%Y-%m-%d') }}", "2024-07-26", {"date": "2024-07-26"}),
        ("{{ strftime_now('%B %d, %Y') }}", "July 26, 2024", {"date": "2024-07-26"}),
        ("{{ date_string if date_string is defined else strftime_now('%d %b %Y') }}", "26 Jul 2024", {}),
    ],
)
def test_every_template_sees_one_date(dated, text, recorded):
    chat = chat_with(dated + TEMPLATE)
    assert (chat.render(CHAT), chat.describe()) == (f"{text}<s><user>Hi</s><assistant>", recorded)


def test_a_checkpoint_is_evaluated_under_the_prompts_that_it_was_trained_on(tmp_path):
    folder = save_channels(tmp_path / "model", HARMONY)
    common = {"task": "sample", "limit": 1, "judge": "none"}
    # Without the request, both formats have the same words.
    settings = {"train.turns": 2, "train.epochs": 1, "train.validation_turns": 0, "method.request": False}

    def prompt_tokens(run):
        return read_lines(run.folder / "samples.jsonl")[0]["calls"][0]["prompt_tokens"]

    trained = harness.run(method="sft", model=folder, out="trained", set=settings, **common)
    manifest = Path("trained/train/checkpoint/checkpoint.json")
    manifest.write_text(json.dumps({k: v for k, v in json.loads(manifest.read_text()).items() if k != "prompt_format"}))
    earlier = harness.run(checkpoint="trained", out="earlier", **common)
    assert prompt_tokens(trained) - prompt_tokens(earlier) == 3  # the final channel's header
