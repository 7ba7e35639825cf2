import json
import random
import shutil
from functools import partial
from itertools import pairwise

import pytest
import torch

from harness import CallError, ConfigError, HarnessError, Sampling, Turn, Utterance, gather
from harness.nn import Span
from harness.nn.chat import ChatTokenizer
from harness.nn.choosing import BROKEN, Chooser
from harness.nn.decode_batch import DecodeBatch
from tests.support.scripted import with_context
from tests.support.tiny import TEMPLATE, make_tokenizer, plain_model, save_tiny, tiny_backend

STRICT = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
    "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('roles must alternate') }}{% endif %}"
    "[{{ m.content }}]{% endfor %}"
)
DROPS_SYSTEM = "{% for m in messages if m.role != 'system' %}[{{ m.content }}]{% endfor %}"


def long_turn(utterances):
    history = tuple(Utterance(("user", "agent")[n % 2], f"message number {n}.") for n in range(utterances))
    return Turn("0:1", "0", history, description="the situation")


def test_the_model_gets_one_first_token_and_trainers_get_the_same_prompt(tiny):
    backend, messages = tiny_backend(tiny), [{"role": "user", "content": "Hello"}]
    ids = backend.network().encode(messages, reserve=4)
    assert make_tokenizer()("Hello")["input_ids"][0] == ids[0] == 1
    assert ids.count(1) == 1
    completion, _ = with_context(backend, lambda ctx: ctx.generate(messages, max_tokens=4, temperature=0))
    assert completion.prompt_tokens == len(ids)
    assert completion.text == backend.network().sample([ids], [Sampling(4)])[0].text


@pytest.mark.parametrize("template", [TEMPLATE, STRICT, DROPS_SYSTEM, None])
def test_awkward_histories_render_under_any_template_with_no_text_lost(template):
    said = [("agent", "opening"), ("user", "first"), ("user", "second"), ("agent", "third"), ("agent", "fourth")]
    turn = Turn("0:5", "0", tuple(Utterance(*each) for each in said), description="situation")
    chat = ChatTokenizer(make_tokenizer(template), window=500)
    text = chat.text(chat.prompt(turn.messages("instructions"), reserve=1)[0])
    places = [text.index(word) for word in ("instructions", "situation", *(words for _, words in said))]
    assert places == sorted(places)


def test_an_overlong_prompt_loses_its_oldest_messages_only():
    chat = ChatTokenizer(make_tokenizer(), window=120)
    ids, truncated = chat.prompt(long_turn(41).messages("instructions", "request"), reserve=20)
    text = chat.tokenizer.decode(ids)
    assert truncated
    assert len(ids) <= 100
    assert "number 0." not in text
    assert all(kept in text for kept in ("instructions", "the situation", "number 40.", "request"))
    assert text.endswith("<assistant>")
    with pytest.raises(CallError, match="do not fit"):
        chat.prompt(long_turn(41).messages("instructions", "request"), reserve=110)


def test_histories_are_fitted_in_large_steps_and_flagged(tiny):
    async def fit(ctx):
        return [ctx.model("responder").fit(long_turn(size)) for size in range(1, 62, 2)]

    turns, trace = with_context(tiny_backend(tiny), fit, max_prompt_tokens=600)
    assert turns[0].omitted == 0
    assert {turn.omitted % 8 for turn in turns} == {0}
    assert "number 0." not in turns[-1].transcript()
    assert "number 60." in turns[-1].transcript()
    assert len(turns[-1].history) == 61
    assert trace.flags == {"truncated_prompt"}


