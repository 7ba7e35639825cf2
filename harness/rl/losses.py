"""The mathematics of DQN, PPO and GRPO. Token tensors are [replies, tokens], padded on the right.

`mask` marks real tokens. It comes from lengths, because the padding token may equal the end token.
Equation numbers are the ToSCA paper's.
"""

import math
from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any

import torch
from torch import Tensor


def td_targets(rewards: Tensor, next_values: Tensor, done: Tensor, gamma: float) -> Tensor:
    """r + gamma * max Q_target(s', k), or r alone at the end. `next_values` is [transitions, strategies]."""
    return (rewards + gamma * next_values.max(dim=1).values.masked_fill(done, 0)).detach()


def satisfaction_rewards(satisfaction: Tensor, mask: Tensor, dense: bool) -> Tensor:
    """Place each reply's satisfaction [replies] on its last token or, as equation 10 does, on all."""
    is_last = torch.arange(mask.shape[1], device=mask.device) == mask.sum(dim=1, keepdim=True) - 1
    return satisfaction[:, None] * (mask if dense else is_last)


def token_rewards(satisfaction: Tensor, kl: Tensor, intrinsic: Tensor, beta1: float, beta2: float) -> Tensor:
    """Equation 10: what each token earns."""
    return satisfaction - beta1 * kl + beta2 * intrinsic


def advantages_and_returns(
    rewards: Tensor, values: Tensor, mask: Tensor, gamma: float, gae_lambda: float
) -> tuple[Tensor, Tensor]:
    """Generalised advantage estimation. The value after a reply's last token is 0."""
    values = values * mask
    deltas = rewards * mask + gamma * torch.nn.functional.pad(values[:, 1:], (0, 1)) - values
    advantages = torch.zeros_like(deltas)
    following = torch.zeros_like(deltas[:, 0])
    for token in reversed(range(deltas.shape[1])):
        advantages[:, token] = following = deltas[:, token] + gamma * gae_lambda * following
    return advantages, advantages + values


def centre(values: Tensor, mask: Tensor) -> Tensor:
    """Zero mean over all real tokens. A bonus on every token then pays nothing for length."""
    return (values - values[mask].mean()) * mask


def whiten(values: Tensor, mask: Tensor) -> Tensor:
    """Zero mean and unit variance over all real tokens."""
    return centre(values, mask) / (values[mask].std(correction=0) + 1e-8)


def group_advantages(rewards: Sequence[float]) -> list[float]:
    """Each reward less its group's mean, over the group's deviation. Equal rewards have no advantage."""
    if math.isclose(min(rewards), max(rewards)):  # dividing would turn a rounding error into a full advantage
        return [0.0] * len(rewards)
    mean, deviation = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / deviation for reward in rewards]


def policy_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float) -> dict[str, Tensor]:
    """The clipped surrogate as `loss`, with two measures of how far the policy has moved. All are per token."""
    ratio = (log_probs - old_log_probs).exp()
    change = log_probs.detach() - old_log_probs
    return {
        "loss": -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages),
        "approx_kl": change.expm1() - change,
        "clip_fraction": change.expm1().abs() > clip,
    }


def kl_estimate(log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """KL(policy ‖ reference) from the policy's own samples, per token. It is unbiased, and never negative."""
    change = reference_log_probs - log_probs
    return change.expm1() - change


def value_loss(values: Tensor, old_values: Tensor, returns: Tensor, clip: float) -> Tensor:
    """The clipped squared error, per token."""
    clipped = old_values + (values - old_values).clamp(-clip, clip)
    return 0.5 * torch.maximum((values - returns) ** 2, (clipped - returns) ** 2)


def reply_means(values: Tensor, mask: Tensor) -> Tensor:
    """The mean within each reply [replies], so that long replies weigh no more than short ones."""
    return (values * mask).sum(dim=1) / mask.sum(dim=1)


def token_weights(mask: Tensor) -> Tensor:
    """Factors [replies, 1] that undo `reply_means`, so that every token weighs the same.

    Otherwise a long bad reply is blamed less for each of its tokens than a short one.
    """
    lengths = mask.sum(dim=1, keepdim=True).float()
    return lengths / lengths.mean()


def explained_variance(values: Tensor, returns: Tensor) -> float | None:
    """How much of the returns' variance the values account for. None if the returns do not vary."""
    variance = returns.var(correction=0)
    return float(1 - (returns - values).var(correction=0) / variance) if variance > 0 else None


def ppo_summary(kl: Tensor, intrinsic: Tensor, values: Tensor, returns: Tensor, mask: Tensor) -> dict[str, Any]:
    """What to log of a batch before PPO updates on it."""
    return {
        "kl": float(kl[mask].mean()),
        "intrinsic_reward": float(intrinsic[mask].mean()),
        "explained_variance": explained_variance(values[mask], returns[mask]),
    }
