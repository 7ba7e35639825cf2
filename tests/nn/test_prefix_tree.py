"""What holds for the prefix tree of any sequences."""

from itertools import pairwise
from unittest.mock import patch

import numpy as np
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from harness.nn import attention
from harness.nn.prefix_tree import PrefixTree, shared_batches

SEQUENCES = st.lists(st.lists(st.integers(0, 2), max_size=5), max_size=8)


def prefixes(sequences):
    return sorted({tuple(each[:end]) for each in sequences for end in range(1, len(each) + 1)})


@given(SEQUENCES, st.data())
def test_every_block_of_the_mask_equals_a_brute_force_one(sequences, data):
    nodes, tree = prefixes(sequences), PrefixTree.build(sequences)
    assume(nodes)
    queries = sorted(data.draw(st.sets(st.integers(0, len(nodes) - 1), min_size=1)))
    with patch.object(attention, "QUERY_BLOCK", size := data.draw(st.integers(1, 8))):
        layout = attention.TreeLayout(tree, torch.device("cpu"), np.array(queries))
    blocks = [queries[start : start + size] for start in range(0, len(queries), size)]
    for block, keys, mask in zip(blocks, layout._keys.split(layout._key_counts), layout._visible, strict=True):
        sees = [[nodes[query][: len(key)] == key for key in nodes] for query in block]
        seen = [key for key in range(len(nodes)) if any(row[key] for row in sees)]
        assert (keys.tolist(), mask.tolist()) == (seen, [[row[key] for key in seen] for row in sees])


@given(SEQUENCES, st.integers(1, 12), st.integers(1, 4))
def test_batches_cut_the_sorted_input_and_none_could_take_the_next_sequence(sequences, max_tokens, max_rows):
    batches = [[sequences[index] for index in batch] for batch in shared_batches(sequences, max_tokens, max_rows)]
    assert [each for batch in batches for each in batch] == sorted(sequences)
    for batch, following in pairwise(batches):
        assert len(batch) == max_rows or len(prefixes([*batch, following[0]])) > max_tokens