def test_stop_strings_prefill_and_the_end_token(tiny):
    free, _ = with_context(
        tiny_backend(tiny), lambda ctx: ctx.generate("Hi", temperature=0, max_tokens=20, prefill="So")
    )
    assert free.text.startswith("So")
    assert (free.tokens, free.stop_reason) == (20, "length")
    stop = next(free.text[at : at + 3] for at in range(8, 40) if free.text[at : at + 3].isascii())
    cut, _ = with_context(
        tiny_backend(tiny), lambda ctx: ctx.generate("Hi", temperature=0, max_tokens=20, prefill="So", stop=stop)
    )
    assert (cut.text, cut.stop_reason) == (free.text[: free.text.index(stop)], "stop")

    network = tiny_backend(tiny).network()
    samples = network.sample([[1, 5]] * 64, [Sampling(60, temperature=9, seed=n) for n in range(64)])
    ended = [sampled for sampled in samples if sampled.stop_reason == "end"]
    assert ended
    assert all(sampled.tokens.index(0) == len(sampled.tokens) - 1 for sampled in ended)


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_a_checkpoints_sampling_defaults_never_apply(tiny, tmp_path, share_prefixes):
    opinionated = shutil.copytree(tiny, tmp_path / "opinionated")
    defaults = {"eos_token_id": 0, "do_sample": True, "top_k": 2, "repetition_penalty": 9.0, "no_repeat_ngram_size": 1}
    (opinionated / "generation_config.json").write_text(json.dumps(defaults))
    samples = [
        tiny_backend(folder, share_prefixes=share_prefixes).network().sample([[1, 5]], [Sampling(60)])
        for folder in (tiny, opinionated)
    ]
    assert samples[0] == samples[1]


def test_sampling_follows_the_filtered_distribution():
    logits = torch.tensor([[0.1, 0.5, 0.05, 0.35]]).log().repeat(1000, 1)
    draws = [(n + 0.5) / 1000 for n in range(1000)]

    def shares(**settings):
        tokens = Chooser([Sampling(1, **settings)] * 1000, logits.device)(logits, torch.tensor(draws)).tolist()
        return [tokens.count(token) / 1000 for token in range(4)]

    assert shares(temperature=1) == pytest.approx([0.1, 0.5, 0.05, 0.35], abs=0.002)
    assert shares(temperature=1, top_k=2) == pytest.approx([0, 0.5 / 0.85, 0, 0.35 / 0.85], abs=0.002)
    assert shares(temperature=1, top_p=0.9) == pytest.approx([0.1 / 0.95, 0.5 / 0.95, 0, 0.35 / 0.95], abs=0.002)
    assert shares(temperature=0.5)[1] == pytest.approx(0.25 / 0.385, abs=0.002)
    assert shares(temperature=0) == [0, 1, 0, 0]


@pytest.mark.parametrize("temperature", [0, 1])
def test_broken_logits_give_no_token(temperature):
    logits = torch.tensor([[torch.nan] * 4, [0, 0, 99, 0]])
    choose = Chooser([Sampling(1, temperature, top_k=3)] * 2, logits.device)
    assert choose(logits, torch.tensor([0.5, 0.5])).tolist() == [BROKEN, 2]


@pytest.fixture
def passes(monkeypatch):
    """The kind of each pass, with its number of rows."""
    seen, join, step = [], DecodeBatch.join, DecodeBatch._logits
    monkeypatch.setattr(DecodeBatch, "join", lambda it, rows: seen.append(("start", len(rows))) or join(it, rows))
    monkeypatch.setattr(DecodeBatch, "_logits", lambda it: seen.append(("step", len(it._seated))) or step(it))
    return seen


def test_concurrent_multi_call_turns_fill_batches_and_do_not_wait_for_a_long_answer(tiny, passes):
    async def two_calls(ctx, n):
        first = await ctx.generate(f"Question {n}", max_tokens=40 if n == 0 else 2, temperature=0)
        await ctx.generate(first.text, max_tokens=2, temperature=0)

    with_context(tiny_backend(tiny), lambda ctx: gather(two_calls(ctx, n) for n in range(12)))
    assert [rows for kind, rows in passes if kind == "start"] == [12, 11, 1]
    assert passes[3:5] == [("step", 12), ("step", 1)]


