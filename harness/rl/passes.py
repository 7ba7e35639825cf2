"""Spread a batch over processes and microbatches, and accumulate its gradient."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from harness.nn import Encoder, Network, Span, Team
from harness.rl.options import LoopOptions, WeightOptions

Sequences = Sequence[Sequence[int]]
Measure = Callable[[list[int]], Mapping[str, Tensor]]
"""From some rows of a batch to their part of each total. The one named `loss` is differentiated."""


def fork(base: Network, options: WeightOptions, seed: int, start: Path | None = None) -> Network:
    return base.fork(options.rank, seed, options.lora_layers, start=start, recompute=options.gradient_checkpointing)


def microbatches(network: Network | Encoder, sequences: Sequences, options: LoopOptions) -> list[list[int]]:
    """This process's rows of the batch, in groups that fit one pass."""
    rows = Team().share(range(len(sequences)))
    groups = network.batches([sequences[row] for row in rows], options.microbatch_tokens)
    return [[rows[place] for place in group] for group in groups]


def accumulate(
    network: Network | Encoder, sequences: Sequences, options: LoopOptions, measure: Measure
) -> dict[str, float]:
    """Measure this process's share of a batch, with backward passes if gradients are on. Returns all shares' totals."""
    team, groups, parts = Team(), microbatches(network, sequences, options), []
    # The others' passes need this process's shards, so it must make as many.
    passes = max(team.gather([len(groups)])) if network.sharded and torch.is_grad_enabled() else 0
    for rows in groups:
        measured = measure(rows)
        if torch.is_grad_enabled():
            measured["loss"].backward()
        parts += [(name, value.item()) for name, value in measured.items()]
    for _ in range(passes - len(groups)):
        (0 * measure([0])["loss"]).backward()
    totals: defaultdict[str, float] = defaultdict(float)
    for name, value in team.gather(parts):
        totals[name] += value
    return dict(totals)


def continuation_tokens(spans: Sequence[Span], network: Network) -> Tensor:
    return torch.tensor([token for span in spans for token in span.continuation], device=network.device)


def token_log_probs(network: Network, spans: Sequence[Span], temperature: float = 1) -> Tensor:
    """The log-probability of each continuation token: [all spans' tokens in order]."""
    logits = network.logits(spans)
    scaled = logits if temperature == 1 else logits / temperature
    return -torch.nn.functional.cross_entropy(scaled, continuation_tokens(spans, network), reduction="none")
