"""The keys and values of finished calls, so that a conversation's next call reads only what is new."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from harness.nn.prefix_tree import Indices, PrefixTree, Tokens

BLOCK = 8


class PrefixCache:
    """Holds blocks [layers, keys and values, key heads, BLOCK, head size], each under all the tokens up to its end.

    It belongs to one network, whose weights must never change.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._blocks: LRUCache[bytes, Tensor] = LRUCache(capacity_bytes, lambda block: block.nbytes)

    def recall(self, tree: PrefixTree) -> tuple[Indices, list[Tensor]]:
        """The nodes that need no pass, and their blocks in the same order."""
        found: dict[int, tuple[Indices, Tensor]] = {}
        last_nodes = {int(path[-1]) for path in tree.paths}  # their hidden states are wanted
        taken = np.zeros(len(tree.tokens), np.bool_)
        for path in tree.paths:
            for start, name in _names(tree.tokens[path]):
                nodes = path[start : start + BLOCK]
                if int(nodes[-1]) in found:
                    continue
                if name not in self._blocks:
                    break
                # Rows that part within a block share its first nodes. Only one of them can supply those.
                if not (taken[nodes].any() or last_nodes.intersection(nodes.tolist())):
                    found[int(nodes[-1])], taken[nodes] = (nodes, self._blocks[name]), True
        known = [nodes for nodes, _ in found.values()]
        return np.concatenate([np.empty(0, np.int64), *known]), [block for _, block in found.values()]

    def remember(self, tokens: Tokens, read: Callable[[Sequence[int]], Tensor]) -> None:
        """`read` gives the keys and values at some positions of these tokens."""
        names = list(_names(tokens))
        new = {name: start for start, name in names if name not in self._blocks}
        positions = [start + offset for start in new.values() for offset in range(BLOCK)]
        blocks = dict(zip(new, read(positions).split(BLOCK, dim=-2), strict=True)) if new else {}
        # From the end, so that the start of a sequence is the last of it to be dropped.
        for _, name in reversed(names):
            if name in blocks and blocks[name].nbytes <= self._blocks.maxsize:
                self._blocks[name] = blocks[name].clone(memory_format=torch.contiguous_format)
            else:
                self._blocks.get(name)

    def release(self) -> bool:
        """Give up the memory for good, and say whether any was held."""
        held, self._blocks = bool(self._blocks), LRUCache(0, lambda block: block.nbytes)
        return held


def _names(tokens: Tokens | Indices) -> Iterator[tuple[int, bytes]]:
    """The start and the name of each whole block."""
    ids, prefix = np.asarray(tokens, np.int64), hashlib.sha256()
    for start in range(0, len(ids) - BLOCK + 1, BLOCK):
        prefix.update(ids[start : start + BLOCK].tobytes())
        yield start, prefix.digest()
