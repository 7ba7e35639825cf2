"""RMSNorm in one kernel. transformers' own takes eight, most of them on float32 copies of the activations."""

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm


class FusedRMSNorm(nn.Module):
    weight: nn.Parameter
    variance_epsilon: float

    def forward(self, hidden: Tensor) -> Tensor:
        # The kernel computes in float32 by itself. Autocast would widen what it reads and writes too.
        with torch.autocast(hidden.device.type, enabled=False):
            return rms_norm(hidden, self.weight.shape, self.weight.to(hidden.dtype), self.variance_epsilon)


def fuse_norms(model: nn.Module) -> None:
    """Only for the kinds of model that share prefixes. Others, such as Gemma, mean another formula by the name."""
    for module in model.modules():
        if type(module).__name__.endswith("RMSNorm"):
            module.__class__ = FusedRMSNorm
