"""A decode step as an accelerator takes it: with LoRA merged, without waiting, and from a recording."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.operators import per_decode_step
from harness import HarnessError, Sampling
from harness.engine.requests import ConstrainedSampling
from harness.nn import lora
from harness.nn.attention import TREE_MODEL_TYPES
from harness.nn.continuation import Continuation
from harness.nn.decode_batch import SPARE_STEPS, STEPS_AHEAD, DecodeBatch
from harness.nn.decoding import _fitting
from harness.nn.kv_cache import KVCache
from harness.nn.limits import BatchLimits
from harness.nn.prefix_cache import PrefixCache
from tests.nn.test_prefix_sharing import related_prompts
from tests.support.tiny import save_tiny, tiny_backend

PROMPTS = related_prompts()
SETTINGS = [
    Sampling(3 + 12 * n, temperature=n % 3 * 0.5, top_k=(None, 5)[n % 2], top_p=(1, 1, 0.8, 0.8)[n % 4], seed=n)
    for n in range(len(PROMPTS))
]


def adapted(base, size=0.05):
    fork, dice = base.fork(4, 0), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in fork.parameters().values():
            weight.add_(size * torch.randn(weight.shape, generator=dice).to(weight))
    return fork


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph. A replay runs the recorded operators on the recorded tensors, and no Python."""

    replays = 0

    def __init__(self, work, device):
        super().__init__()
        self.work, self.calls, self.result = work, [], None

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        assert all(map(torch.is_tensor, tree_leaves(result))), f"{operator} reads a value on the host"
        self.calls.append((operator, args, kwargs or {}, tree_leaves(result)))
        return result

    def __call__(self):
        if self.result is None:
            with self:
                self.result = self.work()
            return self.result
        Tape.replays += 1
        for operator, args, kwargs, outputs in self.calls:
            for kept, fresh in zip(outputs, tree_leaves(operator(*args, **kwargs)), strict=True):
                if kept.untyped_storage().data_ptr() != fresh.untyped_storage().data_ptr():
                    kept.copy_(fresh)
        return self.result


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def switch(network):
        monkeypatch.setattr(network._weights, "runs_ahead", True)
        monkeypatch.setattr(network._weights, "_graph", Tape)
        monkeypatch.setattr(Tape, "replays", 0)

    return switch


def test_lora_adds_no_operator_to_a_step(tiny):
    base, prompts = tiny_backend(tiny).network(), PROMPTS[:4]
    without = per_decode_step(base, prompts)
    assert 50 < per_decode_step(adapted(base), prompts) <= 1.05 * without


def test_merged_copies_sample_as_the_adapter_does_and_leave_the_base_alone(tiny, monkeypatch):
    base = tiny_backend(tiny).network()
    before, fork = base.sample(PROMPTS[:5], SETTINGS[:5]), adapted(base)
    merged = fork.sample(PROMPTS[:5], SETTINGS[:5])
    monkeypatch.setattr(lora, "spare_bytes", lambda device: 0)
    assert not lora.merged_copies(base._weights.model, fork._adapter)
    assert merged == fork.sample(PROMPTS[:5], SETTINGS[:5]) != before == base.sample(PROMPTS[:5], SETTINGS[:5])


def test_merged_copies_give_way_before_a_batch_is_halved(tiny, monkeypatch, capsys):
    fork = adapted(tiny_backend(tiny).network())
    expected, usual = fork.sample(PROMPTS[:4], SETTINGS[:4]), fork._weights.step_logits

    def cramped(*given):
        if lora._merged.get():
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return usual(*given)

    monkeypatch.setattr(fork._weights, "step_logits", cramped)
    for _ in range(2):
        assert (fork.sample(PROMPTS[:4], SETTINGS[:4]), fork._limits.rows) == (expected, 256)
    assert capsys.readouterr().err.count("Out of memory") == 1


def test_an_adapter_that_is_finer_than_bfloat16_survives_merging(tmp_path):
    base = tiny_backend(
        save_tiny(tmp_path / "wide", hidden_size=256, intermediate_size=512), dtype="bfloat16"
    ).network()
    fork = adapted(base, size=2e-4)
    layer, copy = max(lora.merged_copies(base._weights.model, fork._adapter).items(), key=lambda pair: pair[1].numel())
    weight, change = layer.base_layer.weight.float(), layer.get_delta_weight(fork._adapter).detach()

    def share_kept(merged):
        return float(((merged.float() - weight) * change).sum() / change.square().sum())

    assert share_kept((weight + change).bfloat16()) < 0.5
    assert share_kept(copy) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("place", [0, 20, 40])
