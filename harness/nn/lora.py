"""LoRA in few operators: two products while learning, and none while sampling."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import ModulesToSaveWrapper
from torch import Tensor, nn
from torch.nn.functional import linear

from harness.nn.hardware import spare_bytes

Merged = Mapping[nn.Module, Tensor]
_merged: ContextVar[Merged | None] = ContextVar("merged", default=None)


class LeanLinear(lora.Linear):
    """PEFT's layer, whose own pass scales and adds the adapter's product in steps of their own."""

    def forward(self, x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        layer: Any = self
        base, name = layer.base_layer, self.active_adapters[0]
        if (merged := _merged.get()) and self in merged:
            return linear(x, merged[self], base.bias)
        if self.disable_adapters or not self.is_plain(name):
            return super().forward(x, *arguments, **keywords)
        rows = x.reshape(-1, x.shape[-1])
        down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
        output: Tensor = base(rows)
        # In place, which spares a copy of the output. Autocast leaves such an operator alone, so we cast.
        output.addmm_(linear(rows, down), up.to(output.dtype).T, alpha=self.scaling[name])
        return output.view(*x.shape[:-1], -1)

    def is_plain(self, name: str) -> bool:
        """Whether it has this adapter, as the product of two matrices and no more."""
        return name in self.lora_A and name not in self.lora_variant and not self.lora_bias[name]


def make_lean(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is lora.Linear and type(layer.base_layer) is nn.Linear:
            layer.__class__ = LeanLinear


@torch.no_grad()
def merged_copies(model: nn.Module, name: str) -> Merged:
    """A copy of each adapted matrix, with the adapter added in. None is made unless all can be, and there is room."""
    layers: list[Any] = [layer for layer in model.modules() if _is_adapted(layer, name)]
    if not all(isinstance(layer, LeanLinear) and layer.is_plain(name) for layer in layers):
        return {}
    bases = [layer.base_layer.weight for layer in layers]
    if (
        not bases
        or bases[0].dtype == torch.float16
        or sum(base.nbytes for base in bases) > spare_bytes(bases[0].device)
    ):
        return {}
    dice, copies = torch.Generator(bases[0].device).manual_seed(0), {}
    for layer, base in zip(layers, bases, strict=True):
        down, up = (factor[name].weight.float() for factor in (layer.lora_A, layer.lora_B))
        exact = torch.addmm(base.float(), up, down, alpha=layer.scaling[name])
        copies[layer] = _rounded_at_random(exact, dice) if base.dtype == torch.bfloat16 else exact
    return copies


@contextmanager
def through(merged: Merged) -> Iterator[None]:
    """Within this, passes read these copies."""
    token = _merged.set(merged)
    try:
        yield
    finally:
        _merged.reset(token)


def _is_adapted(layer: nn.Module, name: str) -> bool:
    is_wrapper = isinstance(layer, BaseTunerLayer | ModulesToSaveWrapper)
    return is_wrapper and any(name in key.split(".") for key, _ in layer.named_parameters())


def _rounded_at_random(exact: Tensor, dice: torch.Generator) -> Tensor:
    """To bfloat16, without bias. Most of what an adapter adds is under half a step, which plain rounding would lose."""
    bits = exact.view(torch.int32)
    bits.add_(torch.randint_like(bits, 2**16, generator=dice)).bitwise_and_(-(2**16))
    return exact.to(torch.bfloat16)
