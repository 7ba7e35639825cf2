"""On a real GPU: its kernels give the numbers of plain passes, and it survives running out of memory."""

import gc
from contextlib import contextmanager

import pytest
import torch
from peft import PeftModel

from harness import Sampling, rl
from harness.engine.requests import ConstrainedSampling
from harness.nn import Span
from harness.nn.attention import TREE_MODEL_TYPES
from harness.nn.prefix_cache import PrefixCache
from harness.rl.supervised import cross_entropy
from tests.nn.test_lean_decoding import PROMPTS, SETTINGS, adapted
from tests.nn.test_lean_passes import unrelated_spans
from tests.nn.test_prefix_sharing import PADDED_MODELS, TREE_MODELS, plain_logits, related_spans
from tests.support.tiny import plain_model, save_tiny, tiny_backend

pytestmark = pytest.mark.gpu
WIDE = {"hidden_size": 256, "head_dim": 64, "intermediate_size": 512, "initializer_range": 0.05}


def on_cuda(folder, **options):
    return tiny_backend(folder, device="cuda", **options).network()


def twins(folder, **options):
    """One adapter on a CPU and on CUDA."""
    cpu, cuda = adapted(tiny_backend(folder).network()), adapted(on_cuda(folder, **options))
    rl.copy_weights(cpu.parameters(), cuda.parameters())
    return cpu, cuda


def relative_error(found, exact):
    return float((found.detach().cpu() - exact).norm() / exact.norm())


@contextmanager
def room_for(megabytes):
    """Hold this process's allocator to what it has now, and so much more."""
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties().total_memory)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(("dtype", "allowed"), [("float32", 1e-4), ("bfloat16", 0.08)])
@pytest.mark.parametrize("spans", [related_spans(), unrelated_spans()], ids=["tree", "rows"])
@pytest.mark.parametrize("model_type", TREE_MODEL_TYPES)
def test_logits_and_gradients_equal_plain_pefts_on_a_cpu(tmp_path, model_type, spans, dtype, allowed):
    folder = save_tiny(tmp_path / "model", model_type, sliding_window=None, **WIDE)
    network = adapted(on_cuda(folder, dtype=dtype), size=0.01)
    network.save(tmp_path / "adapter")
    model = PeftModel.from_pretrained(plain_model(folder), tmp_path / "adapter", is_trainable=True, torch_device="cpu")
    theirs = plain_logits(model, spans)
    assert relative_error(network.logits(spans), theirs.detach()) < allowed

    network.log_probs(spans).mean().backward()
    torch.nn.functional.cross_entropy(theirs, network.continuation_tokens(spans).cpu()).neg().backward()
    named = {name.replace(".default.", "."): weight for name, weight in model.base_model.model.named_parameters()}
    pairs = [(weight.grad.flatten(), named[name].grad.flatten()) for name, weight in network.parameters().items()]
    assert relative_error(*map(torch.cat, zip(*pairs, strict=True))) < allowed


@pytest.mark.parametrize(("model_type", "overrides"), TREE_MODELS + PADDED_MODELS)
def test_every_kind_of_model_samples_as_on_a_cpu(tmp_path, model_type, overrides):
    folder = save_tiny(tmp_path / "model", model_type, **overrides)
    work = PROMPTS[:5], SETTINGS[:5]
    assert on_cuda(folder).sample(*work) == tiny_backend(folder).network().sample(*work)


@pytest.mark.parametrize("graphs", [True, False])
def test_an_adapter_samples_as_on_a_cpu(tiny, graphs):
    cpu, cuda = twins(tiny, cuda_graphs=graphs, batch_tokens=200)
    assert cuda.sample(PROMPTS, SETTINGS) == cpu.sample(PROMPTS, SETTINGS)


def test_in_bfloat16_a_graph_writes_what_a_training_pass_finds_likeliest(tmp_path):
    network = adapted(on_cuda(save_tiny(tmp_path / "model", **WIDE), dtype="bfloat16"))
    written = network.sample(PROMPTS, [Sampling(150, 0)] * len(PROMPTS))
    spans = [Span(prompt, each.tokens) for prompt, each in zip(PROMPTS, written, strict=True)]
    logits = network.logits(spans).detach()
    behind = logits.amax(-1) - logits.gather(1, network.continuation_tokens(spans)[:, None])[:, 0]
    assert len(behind) > 1000 and behind.max() < 0.25 * logits.std()


def test_grammars_alternatives_and_kept_keys_are_as_on_a_cpu(tiny):
    settings = [ConstrainedSampling(6, 1, seed=0, regex="[a-e]{30}", alternatives=3), *SETTINGS[1:4]]

    def converse(network):
        earlier, prompts = PrefixCache(10**8), PROMPTS[:4]
        for _ in range(2):
            work = zip(prompts, settings, strict=True)
            found = dict(pair for step in network.stream(lambda work=work: list(work), earlier) for pair in step)
            prompts = [[*prompt, *found[row].tokens, 9] for row, prompt in enumerate(prompts)]
        return prompts, [*map(set, found[0].alternatives)]

    assert converse(on_cuda(tiny)) == converse(tiny_backend(tiny).network())


@pytest.fixture
def hungry(tmp_path):
    """A model whose passes take tens of megabytes for each of these prompts."""
    folder = save_tiny(tmp_path / "model", **WIDE | {"intermediate_size": 8192})
    return on_cuda(folder), [[5 + row, *range(20, 320)] for row in range(24)]


def test_decoding_that_runs_out_of_memory_writes_the_same(hungry, capsys):
    network, prompts = hungry
    settings = [Sampling(20, 0.7, seed=seed) for seed in range(len(prompts))]
    roomy = network.sample(prompts, settings)
    with room_for(200):
        assert network.sample(prompts, settings) == roomy
    assert "Out of memory" in capsys.readouterr().err


def test_training_that_runs_out_of_memory_takes_the_same_steps(hungry, capsys):
    base, prompts = hungry
    spans, options = [Span(prompt, [9, 10]) for prompt in prompts], rl.LoopOptions(microbatch_tokens=8192)

    def steps():
        network = adapted(base)
        optimiser, loss = rl.Optimiser(network.parameters(), 0.001), cross_entropy(network, spans)
        return [optimiser.update(network, spans, options, loss) for _ in range(2)]

    roomy = steps()
    with room_for(400):
        assert steps() == [pytest.approx(record, rel=1e-3) for record in roomy]
    assert "Out of memory in training" in capsys.readouterr().err
