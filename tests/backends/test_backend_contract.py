"""What every back end that generates must do, checked against plain `generate` on the same weights."""

from contextlib import ExitStack, closing

import pytest
import torch
from transformers import GenerationConfig

import harness
from harness import CallError, gather
from tests.support.servers import VLLM_ARGUMENTS, VllmStandIn, transformers_serve, vllm_serve
from tests.support.subjects import Subject
from tests.support.tiny import make_tokenizer, plain_model

PROMPTS = [
    "I lost my job.",
    "I lost my job and my flat, and I cannot sleep.",
    "Hello",
    "My sister will not talk to me.",
]
KINDS = [
    "transformers",
    "lm-eval",
    "openai",
    "vllm stand-in",
    pytest.param("vllm server", marks=pytest.mark.vllm),
    pytest.param("vllm in process", marks=pytest.mark.vllm),
]


@pytest.fixture(scope="module", params=KINDS)
def subject(request, wide, tmp_path_factory):
    kind = request.param
    with ExitStack() as stack:
        if kind == "transformers":
            settings = {"name": str(wide), "dtype": "float32"}
        elif kind == "lm-eval":
            settings = {"name": "lm-eval:hf", "pretrained": str(wide), "dtype": "float32", "batch_size": "3"}
        elif kind == "openai":  # the API has no way to turn a repetition penalty off
            folder = tmp_path_factory.mktemp("served")
            model = plain_model(wide)
            model.generation_config = GenerationConfig(eos_token_id=0)
            model.save_pretrained(folder)
            make_tokenizer().save_pretrained(folder)
            settings = {"name": f"openai:{folder}@{stack.enter_context(transformers_serve(folder))}"}
            settings["thinking"] = False  # random weights never finish the question that would find out
        elif kind == "vllm stand-in":
            settings = {"name": stack.enter_context(closing(VllmStandIn(wide))).model}
        elif kind == "vllm server":
            settings = {"name": f"vllm:{wide}@{stack.enter_context(vllm_serve(wide))}"}
        else:
            settings = {"name": f"vllm:{wide}", **VLLM_ARGUMENTS}
        yield stack.enter_context(closing(Subject(kind, settings)))


@pytest.fixture(scope="module")
def greedy(wide):
    tokenizer, base = make_tokenizer(), plain_model(wide)

    def plain(prompt, tokens, prefill="", model=base):
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
        )
        ids = torch.tensor([tokenizer(text + prefill, add_special_tokens=False).input_ids])
        settings = {"do_sample": False, "repetition_penalty": 1.0, "max_new_tokens": tokens, "pad_token_id": 0}
        output = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **settings)
        return prefill + tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True), ids.shape[1]

    return plain


def only_where_we_hold_the_tokenizer(subject):
    if subject.kind == "openai":
        pytest.skip("transformers serve does not seed requests, and only the server knows its window")


def test_greedy_answers_equal_plain_generate_with_each_requests_own_limit(subject, greedy):
    work = [(prompt, 6 + 5 * (at % 2)) for at, prompt in enumerate(PROMPTS)]
    done = subject.ask(lambda ctx: gather(ctx.generate(text, temperature=0, max_tokens=n) for text, n in work))
    assert [(each.text, each.prompt_tokens) for each in done] == [greedy(*each) for each in work]
    if subject.kind != "lm-eval":  # it returns only text
        assert [(each.tokens, each.stop_reason) for each in done] == [(n, "length") for _, n in work]


def test_a_stop_string_ends_only_its_own_request(subject, greedy):
    whole = greedy(PROMPTS[0], 12)[0]
    stop = max(whole[4:].split("\ufffd"), key=len)[:4]
    cut, uncut = subject.ask(lambda ctx: gather(ctx.generate(PROMPTS[0], temperature=0, stop=s) for s in (stop, ())))
    assert (cut.text, uncut.text) == (whole[: whole.index(stop)], whole)


def test_repeated_draws_differ_and_do_not_depend_on_their_neighbours(subject):
    only_where_we_hold_the_tokenizer(subject)

    def draws(*others):
        done = subject.ask(lambda ctx: gather(ctx.generate(text, temperature=1.5) for text in [*others, *["Hi"] * 5]))
        return [each.text for each in done[-5:]]

    alone = draws()
    assert len(set(alone)) == 5
    assert draws(*PROMPTS) == alone


def test_top_k_is_applied_or_recorded_as_left_out(subject, greedy):
    if subject.kind == "openai":
        assert subject.backend.describe()["left_out"] == ["top_k"]
    else:
        assert subject.ask(lambda ctx: ctx.generate("Hello", temperature=2, top_k=1)).text == greedy("Hello", 12)[0]


def test_a_prefill_is_continued_or_left_out_whole(subject, greedy):
    done = subject.ask(lambda ctx: ctx.generate("Hello", temperature=0, prefill="Strategy:"))
    assert done.text == greedy("Hello", 12, "Strategy:" if subject.backend.can("prefill") else "")[0]


def test_an_overlong_prompt_loses_old_turns_and_an_impossible_one_fails(subject):
    only_where_we_hold_the_tokenizer(subject)
    history = [{"role": ("user", "assistant")[n % 2], "content": "qz " * 90} for n in range(9)]
    done = subject.ask(lambda ctx: ctx.generate(history, temperature=0))
    assert done.truncated and 1500 < done.prompt_tokens <= 2048 - 12
    assert "truncated_prompt" in subject.trace.flags
    with pytest.raises(CallError, match="do not fit"):
        subject.ask(lambda ctx: ctx.generate("Hello", max_tokens=2048))


def test_a_repeated_request_comes_from_the_cache(subject):
    first, second = (subject.ask(lambda ctx: ctx.generate("Hello"), cache=True) for _ in range(2))
    assert (second, subject.usage.calls, subject.usage.cached) == (first, 0, 1)


def test_each_adapter_answers_as_peft_does(subject, wide, greedy, tmp_path):
    from peft import LoraConfig, get_peft_model

    if subject.kind in ("openai", "lm-eval"):
        with pytest.raises(harness.ConfigError, match="cannot load"):
            subject.backend.with_trained(tmp_path)
        return
    answers, opened = {greedy("Hello", 12)[0]}, []
    for seed in (1, 2):  # the second overwrites the first in place
        torch.manual_seed(seed)
        tuned = get_peft_model(
            plain_model(wide), LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_alpha=64)
        )
        tuned.save_pretrained(tmp_path / "adapter")
        opened.append(subject.backend.with_trained(tmp_path / "adapter"))
        done = subject.ask(lambda ctx: ctx.generate("Hello", temperature=0), cache=True, backend=opened[-1])
        assert done.text == greedy("Hello", 12, model=tuned)[0]
        answers.add(done.text)
    assert len(answers) == 3
    for backend in opened:
        subject.loop.run_until_complete(backend.close())


def test_a_whole_run_is_scored(subject):
    settings = subject.settings | {"decoding.max_tokens": 8}
    result = harness.run(method="direct", task="sample", limit=3, judge="none", set=settings)
    assert (result.examples, result.usage["calls"]) == (3, 3)
    assert result.usage["prompt_tokens"] > 300 and result.usage["completion_tokens"] > 0
