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
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from harness.nn.masks import additive
from harness.nn.prefix_tree import Indices, PrefixTree

TREE_ATTENTION = "harness_tree"
# Small blocks spare a CPU the keys that they cannot see. An accelerator would pay for the launches.
QUERY_BLOCK, QUERY_BLOCK_ON_AN_ACCELERATOR = 128, 2048
MOST_SLOTS_PER_NODE = 3
TWIG_NODES = 4  # a sequence that adds no more than this to others is not worth a row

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


def _fusing_pays(device: torch.device, dtype: torch.dtype) -> bool:
    """On a CPU the fused kernel gains nothing from bfloat16, and plain products are over twice as fast."""
    return device.type != "cpu" or dtype != torch.bfloat16


def masked_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    if _fusing_pays(query.device, query.dtype):
        return scaled_dot_product_attention(query, key, value, mask, scale=scale)
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.transpose(-1, -2)
    return scores.add_(mask).softmax(-1) @ value


class TreeLayout:
    """One pass over a whole tree. Each block of queries gathers only the keys that it can see."""

    def __init__(self, tree: PrefixTree, device: torch.device, queries: Indices | None = None) -> None:
        """With `queries`, only those nodes ask, though every node has its key."""
        nodes = np.arange(len(tree.tokens)) if queries is None else queries
        self._block = QUERY_BLOCK if device.type == "cpu" else QUERY_BLOCK_ON_AN_ACCELERATOR
        blocks = [tree.seen_by(nodes[start : start + self._block]) for start in range(0, len(nodes), self._block)]
        keys, self._key_counts = np.concatenate(blocks), list(map(len, blocks))
        self._keys, ends, asking = (torch.as_tensor(each, device=device) for each in (keys, tree.ends[keys], nodes))
        # Made on the device: on the host, an accelerator's masks would take a fifth of the pass.
        parts = asking[:, None].split(self._block), self._keys.split(self._key_counts), ends.split(self._key_counts)
        self._visible = [(key <= query) & (query < end) for query, key, end in zip(*parts, strict=True)]
        self._masks: list[Tensor] = []

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        heads, key_heads, width = len(query), len(key), query.shape[-1]
        if not self._masks:
            self._masks = [additive(mask, query.dtype).repeat(heads // key_heads, 1) for mask in self._visible]
        # One gather and one split: a slice per block would allocate a full-size gradient per block.
        keys = key.index_select(1, self._keys).split(self._key_counts, dim=1)
        values = value.index_select(1, self._keys).split(self._key_counts, dim=1)
        outputs = [
            masked_attention(q.reshape(1, key_heads, -1, width), k[None], v[None], mask, scale)
            .reshape(heads, -1, width)
            .transpose(0, 1)
            for q, k, v, mask in zip(query.split(self._block, dim=1), keys, values, self._masks, strict=True)
        ]
        return torch.cat(outputs)


class RowLayout:
    """One pass over a tree whose sequences share little. Only attention sees them as rows, in one causal kernel.

    Nodes that lie on none of the `rows`, such as the ends of a planner's choices, attend as in a tree.
    """

    def __init__(self, tree: PrefixTree, device: torch.device, rows: Sequence[Indices]) -> None:
        self._shape = len(rows), max(map(len, rows))
        # No token sees the padding after it. It is of many nodes, or its gradients would queue to be added to one.
        nodes = np.resize(np.arange(len(tree.tokens)), self._shape)
        slots = np.full(len(tree.tokens), -1)
        for row, path in enumerate(rows):
            nodes[row, : len(path)] = path
            slots[path] = row * nodes.shape[1] + np.arange(len(path))
        twigs = np.flatnonzero(slots < 0)
        self._of_twigs = TreeLayout(tree, device, twigs) if len(twigs) else None
        indices = nodes.ravel(), slots.clip(0), twigs
        self._nodes, self._slots, self._twigs = (torch.as_tensor(each, device=device) for each in indices)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        output = self._attend_in_rows(query, key, value, scale).index_select(0, self._slots)
        if self._of_twigs:
            of_twigs = self._of_twigs.attend(layer, query.index_select(1, self._twigs), key, value, scale)
            output.index_copy_(0, self._twigs, of_twigs)
        return output

    def _as_rows(self, states: Tensor) -> Tensor:
        """A token's heads lie together in memory, so they are gathered together."""
        rows: Tensor = states.transpose(0, 1).index_select(0, self._nodes).unflatten(0, self._shape)
        return rows.transpose(1, 2)

    def _attend_in_rows(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        query, key, value = map(self._as_rows, (query, key, value))
        # On CUDA only flash attention shares a key among heads, and the cards that run it compute in bfloat16.
        if query.is_cuda and query.dtype != torch.bfloat16:
            key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], 1) for each in (key, value))
        is_grouped = key.shape[1] < query.shape[1]
        output = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=is_grouped)
        return output.transpose(1, 2).flatten(0, 1)


def layout_for(tree: PrefixTree, device: torch.device, dtype: torch.dtype) -> Layout:
    """Rows, unless they would mostly hold padding and copies of what they share."""
    rows = tree.paths if device.type == "cpu" else tree.trunks(TWIG_NODES)
    slots = len(rows) * max(map(len, rows), default=0)
    suits_rows = 0 < slots <= MOST_SLOTS_PER_NODE * len(tree.tokens) and _fusing_pays(device, dtype)
    return RowLayout(tree, device, rows) if suits_rows else TreeLayout(tree, device)
