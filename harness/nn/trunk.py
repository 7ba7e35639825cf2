"""The frozen layers under adapters that cover only the top ones. They need to read a batch only once."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from cachetools import LRUCache
from torch import Tensor, nn

CAPACITY = 2**28  # bytes


class Trunk:
    """In one update, the actor, its reference and the critic make up to eight passes over the same batch."""

    def __init__(self) -> None:
        self._outputs: LRUCache[Hashable, Tensor] = LRUCache(CAPACITY, lambda hidden: hidden.nbytes)

    def run(self, whole_pass: Callable[[], Tensor], layers: Sequence[nn.Module], batch: Hashable) -> Tensor:
        """Make the pass, in which `layers` are skipped if they have read this batch lately."""
        key = len(layers), batch
        if (known := self._outputs.get(key)) is None:
            with layers[-1].register_forward_hook(lambda layer, inputs, hidden: self._keep(key, hidden)):
                return whole_pass()

        def recall(*arguments: Any, **keywords: Any) -> Tensor:
            return known

        usual = [layer.forward for layer in layers]
        try:
            for layer in layers:
                layer.forward = recall
            return whole_pass()
        finally:
            for layer, forward in zip(layers, usual, strict=True):
                layer.forward = forward

    def _keep(self, key: Hashable, hidden: Tensor) -> None:
        if hidden.nbytes <= CAPACITY:
            self._outputs[key] = hidden
