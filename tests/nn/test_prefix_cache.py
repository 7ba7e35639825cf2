"""Keys that are kept between calls must change nothing but the tokens computed."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Sampling
from harness.nn.prefix_cache import BLOCK, PrefixCache
from harness.nn.weights import Weights
from tests.support import goals
from tests.support.helpers import read_lines
from tests.support.tiny import tiny_backend

ROOMY = 10**9


@pytest.fixture(scope="module")
def network(tiny):
    return tiny_backend(tiny).network()


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each pass over prompts."""
    sizes, usual = [], Weights.packed_pass

    def counted(self, tokens, *rest):
        sizes.append(len(tokens))
        return usual(self, tokens, *rest)

    monkeypatch.setattr(Weights, "packed_pass", counted)
    return sizes


def sample(network, prompts, earlier, tokens=5):
    work = iter([(prompt, Sampling(tokens, 1, seed=n)) for n, prompt in enumerate(prompts)])
    found = dict(pair for finished in network.stream(lambda: list(work), earlier) for pair in finished)
    return [found[index].tokens for index in range(len(prompts))]


def converse(network, earlier, rounds=4):
    dice = random.Random(0)
    instruction = [dice.randrange(5, 500) for _ in range(21)]
    talks = [instruction] * 3
    for _ in range(rounds):
        talks = [talk + [dice.randrange(5, 500) for _ in range(50)] for talk in talks]
        talks = [[*talk, *reply] for talk, reply in zip(talks, sample(network, talks, earlier), strict=True)]
    return talks


def test_a_conversation_is_read_once(network, passes):
    reread = converse(network, None)
    passes.clear()
    assert converse(network, PrefixCache(ROOMY)) == reread
    later = passes[1:]
    assert len(later) == 3
    assert all(3 * 50 < size <= 3 * (50 + 2 * BLOCK) for size in later)


@pytest.mark.parametrize("capacity", [0, 1, 50_000])
def test_a_full_cache_keeps_to_its_size_and_changes_nothing(network, capacity):
    earlier = PrefixCache(capacity)
    assert converse(network, earlier) == converse(network, None)
    held = sum(block.untyped_storage().nbytes() for block in earlier._blocks.values())
    assert capacity // 2 <= held <= capacity


# Pieces of unlike lengths make prompts that repeat, contain one another, and part inside a block.
PROMPT = st.lists(st.sampled_from([[5] * 3, [6] * BLOCK, [5] * (BLOCK + 4), [7]]), min_size=1, max_size=5)


@settings(max_examples=25)
@given(st.lists(st.lists(PROMPT, min_size=1, max_size=4), min_size=2, max_size=3))
def test_any_prompts_get_the_samples_that_they_would_without_it(network, batches):
    earlier = PrefixCache(ROOMY)
    for batch in batches:
        prompts = [[token for piece in pieces for token in piece] for pieces in batch]
        assert sample(network, prompts, earlier, 3) == sample(network, prompts, None, 3)


def test_it_gives_way_before_a_batch_is_halved(tiny, monkeypatch):
    network, earlier, prompts = tiny_backend(tiny).network(), PrefixCache(ROOMY), [[5] * 30, [6] * 30]
    expected, usual = sample(network, prompts, earlier), Weights.packed_pass

    def cramped(*arguments):
        if earlier._blocks:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return usual(*arguments)

    monkeypatch.setattr(Weights, "packed_pass", cramped)
    assert sample(network, prompts, earlier) == expected
    assert (len(earlier._blocks), network._limits.rows) == (0, 256)


def test_a_run_of_conversations_rereads_only_if_told_to(tiny, passes):
    def play(name, gigabytes):
        passes.clear()
        settings = {"models.simulator.prefix_cache_gb": gigabytes, "task.simulator.max_turns": 4}
        result = goals.converse(name, settings, simulator=str(tiny), assessor=goals.voting("same"))
        return [line["answer"] for line in read_lines(result.folder / "samples.jsonl")], sum(passes)

    (kept, fewer), (reread, more) = play("kept", 1), play("reread", 0)
    assert len(kept) == 4 and kept == reread
    assert fewer < 0.7 * more