def test_one_long_prompt_does_not_pad_the_keys_of_a_whole_batch(tiny, monkeypatch, place):
    prompts = [[5 + row, 6, 7] for row in range(40)]
    prompts.insert(place, list(range(50, 550)))
    settings = [Sampling(2 + row % 7, 0.7, seed=row) for row in range(len(prompts))]
    sizes, pack = [], KVCache.pack
    monkeypatch.setattr(KVCache, "pack", lambda cache, steps: pack(cache, steps) or sizes.append(cache._places))
    expected = tiny_backend(tiny).network().sample(prompts, settings)
    assert max(sizes) > 3000
    sizes.clear()
    assert tiny_backend(tiny, batch_tokens=2000).network().sample(prompts, settings) == expected
    assert max(sizes) <= 2000


@pytest.mark.parametrize(("dtype", "fitting"), [("float32", [4, 0]), ("bfloat16", [8, 4])])
def test_keys_are_limited_by_their_bytes_and_none_join_a_full_batch(tiny, dtype, fitting):
    weights = tiny_backend(tiny, dtype=dtype).network()._weights
    rows = [Continuation(row, [5 + row] * 68, Sampling(4), weights.chat) for row in range(8)]
    limits = BatchLimits(4 * (68 + SPARE_STEPS), 256, shares_prefixes=True)
    assert [len(_fitting(weights, rows[:seated], rows[seated:], limits)) for seated in (0, 4)] == fitting


def test_running_ahead_and_replaying_change_no_sample(tiny, as_on_a_gpu):
    network = adapted(tiny_backend(tiny, batch_tokens=200).network())
    expected = network.sample(PROMPTS, SETTINGS)
    as_on_a_gpu(network)
    assert network.sample(PROMPTS, SETTINGS) == expected
    assert Tape.replays > 128 < max(len(each.tokens) for each in expected)


@pytest.mark.parametrize("model_type", TREE_MODEL_TYPES)
def test_every_kind_of_model_can_be_replayed(tmp_path, as_on_a_gpu, model_type):
    network = tiny_backend(save_tiny(tmp_path / "model", model_type, sliding_window=None)).network()
    expected = network.sample(PROMPTS[:2], SETTINGS[:2])
    as_on_a_gpu(network)
    assert network.sample(PROMPTS[:2], SETTINGS[:2]) == expected
    assert Tape.replays


def test_grammars_alternatives_and_kept_keys_work_under_a_recording(tiny, as_on_a_gpu):
    network, earlier = tiny_backend(tiny).network(), PrefixCache(10**8)
    held = ConstrainedSampling(6, 1, seed=0, regex="[a-e]{30}", alternatives=3)
    settings = [held, *SETTINGS[1:4]]

    def sample(prompts):
        work = zip(prompts, settings, strict=True)
        found = dict(pair for step in network.stream(lambda: list(work), earlier) for pair in step)
        return [(found[row].tokens, [*map(set, found[row].alternatives)]) for row in range(len(prompts))]

    first = sample(PROMPTS[:4])
    longer = [[*prompt, *tokens, 9] for prompt, (tokens, _) in zip(PROMPTS, first, strict=False)]
    second, earlier = sample(longer), PrefixCache(10**8)
    as_on_a_gpu(network)
    assert [sample(PROMPTS[:4]), sample(longer)] == [first, second]


def test_nothing_in_a_step_reads_from_the_device_or_copies_to_it(tiny, monkeypatch):
    waits = {"item", "tolist", "numpy", "cpu", "tensor", "as_tensor", "from_numpy", "nonzero", "__bool__", "__int__"}
    called, steps, usual = set(), [], DecodeBatch._step

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__)
            return function(*args, **kwargs or {})

    def watched(*arguments):
        steps.append(None)
        with Watch():
            return usual(*arguments)

    network = adapted(tiny_backend(tiny).network())
    monkeypatch.setattr(network._weights, "runs_ahead", True)
    monkeypatch.setattr(DecodeBatch, "_step", watched)
    with network.steered(PROMPTS[:4], torch.ones(4, 2, network.width)) as prompts:
        yields = sum(1 for _ in network.stream(lambda work=zip(prompts, SETTINGS, strict=False): list(work)))  # noqa: B008
    assert "linear" in called and not called & waits
    assert len(steps) > yields * STEPS_AHEAD / 2


def test_broken_logits_are_an_error_when_running_ahead_too(tiny, monkeypatch):
    network = tiny_backend(tiny).network()
    usual = network._weights.step_logits
    monkeypatch.setattr(network._weights, "runs_ahead", True)
    monkeypatch.setattr(network._weights, "step_logits", lambda *given: usual(*given) * torch.nan)
    with pytest.raises(HarnessError, match="not finite"):
        network.sample(PROMPTS[:3], SETTINGS[:3])
