"""Steps that are sized by how far they move a policy. A learning rate that suits one model stalls or wrecks another."""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from harness.nn import Encoder, Network, Span
from harness.rl.optimiser import BETAS, Optimiser
from harness.rl.options import LoopOptions
from harness.rl.passes import Inputs, Measures, totals

MEASURED_KL = 0.02  # well above what rounding to bfloat16 gives, and small enough that KL grows as the step squared
MEASURED_REPLIES = 8
FIRST_RATE = 1e-4
MOST_TRIES = 6
MOST_CHANGE = 8.0
NEAR_ENOUGH = 1.5
MOST_GROWTH = 10.0
"""Beyond the first update's rate. Once a policy has settled, ever larger steps would be needed to move it."""


class KLOptimiser(Optimiser):
    """Adam gives each update's direction, and its length is set so that it moves the policy by `target_kl`.

    That is the mean KL divergence per token, on a few of the batch's replies. With `total_updates` the target warms up
    and decays as a rate would. Its `update` takes spans as inputs.
    """

    # With momentum, a batch would go on pushing for ten updates, long after the policy had overshot.
    _betas = (0.0, BETAS[1])

    def __init__(self, network: Network, target_kl: float, temperature: float, total_updates: int | None) -> None:
        super().__init__(network.parameters(), FIRST_RATE)
        self._target_kl, self._temperature, self._planned = target_kl, temperature, total_updates
        self._first_rate = 0.0

    def update(
        self, network: Network | Encoder, inputs: Inputs, options: LoopOptions, loss: Callable[[list[int]], Measures]
    ) -> dict[str, float]:
        spans = [each for each in inputs if isinstance(each, Span)]
        if not inputs:
            return {}
        if not spans or not isinstance(network, Network):
            raise TypeError("A step is sized on replies, so the inputs must be spans. Or give a learning rate.")
        divergence = self._divergence_from_now(network, spans[:: math.ceil(len(spans) / MEASURED_REPLIES)], options)
        share = self._share(self._planned)
        record = super().update(network, inputs, options, loss)

        taken = rate = self._rates[0]
        limit = MOST_GROWTH * self._first_rate or math.inf
        for _ in range(MOST_TRIES):
            self._lengthen_step(rate - taken)
            taken, kl = rate, divergence()
            change = MOST_CHANGE if kl <= 0 else math.sqrt(MEASURED_KL / kl) if math.isfinite(kl) else 0
            rate = min(limit, rate * min(MOST_CHANGE, max(1 / MOST_CHANGE, change)))
            if 1 / NEAR_ENOUGH <= rate / taken <= NEAR_ENOUGH:
                break
        if record["gradient_norm"]:  # without a gradient, nothing has been learned about the rate
            self._rates[0], self._first_rate = rate, self._first_rate or rate
        final = self._rates[0] * math.sqrt(share * self._target_kl / MEASURED_KL)
        self._lengthen_step(final - taken)
        return record | {"learning_rate": final, "step_kl": divergence()}

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"rates": torch.tensor([self._rates[0], self._first_rate], dtype=torch.float64)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._rates[0], self._first_rate = state["rates"].tolist()

    def _divergence_from_now(
        self, network: Network, spans: Sequence[Span], options: LoopOptions
    ) -> Callable[[], float]:
        """A function that gives KL(the policy now ‖ the policy when it is called)."""
        before: dict[int, Tensor] = {}
        tokens = sum(len(span.continuation) for span in spans)

        def part(rows: list[int]) -> Tensor:
            after = (network.logits([spans[row] for row in rows]) / self._temperature).log_softmax(dim=-1)
            each = after.split([len(spans[row].continuation) for row in rows])
            earlier = torch.cat([before.setdefault(row, now) for row, now in zip(rows, each, strict=True)])
            return (earlier.exp() * (earlier - after)).sum() / tokens

        totals(network, spans, options, part)
        return lambda: totals(network, spans, options, part)["loss"]
