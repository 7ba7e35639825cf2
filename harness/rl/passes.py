"""Passes over a batch, which is shared among the processes and cut into microbatches that fit in memory."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from harness.nn import Encoder, Network, Span, Team
from harness.rl.options import LoopOptions, WeightOptions

Inputs = Sequence[Span] | Sequence[Sequence[int]]
"""A batch, as spans or as token ids. It decides which rows share a pass."""
Measures = Tensor | Mapping[str, Tensor]
"""A loss, or named numbers among which one is `loss`."""


def fork(base: Network, options: WeightOptions, seed: int, start: Path | None = None) -> Network:
    """A trainable network of the kind that the options ask for. It starts as `base`, or as the fork in `start`."""
    return base.fork(options.rank, seed, options.lora_layers, start=start, recompute=options.gradient_checkpointing)


@torch.no_grad()
def totals(
    network: Network | Encoder, inputs: Inputs, options: LoopOptions, measure: Callable[[list[int]], Measures]
) -> dict[str, float]:
    """Add up `measure(rows)` over a batch, as `Optimiser.update` does, but without learning from it."""
    with network.gathered():
        return add_over_processes([named(measure(rows)) for rows in microbatches(network, inputs, options)])


@torch.no_grad()
def per_row(
    network: Network | Encoder, inputs: Inputs, options: LoopOptions, measure: Callable[[list[int]], Tensor]
) -> Tensor:
    """Join `measure(rows)`, which is [rows, ...], into one tensor [batch, ...] without gradients."""
    with network.gathered():
        parts = Team().gather([(rows, measure(rows).cpu()) for rows in microbatches(network, inputs, options)])
    order = torch.tensor([row for rows, _ in parts for row in rows]).argsort()
    return torch.cat([values for _, values in parts])[order].to(network.device)


def token_log_probs(network: Network, spans: Sequence[Span], temperature: float = 1) -> Tensor:
    """The log-probability of each continuation token: [all spans' tokens in order]."""
    logits = network.logits(spans)
    scaled = logits if temperature == 1 else logits / temperature
    return -torch.nn.functional.cross_entropy(scaled, continuation_tokens(spans, network), reduction="none")


def reply_log_probs(network: Network, spans: Sequence[Span], temperature: float = 1) -> Tensor:
    """The log-probability of each whole continuation: [spans]."""
    each = token_log_probs(network, spans, temperature).split([len(span.continuation) for span in spans])
    return torch.stack([tokens.sum() for tokens in each])


def continuation_tokens(spans: Sequence[Span], network: Network) -> Tensor:
    """The ids that `Network.logits` predicts: [all spans' tokens in order]."""
    return torch.tensor([token for span in spans for token in span.continuation], device=network.device)


def microbatches(network: Network | Encoder, inputs: Inputs, options: LoopOptions) -> list[list[int]]:
    """This process's rows of the batch, in groups that fit one pass."""
    rows = Team().share(range(len(inputs)))
    sequences = [each.inputs if isinstance(each, Span) else each for each in (inputs[row] for row in rows)]
    return [[rows[place] for place in group] for group in network.batches(sequences, options.microbatch_tokens)]


def named(measures: Measures) -> Mapping[str, Tensor]:
    return {"loss": measures} if isinstance(measures, Tensor) else measures


def add_over_processes(parts: Sequence[Mapping[str, Tensor]]) -> dict[str, float]:
    sums: defaultdict[str, float] = defaultdict(float)
    for name, value in Team().gather([(name, value.item()) for part in parts for name, value in part.items()]):
        sums[name] += value
    return dict(sums)
