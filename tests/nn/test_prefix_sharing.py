"""Shared prefixes must change nothing but the time taken."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import Sampling
from harness.nn import Span
from harness.nn.attention import TREE_MODEL_TYPES
from harness.nn.prefix_tree import PrefixTree, shared_batches
from tests.support.tiny import plain_model, save_tiny, tiny_backend

SEQUENCES = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7), min_size=1, max_size=8)
PADDED_MODELS = [
    ("gpt2", {}),
    ("gemma2", {"sliding_window": 16, "final_logit_softcapping": 2.0}),
    ("cohere", {}),
    ("mistral", {"sliding_window": 16}),
]
TREE_MODELS = [
    (name, {"logits_scaling": 2.0} if name == "granite" else {"sliding_window": None}) for name in TREE_MODEL_TYPES
]


def related_prompts(count=11, seed=0):
    """Two growing dialogues behind one instruction, longer than a query block, and a repeat."""
    dice = random.Random(seed)
    instruction, *dialogues = ([dice.randrange(5, 500) for _ in range(size)] for size in (20, 150, 150))
    prompts = [instruction + dialogues[n % 2][: dice.randrange(150)] + [dice.randrange(5, 500)] for n in range(count)]
    return [*prompts, prompts[0], [7]]


def related_spans():
    return [Span(prompt, [9, 10 + n, 11][: 1 + n % 3]) for n, prompt in enumerate(related_prompts())]


def plain_logits(model, spans):
    return torch.cat([model(torch.tensor([span.inputs])).logits[0, len(span.prompt) - 1 :] for span in spans])


@given(SEQUENCES)
def test_a_tree_holds_each_prefix_once_and_each_node_sees_only_its_own(sequences):
    tree = PrefixTree.build(sequences)
    assert len(tree.tokens) == len({tuple(each[: end + 1]) for each in sequences for end in range(len(each))})
    for sequence, path in zip(sequences, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == sequence
        assert tree.positions[path].tolist() == list(range(len(sequence)))
        for depth, node in enumerate(path):
            assert tree.seen_by(np.array([node])).tolist() == path[: depth + 1].tolist()


@given(SEQUENCES, st.integers(1, 12), st.integers(1, 4))
def test_batches_cover_every_sequence_within_the_budget(sequences, max_tokens, max_rows):
    batches = shared_batches(sequences, max_tokens, max_rows)
    assert sorted(index for batch in batches for index in batch) == list(range(len(sequences)))
    for batch in batches:
        assert len(batch) <= max_rows
        assert len(batch) == 1 or len(PrefixTree.build([sequences[index] for index in batch]).tokens) <= max_tokens


@pytest.mark.parametrize(("model_type", "overrides"), TREE_MODELS + PADDED_MODELS)
def test_logits_and_greedy_text_equal_plain_passes(tmp_path, model_type, overrides):
    folder = save_tiny(tmp_path / "model", model_type, **overrides)
    network, model = tiny_backend(folder).network(), plain_model(folder)
    assert network._weights.shares_prefixes == ((model_type, overrides) in TREE_MODELS)
    spans = related_spans()
    with torch.no_grad():
        expected = plain_logits(model, spans)
        torch.testing.assert_close(network.logits(spans), expected, atol=1e-4, rtol=1e-4)
        first_tokens = [Span(span.prompt, span.continuation[:1]) for span in spans]
        torch.testing.assert_close(
            network.mean_logits(first_tokens), plain_logits(model, first_tokens)[:, 9], atol=1e-4, rtol=1e-4
        )

    prompts = related_prompts(count=4)
    for prompt, sampled in zip(prompts, network.sample(prompts, [Sampling(6)] * len(prompts)), strict=True):
        ids = torch.tensor([prompt])
        plain = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=6, do_sample=False)
        assert list(sampled.tokens) == plain[0, len(prompt) :].tolist()


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_gradients_equal_those_of_plain_passes(tiny, share_prefixes):
    network, model = tiny_backend(tiny, share_prefixes=share_prefixes).network().fork(None, 0), plain_model(tiny)
    spans = related_spans()
    targets = torch.tensor([token for span in spans for token in span.continuation])
    for logits in (network.logits(spans), plain_logits(model, spans)):
        torch.nn.functional.cross_entropy(logits, targets).backward()
    for name, weight in model.named_parameters():
        torch.testing.assert_close(network.parameters()[name].grad, weight.grad, atol=1e-5, rtol=1e-4)


def test_half_precision_training_passes_stay_close_to_float32(tiny):
    network, spans = tiny_backend(tiny, dtype="bfloat16").network().fork(4, 0), related_spans()
    logits, expected = network.logits(spans), plain_logits(plain_model(tiny), spans)
    assert (logits - expected).abs().mean() < 0.05 * expected.std()
    logits.sum().backward()
    assert all(weight.dtype == weight.grad.dtype == torch.float32 for weight in network.parameters().values())


@pytest.mark.parametrize("options", [{"batch_size": 3}, {"batch_tokens": 200}, {"share_prefixes": False}])
def test_samples_keep_their_own_settings_whatever_the_batching(tiny, options):
    """Lengths pass two growths of the key store, and rows leave at different steps."""
    prompts = related_prompts()
    settings = [
        Sampling(3 + 6 * n, temperature=n % 3 * 0.5, top_k=(None, 5)[n % 2], top_p=(1, 1, 0.8, 0.8)[n % 4], seed=n)
        for n in range(len(prompts))
    ]
    network = tiny_backend(tiny).network()
    together = network.sample(prompts, settings)
    assert together == [network.sample([prompt], [each])[0] for prompt, each in zip(prompts, settings, strict=True)]
    assert together == tiny_backend(tiny, **options).network().sample(prompts[::-1], settings[::-1])[::-1]
    assert all(len(sampled.tokens) <= each.max_tokens for sampled, each in zip(together, settings, strict=True))
    assert max(len(sampled.tokens) for sampled in together) > 64


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_q_is_the_mean_raw_logit_of_the_options_tokens(tiny, share_prefixes):
    network, model = tiny_backend(tiny, share_prefixes=share_prefixes).network(), plain_model(tiny)
    prompts, choices = related_prompts(count=3), [network.tokens(f"({number})") for number in (1, 2, 10)]
    assert len({len(choice) for choice in choices}) > 1
    for prompt, values in zip(prompts, network.score(prompts, choices), strict=True):
        for choice, value in zip(choices, values, strict=True):
            logits = model(torch.tensor([prompt + choice])).logits[0].detach()
            by_hand = sum(logits[len(prompt) - 1 + at, token] for at, token in enumerate(choice)) / len(choice)
            assert value == pytest.approx(float(by_hand), abs=1e-4)
