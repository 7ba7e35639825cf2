"""On a real GPU: its kernels give the numbers of plain passes, and it survives running out of memory."""

import gc
from contextlib import contextmanager

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from harness import Sampling, rl
from harness.engine.requests import ConstrainedSampling
from harness.nn import Encoder, Span
from harness.nn.attention import TREE_MODEL_TYPES
from harness.nn.prefix_cache import PrefixCache
from harness.rl.supervised import cross_entropy
from tests.nn.test_lean_decoding import PROMPTS, SETTINGS, adapted
from tests.nn.test_lean_passes import choice_spans, unrelated_spans
from tests.nn.test_prefix_sharing import PADDED_MODELS, TREE_MODELS, related_spans
from tests.support.tiny import save_tiny, tiny_backend

pytestmark = pytest.mark.gpu
WIDE = {"hidden_size": 256, "head_dim": 64, "intermediate_size": 512, "initializer_range": 0.05}


def on_cuda(folder, **options):
    return tiny_backend(folder, device="cuda", **options).network()


def twins(folder, **options):
    """One adapter on a CPU and on CUDA."""
    cpu, cuda = adapted(tiny_backend(folder).network()), adapted(on_cuda(folder, **options))
    rl.copy_weights(cpu.parameters(), cuda.parameters())
    return cpu, cuda


def branching_spans():
    """Many replies to one long prompt, for which rows would be wasteful."""
    return [Span(PROMPTS[0] * 3, range(10 + row, 20 + row)) for row in range(8)]


def relative_error(found, exact):
    return float((found - exact).norm() / exact.norm())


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


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("spans", [branching_spans, unrelated_spans, choice_spans])
@pytest.mark.parametrize("model_type", TREE_MODEL_TYPES)
def test_logits_and_gradients_are_as_exact_as_plain_pefts(tmp_path, model_type, spans, dtype):
    folder, spans = save_tiny(tmp_path / "model", model_type, sliding_window=None, **WIDE), spans()
    network = adapted(on_cuda(folder, dtype=dtype), size=0.01)
    network.save(tmp_path / "adapter")

    def outcome(logits, weights):
        loss = torch.nn.functional.cross_entropy(logits.float(), network.continuation_tokens(spans))
        gradients = torch.autograd.grad(loss, [weights[name] for name in network.parameters()])
        return logits.detach(), torch.cat([each.flatten() for each in gradients])

    def plain(dtype):
        base = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, device_map="cuda")
        model = PeftModel.from_pretrained(base, tmp_path / "adapter", is_trainable=True).base_model.model
        logits = [model(torch.tensor([span.inputs]).cuda()).logits[0, len(span.prompt) - 1 :] for span in spans]
        return outcome(torch.cat(logits), {name.replace(".default.", "."): w for name, w in model.named_parameters()})

    ours = outcome(network.logits(spans), network.parameters())
    for found, peers, exact in zip(ours, plain(dtype), plain("float32"), strict=True):
        assert relative_error(found, exact) < 1e-4 + 1.5 * relative_error(peers, exact)


def test_cuda_gives_the_cpus_logits_and_samples(tiny):
    cpu, cuda, spans = tiny_backend(tiny).network(), on_cuda(tiny), related_spans()
    torch.testing.assert_close(cuda.logits(spans).cpu(), cpu.logits(spans), atol=1e-3, rtol=1e-3)
    settings = [Sampling(40, 0.7, top_k=10, seed=n) for n in range(len(PROMPTS))]
    assert cuda.sample(PROMPTS, settings) == cpu.sample(PROMPTS, settings)


def test_lora_trains_in_larger_passes_where_there_is_room(tiny):
    base = on_cuda(tiny)
    assert [base.fork(rank, 0).pass_tokens(2048) for rank in (4, None)] == [16384, 2048]


def test_an_encoder_embeds_as_on_a_cpu(tiny):
    texts = ["I feel lost. " * count for count in range(1, 30)]
    cpu, cuda = (Encoder(str(tiny.parent / "encoder"), device, 64).embed(texts) for device in ("cpu", "cuda"))
    torch.testing.assert_close(cuda, cpu, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("model_type", "overrides"), TREE_MODELS + PADDED_MODELS)
def test_every_kind_of_model_samples_as_on_a_cpu(tmp_path, model_type, overrides):
    folder = save_tiny(tmp_path / "model", model_type, **overrides)
    work = PROMPTS[:5], SETTINGS[:5]
    assert on_cuda(folder).sample(*work) == tiny_backend(folder).network().sample(*work)


@pytest.mark.parametrize("graphs", [True, False])
def test_an_adapter_samples_as_on_a_cpu(tiny, graphs):
    cpu, cuda = twins(tiny, cuda_graphs=graphs, batch_tokens=200)
    assert cuda.sample(PROMPTS, SETTINGS) == cpu.sample(PROMPTS, SETTINGS)
    spans = [Span(prompt, [9, 10]) for prompt in PROMPTS]
    torch.testing.assert_close(cuda.log_probs(spans).cpu(), cpu.log_probs(spans), atol=1e-3, rtol=1e-3)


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
