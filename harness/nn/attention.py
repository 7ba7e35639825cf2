"""Attention over a prefix tree, plugged into transformers' attention interface.

The model sees one packed row of tokens with explicit positions. A `layout` argument travels down to
each attention layer and decides which keys a query sees. Tensors there are [heads, tokens, head size].
Query heads that share a key head are folded into extra query rows, so keys are never repeated.
"""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from harness.nn.masks import additive
from harness.nn.prefix_tree import Indices, PrefixTree

TREE_ATTENTION = "harness_tree"
QUERY_BLOCK = 128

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


def masked_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """On a CPU the fused kernel gains nothing from bfloat16, and plain products are over twice as fast."""
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return scaled_dot_product_attention(query, key, value, mask, scale=scale)
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.transpose(-1, -2)
    return scores.add_(mask).softmax(-1) @ value


class TreeLayout:
    """One pass over a whole tree. Each block of queries gathers only the keys that it can see."""

    def __init__(self, tree: PrefixTree, device: torch.device, queries: Indices | None = None) -> None:
        """With `queries`, only those nodes ask, though every node has its key."""
        nodes = np.arange(len(tree.tokens)) if queries is None else queries
        blocks = [tree.visible(nodes[start : start + QUERY_BLOCK]) for start in range(0, len(nodes), QUERY_BLOCK)]
        self._keys = torch.as_tensor(np.concatenate([keys for keys, _ in blocks]), device=device)
        self._key_counts = [len(keys) for keys, _ in blocks]
        self._visible = [torch.as_tensor(visible, device=device) for _, visible in blocks]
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
            for q, k, v, mask in zip(query.split(QUERY_BLOCK, dim=1), keys, values, self._masks, strict=True)
        ]
        return torch.cat(outputs)