def test_rows_that_join_and_leave_decode_as_plain_generate_does(tiny, passes):
    draws = random.Random(0)
    stems = [[1, *draws.choices(range(5, 600), k=20)] for _ in range(3)]
    prompts = [draws.choice(stems) + draws.choices(range(5, 600), k=draws.randint(1, 9)) for _ in range(40)]
    settings = [Sampling(90 if n % 7 == 0 else draws.randint(1, 6)) for n in range(40)]
    samples = tiny_backend(tiny, batch_tokens=90).network().sample(prompts, settings)
    assert any(first == "step" and second == "start" for (first, _), (second, _) in pairwise(passes))
    model = plain_model(tiny)
    for prompt, setting, sampled in zip(prompts, settings, samples, strict=True):
        plain = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=setting.max_tokens)
        assert list(sampled.tokens) == plain[0, len(prompt) :].tolist()


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_running_out_of_memory_shrinks_the_batch_and_changes_no_answer(tiny, capsys, share_prefixes):
    prompts = [[1, 5 + n, 6] for n in range(12)]
    settings = [Sampling(8, temperature=1, seed=n) for n in range(12)]
    roomy = tiny_backend(tiny, share_prefixes=share_prefixes).network()
    expected = roomy.sample(prompts, settings), roomy.score(prompts, [[7], [8]])
    room = 12

    def allocate(module, inputs):
        if inputs[0].numel() > room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    hook = roomy._weights.model.get_input_embeddings().register_forward_pre_hook(allocate)
    try:
        fresh = partial(tiny_backend, tiny, share_prefixes=share_prefixes)
        assert fresh().network().sample(prompts, settings) == expected[0]
        assert "Out of memory with 12 requests at once. Going on with at most 6." in capsys.readouterr().err
        assert torch.allclose(
            torch.tensor(fresh().network().score(prompts, [[7], [8]])), torch.tensor(expected[1]), atol=1e-5
        )
        room = 2
        with pytest.raises(HarnessError, match="out of memory on a single request"):
            fresh().network().sample(prompts, settings)
    finally:
        hook.remove()


@pytest.mark.parametrize("kind", ["states", "likelihoods"])
def test_states_and_likelihoods_also_survive_running_out_of_memory(tiny, capsys, kind):
    spans = [Span([1, 5 + n, 6], [7, 8]) for n in range(12)]

    def compute(room):
        def allocate(module, inputs):
            if inputs[0].numel() > room:
                raise torch.OutOfMemoryError("CUDA out of memory.")

        network = tiny_backend(tiny).network()
        with network._weights.model.get_input_embeddings().register_forward_pre_hook(allocate):
            if kind == "states":
                return network.states([span.prompt for span in spans])
            return torch.tensor(sorted(pair for batch in network.stream_likelihoods(spans) for pair in batch))

    assert torch.allclose(compute(12), compute(10**6), atol=1e-5)
    assert "Out of memory with 12 requests at once." in capsys.readouterr().err


def test_roles_share_weights_but_keep_their_own_adapters(tiny, tmp_path):
    base = tiny_backend(tiny)
    prompt, greedy = [[1, 5, 6]], [Sampling(12)]
    untrained = base.network().sample(prompt, greedy)
    fork = base.network().fork(4, 0)
    with torch.no_grad():
        for weight in fork.parameters().values():
            weight.add_(0.3)
    fork.save(tmp_path / "adapter")
    trained = base.with_trained(tmp_path / "adapter")
    assert trained.network()._weights is base.network()._weights
    assert trained.network().sample(prompt, greedy) == fork.sample(prompt, greedy) != untrained
    assert base.network().sample(prompt, greedy) == untrained


def test_new_weights_precision_or_adapter_contents_change_the_cache_identity(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    seen = [tiny_backend(folder).describe(), tiny_backend(folder, dtype="bfloat16").describe()]
    assert tiny_backend(folder, batch_size=2).describe() == seen[0]
    for seed in (0, 1):
        tiny_backend(folder).network().fork(4, seed).save(tmp_path / "adapter")
        seen.append(tiny_backend(folder).with_trained(tmp_path / "adapter").describe())
    seen.append(tiny_backend(save_tiny(folder, seed=1)).describe())
    (folder / "chat_template.jinja").write_text(STRICT)
    seen.append(tiny_backend(folder).describe())
    assert len({json.dumps(each) for each in seen}) == 6
    assert str(tmp_path) not in json.dumps(seen)


def test_unusable_folders_and_devices_are_named(tiny, tmp_path):
    with pytest.raises(ConfigError, match=r"no config\.json"):
        tiny_backend(tmp_path).check()
    with pytest.raises(ConfigError, match="no device 'cuda:99'"):
        tiny_backend(tiny, device="cuda:99").check()
    broken = shutil.copytree(tiny, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(ConfigError, match="cannot be loaded"):
        tiny_backend(broken).network()
