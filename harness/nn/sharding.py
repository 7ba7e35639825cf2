"""Two ways to fit full fine-tuning in memory: FSDP, and recomputing activations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from harness.nn.team import Team


def layers_of(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]


def recompute_activations(model: nn.Module) -> None:
    """Gradient checkpointing. transformers' own switch needs training mode, which would turn dropout on."""
    for layer in layers_of(model):
        layer.forward = partial(_checkpointed, type(layer).forward, layer)


def _checkpointed(forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    run = partial(forward, **keywords)
    return checkpoint(run, *arguments, use_reentrant=False) if torch.is_grad_enabled() else run(*arguments)


class Pass(nn.Module):
    """Our passes call the body and the heads apart, but DDP and FSDP need one forward call around them all."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[], Tensor]) -> Tensor:
        return work()


class Shards:
    """A model whose float32 weights are spread over the processes, and fetched a layer at a time for a pass."""

    def __init__(self, model: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        mesh = init_device_mesh(device.type, (Team().size,))
        precision = MixedPrecisionPolicy(dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
        self._root = cast(Any, Pass(model))  # FSDP adds methods to it
        self._layers: list[Any] = layers_of(model)
        for module in (*self._layers, self._root):
            fully_shard(module, mesh=mesh, mp_policy=precision, reshard_after_forward=module is not self._root)
        # FSDP would prefetch whatever ran before this layer, and that differs once only some processes have sampled.
        first: Any = self._layers[0]
        first.set_modules_to_backward_prefetch([first])
        self.parameters = dict(model.named_parameters())
        with torch.no_grad():
            self.run(lambda: torch.zeros(0))  # FSDP takes the first module that it sees run as its root
        self._root.reshard()

    def run(self, work: Callable[[], Tensor]) -> Tensor:
        """Do a pass that may read any of the weights."""
        return self._root(work)  # type: ignore[no-any-return]

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Hold every layer at once, so that passes need no other process."""
        for module in (self._root, *self._layers):
            module.set_reshard_after_forward(False, recurse=False)
            module.unshard()
        yield
        for module in (self._root, *self._layers):
            module.set_reshard_after_forward(module is not self._root, recurse=False)
            module.reshard()

    def whole(self) -> dict[str, Tensor]:
        """The float32 weights in the first process's main memory. The others get nothing."""
        tensors = ((name, weight.detach().full_tensor()) for name, weight in self.parameters.items())  # type: ignore[attr-defined]
        return {name: tensor.cpu() for name, tensor in tensors if Team().is_main}
