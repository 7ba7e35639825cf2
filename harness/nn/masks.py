"""Attention masks under which padding stays finite.

Padding is thrown away, but a NaN there is not harmless: some processors' bfloat16 products spill it into the next
row, and a gradient of zero times NaN is NaN. So every query sees a key, and no mask holds an infinity.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS, sdpa_mask


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to the scores [..., queries, keys]. The least number itself would overflow when added to one."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~_with_a_key(visible), torch.finfo(dtype).min / 2)


@contextmanager
def finite_padding() -> Iterator[None]:
    """Hold the masks that transformers makes for padded batches to the same rule."""
    before = {name: ALL_MASK_ATTENTION_FUNCTIONS[name] for name in ("sdpa", "eager")}
    ALL_MASK_ATTENTION_FUNCTIONS.update(sdpa=_sdpa_mask, eager=_eager_mask)
    try:
        yield
    finally:
        ALL_MASK_ATTENTION_FUNCTIONS.update(before)


def _with_a_key(visible: Tensor) -> Tensor:
    """Show the first key to each query that sees none. Only padding sees none."""
    shown = visible.clone()
    shown[..., 0] |= ~visible.any(-1)
    return shown


def _sdpa_mask(*arguments: Any, **keywords: Any) -> Tensor | None:
    visible = sdpa_mask(*arguments, **keywords)
    return None if visible is None else _with_a_key(visible)


def _eager_mask(*arguments: Any, dtype: torch.dtype = torch.float32, **keywords: Any) -> Tensor | None:
    keywords["allow_is_causal_skip"] = False
    visible = sdpa_mask(*arguments, **keywords)
    return None if visible is None else additive(visible, dtype)
