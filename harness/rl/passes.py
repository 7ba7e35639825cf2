"""Passes over a batch, which is shared among the processes and cut into microbatches that fit in memory."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

from harness.core import console
from harness.core.errors import TrainingError
from harness.nn import Encoder, Network, Span, Team
from harness.rl.options import LoopOptions, WeightOptions

Inputs = Sequence[Span] | Sequence[Sequence[int]]
"""A batch, as spans or as token ids. It decides which rows share a pass."""
Measures = Tensor | Mapping[str, Tensor]
"""A loss, or named numbers among which one is `loss`."""
Result = TypeVar("Result")

_fitting_tokens: WeakKeyDictionary[Network | Encoder, int] = WeakKeyDictionary()


def fork(base: Network, options: WeightOptions, seed: int, start: Path | None = None) -> Network:
    """A trainable network of the kind that the options ask for. It starts as `base`, or as the fork in `start`."""
    return base.fork(options.rank, seed, options.lora_layers, start=start, recompute=options.gradient_checkpointing)


@torch.no_grad()
def totals(
    network: Network | Encoder, inputs: Inputs, options: LoopOptions, measure: Callable[[list[int]], Measures]
) -> dict[str, float]:
    """Add up `measure(rows)` over a batch, as `Optimiser.update` does, but without learning from it."""
    with network.gathered():
        parts = within_memory(network, inputs, options, lambda groups: [named(measure(rows)) for rows in groups])
        return add_over_processes(parts)


@torch.no_grad()
def per_row(
    network: Network | Encoder, inputs: Inputs, options: LoopOptions, measure: Callable[[list[int]], Tensor]
) -> Tensor:
    """Join `measure(rows)`, which is [rows, ...], into one tensor [batch, ...] without gradients."""
    with network.gathered():
        own = within_memory(network, inputs, options, lambda groups: [(rows, measure(rows)) for rows in groups])
        parts = Team().gather([(rows, values.cpu()) for rows, values in own])  # only now, since each copy waits
    order = torch.tensor([row for rows, _ in parts for row in rows]).argsort()
    return torch.cat([values for _, values in parts])[order].to(network.device)


def token_log_probs(network: Network, spans: Sequence[Span], temperature: float = 1) -> Tensor:
    """The log-probability of each continuation token: [all spans' tokens in order]."""
    return network.log_probs(spans, temperature)[0]


def reply_log_probs(network: Network, spans: Sequence[Span], temperature: float = 1) -> Tensor:
    """The log-probability of each whole continuation: [spans]."""
    each = token_log_probs(network, spans, temperature).split([len(span.continuation) for span in spans])
    return torch.stack([tokens.sum() for tokens in each])


def within_memory(
    network: Network | Encoder,
    inputs: Inputs,
    options: LoopOptions,
    work: Callable[[list[list[int]]], Result],
    can_repeat: bool = True,
) -> Result:
    """Give `work` this process's rows of the batch, in groups that fit one pass.

    If memory runs out, it starts again with groups of half the size, to which this network then keeps.
    """
    rows = Team().share(range(len(inputs)))
    sequences = [each.inputs if isinstance(each, Span) else each for each in (inputs[row] for row in rows)]
    while True:
        tokens = _pass_tokens(network, options)
        groups = [[rows[place] for place in group] for group in network.batches(sequences, tokens)]
        try:
            return work(groups)
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
            if len(groups) == len(rows) or not can_repeat:
                lower = "decoding.max_prompt_tokens" if can_repeat else "train.microbatch_tokens"
                raise TrainingError(
                    f"Training ran out of memory. Set train.gradient_checkpointing=true, or lower {lower}. "
                    "If vLLM shares the card, --role rollouts=none frees its part."
                ) from error
        _fitting_tokens[network] = tokens = max(1, min(tokens, sum(map(len, sequences))) // 2)
        console.warn(f"Out of memory in training. Going on with passes of at most {tokens:,} tokens.")


def _pass_tokens(network: Network | Encoder, options: LoopOptions) -> int:
    tokens = options.least_pass_tokens
    if options.microbatch_tokens is None and isinstance(network, Network):
        tokens = network.pass_tokens(tokens)
    return min(tokens, _fitting_tokens.get(network, tokens))


def named(measures: Measures) -> Mapping[str, Tensor]:
    return {"loss": measures} if isinstance(measures, Tensor) else measures


def add_over_processes(parts: Sequence[Mapping[str, Tensor]]) -> dict[str, float]:
    sums: defaultdict[str, float] = defaultdict(float)
    for name, value in Team().gather([(name, value.item()) for part in parts for name, value in part.items()]):
        sums[name] += value
    return dict(sums)
