"""How a planner's `QScale` learns beside its network.

A language model's features differ little from state to state, beside what they have in common. Plain updates would go
into shifting whole strategies up and down. So the scale learns each strategy's mean, and the network only how states
differ. This is batch normalisation of the mean alone (Salimans and Kingma, 2016).
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from harness.engine.q_scale import QScale

LEVEL_RATE = 0.5
LONGEST_STEP = 0.5
"""As a share of the errors' deviation. It is what lets one rate serve a small adapter and a large one."""
MEMORY = 50
"""A strategy's mean rests on about this many of its latest errors, since the targets and the policy move."""
PRIOR = 12
"""Added to that number, so that a few lucky turns do not at once make a strategy the favourite."""


def errors(scale: QScale, logits: Tensor, actions: Sequence[int], targets: Tensor) -> Tensor:
    """Each transition's target less Q(s, a). `logits` is [transitions, strategies]."""
    values = torch.stack(scale.values(logits.unbind(dim=1)), dim=1)
    return targets - values[range(len(actions)), list(actions)]


def logit_gradients(scale: QScale, logits: Tensor, actions: Sequence[int], targets: Tensor) -> Tensor:
    """Of the mean squared error, less whatever would move the level or a strategy's mean over the batch."""
    logits = logits.detach().requires_grad_()
    (gradients,) = torch.autograd.grad(errors(scale, logits, actions, targets).var(correction=0), logits)
    return gradients - gradients.mean(dim=0)


def allowed_share(change: Tensor, errors: Tensor) -> float:
    """How much to keep of a step that made this `change` to the logits. One that is too long is cut to well within."""
    moved, limit = float((change - change.mean(dim=0)).std()), LONGEST_STEP * float(errors.std())
    return 1.0 if moved <= limit else limit / moved / 2


def refitted(scale: QScale, errors: Tensor, actions: Sequence[int], drift: Tensor, tried: Mapping[int, int]) -> QScale:
    """After an update that moved each strategy's mean logit by `drift`. `tried` counts their transitions."""
    mean, offsets = float(errors.mean()), []
    for strategy, (offset, moved) in enumerate(zip(scale.offsets, drift.tolist(), strict=False)):
        own = [error - mean for error, action in zip(errors.tolist(), actions, strict=True) if action == strategy]
        evidence = max(len(own), min(tried.get(strategy, 0), MEMORY)) + PRIOR
        offsets.append(offset + moved - sum(own) / evidence)
    return QScale(offsets=offsets, level=scale.level + LEVEL_RATE * mean)
