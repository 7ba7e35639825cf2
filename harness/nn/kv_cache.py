"""The keys and values of the rows being decoded. Rows join as prefix trees, and leave one by one."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from harness.nn.attention import Layout, TreeLayout, layout_for, masked_attention
from harness.nn.masks import additive
from harness.nn.prefix_tree import Indices, PrefixTree

GROUP_ROWS = 8

Groups = list[tuple[list[int], Indices]]
"""The rows of each group, and its places."""


class KVCache:
    """A layout for the pass after each `add` or, once it is packed, each `next_step`.

    Each layer's keys are one pool [key heads, places, head size], and a row is a path through it. For decoding,
    the pool is packed into equal groups: one copy of the keys that related rows need, then a slot per row and step.
    """

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self._device = device
        self._dtype = dtype
        self._keys: dict[int, Tensor] = {}
        self._values: dict[int, Tensor] = {}
        self._paths: list[Indices] = []
        self._places = 0
        self._prefill: Layout | None = None
        self._recalled: Sequence[Tensor] = ()
        self.spare_steps = 0
        """How many steps there is room for, before the next `pack`."""
        self._seats: Indices = np.zeros((2, 0), np.int64)  # each row's group and slot
        self._visible = torch.empty(0, dtype=torch.bool)

    def add(self, tree: PrefixTree, known: Indices, blocks: Sequence[Tensor]) -> Indices:
        """Append a row for each of the tree's sequences, and return the nodes to pass. `blocks` hold the `known`."""
        fresh: Indices = np.setdiff1d(np.arange(len(tree.tokens)), known)
        self._paths += [path + self._places for path in tree.paths]
        self._places += len(tree.tokens)
        if len(known) or self._device.type == "cpu":  # a CPU's small blocks of queries waste less than rows do
            self._prefill = TreeLayout(tree, self._device, fresh)
        else:
            self._prefill = layout_for(tree, self._device, self._dtype)
        self._recalled = blocks
        self._node_order = torch.as_tensor(np.argsort(np.concatenate([known, fresh])), device=self._device)
        self.spare_steps = 0
        return fresh

    def read(self, row: int, positions: Sequence[int]) -> Tensor:
        """Part of a row: [layers, keys and values, key heads, positions, head size]."""
        places = torch.as_tensor(self._paths[row][positions], device=self._device)
        parts = [store[layer].index_select(1, places) for layer in self._keys for store in (self._keys, self._values)]
        return torch.stack(parts).unflatten(0, (-1, 2))  # type: ignore[no-any-return]

    def keep(self, rows: Sequence[int]) -> None:
        self._paths = [self._paths[row] for row in rows]
        if self.spare_steps:
            self._take_seats(self._seats[:, rows])

    def next_step(self) -> None:
        """Move each row on to its next slot. Tensors change only in place, so that a graph of the pass stays true."""
        groups, slots = self._seats
        places = (groups + 1) * self._columns - self.spare_steps * self._width + slots
        self._paths = [np.append(path, place) for path, place in zip(self._paths, places, strict=True)]
        self.spare_steps -= 1
        self._new_places.add_(self._width)
        self._visible.view(-1).index_fill_(0, self._newly_visible.add_(self._width), True)
        self._mask: Tensor | None = None

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        if self._prefill:
            if self._recalled:
                known = torch.cat([block[layer] for block in self._recalled], -2)
                key, value = torch.cat([known, torch.stack([key, value])], -2).index_select(-2, self._node_order)
            for store, new in ((self._keys, key), (self._values, value)):
                store[layer] = torch.cat([store[layer], new], 1) if layer in store else new.contiguous()
            return self._prefill.attend(layer, query, key, value, scale)

        key_heads, rows, size = key.shape
        groups, fold = len(self._visible), len(query) // key_heads
        if self._mask is None:
            self._mask = additive(self._visible, query.dtype)[:, :, None].expand(-1, -1, fold, -1).flatten(1, 2)[None]
        keys = self._keys[layer].index_copy_(1, self._new_places, key)
        values = self._values[layer].index_copy_(1, self._new_places, value)
        queries = query.new_zeros(key_heads, groups * self._width, fold, size)
        queries.index_copy_(1, self._query_places, query.reshape(key_heads, fold, rows, size).transpose(1, 2))
        grouped = key_heads, groups, -1, size
        output = masked_attention(queries.view(grouped), keys.view(grouped), values.view(grouped), self._mask, scale)
        return output.reshape(queries.shape).transpose(0, 1)[self._query_places].reshape(rows, -1, size)

    def pack(self, spare_steps: int) -> None:
        """Copy out what the remaining rows need, which also frees what the finished ones held."""
        groups = _best_groups(self._paths, spare_steps)
        self._width, self._columns = _shape(groups, spare_steps)
        seats = np.zeros((2, len(self._paths)), np.int64)
        sources = np.zeros((len(groups), self._columns), np.int64)
        visible = np.zeros((len(groups), self._width, self._columns), np.bool_)
        for group, (rows, places) in enumerate(groups):
            sources[group, : len(places)] = places
            for slot, row in enumerate(rows):
                columns = np.searchsorted(places, self._paths[row])
                visible[group, slot, columns] = True
                self._paths[row] = group * self._columns + columns
                seats[:, row] = group, slot
        self._visible = torch.as_tensor(visible, device=self._device)
        wanted = torch.as_tensor(sources.ravel(), device=self._device)
        for store in (self._keys, self._values):
            for layer, pool in store.items():
                store[layer] = pool.index_select(1, wanted)
        self._places, self.spare_steps, self._prefill, self._recalled = sources.size, spare_steps, None, ()
        self._take_seats(seats)

    def _take_seats(self, seats: Indices) -> None:
        """Put on the device where each row stands, one step before its next slot."""
        groups, slots = self._seats = seats
        queries, columns = groups * self._width + slots, self._columns - (self.spare_steps + 1) * self._width + slots
        indices = np.stack([queries, groups * self._columns + columns, queries * self._columns + columns])
        self._query_places, self._new_places, self._newly_visible = torch.as_tensor(indices, device=self._device)


def packed_places(paths: Sequence[Indices], spare_steps: int) -> int:
    """The size of the pool into which these rows would be packed."""
    groups = _best_groups(paths, spare_steps)
    return len(groups) * _shape(groups, spare_steps)[1]


def _best_groups(paths: Sequence[Indices], spare_steps: int) -> Groups:
    return min((_group_rows(paths, most) for most in (1, GROUP_ROWS)), key=partial(_cost, spare_steps))


def _shape(groups: Groups, spare_steps: int) -> tuple[int, int]:
    """The rows and the columns to which every group is padded."""
    width = max(len(rows) for rows, _ in groups)
    return width, max(len(places) for _, places in groups) + spare_steps * width


def _cost(spare_steps: int, groups: Groups) -> int:
    """A step reads each column once, and multiplies it for each slot. A few related rows must not widen all."""
    width, columns = _shape(groups, spare_steps)
    return len(groups) * columns * (GROUP_ROWS + width)


def _group_rows(paths: Sequence[Indices], most_rows: int) -> Groups:
    """Split rows into groups of neighbours. Similar sizes waste little padding."""
    max_places = 1.5 * max(map(len, paths))
    groups: Groups = []
    for row in sorted(range(len(paths)), key=lambda row: paths[row][-1]):
        if groups and len(groups[-1][0]) < most_rows:
            rows, places = groups[-1]
            joined = np.union1d(places, paths[row])
            if len(joined) <= max_places:
                groups[-1] = [*rows, row], joined
                continue
        groups.append(([row], paths[row]))
    return groups
