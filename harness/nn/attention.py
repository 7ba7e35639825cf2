"""Attention over a prefix tree, plugged into transformers' attention interface.

The model sees one packed row of tokens with explicit positions. A `layout` argument travels down to
each attention layer and decides which keys a query sees. Tensors there are [heads, tokens, head size].
Query heads that share a key head are folded into extra query rows, so keys are never repeated.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from harness.nn.prefix_tree import Indices, PrefixTree

TREE_ATTENTION = "harness_tree"
QUERY_BLOCK = 128
GROUP_ROWS = 8
GROWTH_STEPS = 32

# Plain causal attention, and arguments passed down to it. The tests compare each with ordinary passes.
TREE_MODEL_TYPES = ("granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")


class Layout(Protocol):
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """Return [tokens, heads, head size]."""


def supports_tree(config: PreTrainedConfig) -> bool:
    """Whether a tree mask says all there is to say about this model's attention."""
    windowed = getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True)
    return config.model_type in TREE_MODEL_TYPES and not windowed


def _tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    # Under autocast, rotary embeddings leave queries and keys wider than values.
    query, key = query.to(value.dtype), key.to(value.dtype)
    return layout.attend(module.layer_idx, query[0], key[0], value[0], scaling)[None], None


AttentionInterface.register(TREE_ATTENTION, _tree_attention)


def _additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _unfused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, *, scale: float | None) -> Tensor:
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.transpose(-1, -2)
    return (scores + mask).softmax(-1) @ value


class TreeLayout:
    """One pass over a whole tree. Each block of queries gathers only the keys that it can see."""

    def __init__(self, tree: PrefixTree, device: torch.device, for_training: bool = False) -> None:
        # On a CPU, the fused kernel's backward pass takes twice as long as plain products in bfloat16.
        self._unfused = for_training and device.type == "cpu"
        size = len(tree.tokens)
        blocks = [tree.visible(start, min(start + QUERY_BLOCK, size)) for start in range(0, size, QUERY_BLOCK)]
        self._keys = torch.as_tensor(np.concatenate([keys for keys, _ in blocks]), device=device)
        self._key_counts = [len(keys) for keys, _ in blocks]
        self._visible = [torch.as_tensor(visible, device=device) for _, visible in blocks]
        self._masks: list[Tensor] = []

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        heads, key_heads, width = len(query), len(key), query.shape[-1]
        if not self._masks:
            self._masks = [_additive(mask, query.dtype).repeat(heads // key_heads, 1) for mask in self._visible]
        # One gather and one split: a slice per block would allocate a full-size gradient per block.
        keys = key.index_select(1, self._keys).split(self._key_counts, dim=1)
        values = value.index_select(1, self._keys).split(self._key_counts, dim=1)
        kernel = _unfused_attention if self._unfused and query.dtype == torch.bfloat16 else scaled_dot_product_attention
        outputs = [
            kernel(q.reshape(1, key_heads, -1, width), k[None], v[None], mask, scale=scale)
            .reshape(heads, -1, width)
            .transpose(0, 1)
            for q, k, v, mask in zip(query.split(QUERY_BLOCK, dim=1), keys, values, self._masks, strict=True)
        ]
        return torch.cat(outputs)


class DecodeLayout:
    """A pass over a tree that keeps its keys and values, then one new token per row at each step.

    Related rows form a group with one copy of their prompts' keys, followed by a slot per row and step.
    """

    def __init__(self, tree: PrefixTree, device: torch.device) -> None:
        groups = _group_rows(tree.paths)
        self._prefill: TreeLayout | None = TreeLayout(tree, device)
        self._width = max(len(rows) for rows, _ in groups)
        self._used = max(len(nodes) for _, nodes in groups)
        sources = np.zeros((len(groups), self._used), np.int64)
        visible = np.zeros((len(groups), self._width, self._used), np.bool_)
        places = np.zeros((len(tree.paths), 2), np.int64)
        for group, (rows, nodes) in enumerate(groups):
            sources[group, : len(nodes)] = nodes
            for slot, row in enumerate(rows):
                visible[group, slot, np.searchsorted(nodes, tree.paths[row])] = True
                places[row] = group, slot
        self._sources = torch.as_tensor(sources, device=device)
        self._visible = torch.as_tensor(visible, device=device)
        self._group, self._slot = torch.as_tensor(places, device=device).unbind(1)
        self._keys: dict[int, Tensor] = {}
        self._values: dict[int, Tensor] = {}
        self._mask: Tensor | None = None

    def next_step(self, kept: Sequence[int]) -> None:
        """Make room for one more token in each of the `kept` rows. The other rows leave the batch."""
        self._prefill = None
        self._group, self._slot = self._group[list(kept)], self._slot[list(kept)]
        if self._used == self._visible.shape[-1]:
            self._grow()
        self._column = self._used + self._slot
        self._used += self._width

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        if self._prefill:
            self._keys[layer] = key[:, self._sources].transpose(0, 1)
            self._values[layer] = value[:, self._sources].transpose(0, 1)
            return self._prefill.attend(layer, query, key, value, scale)

        keys, values = self._keys[layer], self._values[layer]
        groups, key_heads, _, width = keys.shape
        heads, rows, _ = query.shape
        fold = heads // key_heads
        if self._mask is None:
            self._mask = _additive(self._visible, query.dtype).repeat_interleave(fold, dim=1)[:, None]
        keys[self._group, :, self._column] = key.transpose(0, 1)
        values[self._group, :, self._column] = value.transpose(0, 1)
        queries = query.new_zeros(groups, key_heads, self._width, fold, width)
        queries[self._group, :, self._slot] = query.transpose(0, 1).reshape(rows, key_heads, fold, width)
        output = scaled_dot_product_attention(
            queries.flatten(2, 3),
            keys[:, :, : self._used],
            values[:, :, : self._used],
            self._mask[..., : self._used],
            scale=scale,
        )
        return output.reshape(queries.shape)[self._group, :, self._slot].reshape(rows, heads, width)

    def _grow(self) -> None:
        """Add slots for further steps and, since that copies anyway, drop the finished groups."""
        live, self._group = self._group.unique(return_inverse=True)
        own_slots = torch.eye(self._width, dtype=torch.bool, device=live.device)
        self._visible = torch.cat([self._visible[live], own_slots.repeat(len(live), 1, GROWTH_STEPS)], dim=-1)
        self._mask = None
        for store in (self._keys, self._values):
            for layer, tensor in store.items():
                store[layer] = pad(tensor[live], (0, 0, 0, self._width * GROWTH_STEPS)).contiguous()


def _group_rows(paths: Sequence[Indices]) -> list[tuple[list[int], Indices]]:
    """Split rows into groups of neighbours, each with its nodes. Similar sizes waste little padding."""
    max_nodes = 1.5 * max(map(len, paths))
    groups: list[tuple[list[int], Indices]] = []
    for row in sorted(range(len(paths)), key=lambda row: paths[row][-1]):
        if groups and len(groups[-1][0]) < GROUP_ROWS:
            rows, nodes = groups[-1]
            joined = np.union1d(nodes, paths[row])
            if len(joined) <= max_nodes:
                groups[-1] = [*rows, row], joined
                continue
        groups.append(([row], paths[row]))
    return groups
