"""Pack token sequences so that every shared prefix appears once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Tokens = Sequence[int]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class PrefixTree:
    """Tokens in depth-first order, so that node j leads to node i exactly when j <= i < ends[j]."""

    tokens: Indices
    positions: Indices
    ends: Indices
    paths: list[Indices]
    """The nodes of each input sequence, in input order."""

    @classmethod
    def build(cls, sequences: Sequence[Tokens]) -> "PrefixTree":
        capacity = sum(map(len, sequences))
        tokens, positions, ends = (np.empty(capacity, np.int64) for _ in range(3))
        path = np.empty(0, np.int64)
        paths = [path] * len(sequences)
        size = 0
        for index, shared in _in_order(sequences):
            sequence = sequences[index]
            added = np.arange(size, size + len(sequence) - shared)
            tokens[added] = sequence[shared:]
            positions[added] = np.arange(shared, len(sequence))
            size += len(added)
            paths[index] = path = np.concatenate([path[:shared], added])
            ends[path] = size
        return cls(tokens[:size], positions[:size], ends[:size], paths)

    def seen_by(self, nodes: Indices) -> Indices:
        """The nodes that any of these ascending ones attends to."""
        keys = np.arange(nodes[-1] + 1)
        return np.flatnonzero(nodes[np.searchsorted(nodes, keys)] < self.ends[keys])

    def trunks(self, twig: int) -> list[Indices]:
        """The paths that add more than `twig` nodes to the trunks before them."""
        is_covered, trunks = np.zeros(len(self.tokens), np.bool_), []
        for path in self.paths:
            if np.count_nonzero(~is_covered[path]) > twig:
                is_covered[path] = True
                trunks.append(path)
        return trunks


def shared_batches(sequences: Sequence[Tokens], max_tokens: int, max_rows: int) -> list[list[int]]:
    """Group sequence indices so that relatives stay together and each group's tree fits the budget.

    A sequence longer than `max_tokens` gets a group of its own.
    """
    batches: list[list[int]] = []
    size = 0
    for index, shared in _in_order(sequences):
        size += len(sequences[index]) - shared
        if not batches or size > max_tokens or len(batches[-1]) == max_rows:
            batches.append([])
            size = len(sequences[index])
        batches[-1].append(index)
    return batches


def _in_order(sequences: Sequence[Tokens]) -> Iterator[tuple[int, int]]:
    """Yield each index in lexicographic order, with the length of the prefix shared with the one before."""
    previous = np.empty(0, np.int64)
    for index in sorted(range(len(sequences)), key=lambda index: tuple(sequences[index])):
        current = np.asarray(sequences[index], np.int64)
        overlap = min(len(previous), len(current))
        differences = np.flatnonzero(previous[:overlap] != current[:overlap])
        yield index, int(differences[0]) if len(differences) else overlap
        previous = current
