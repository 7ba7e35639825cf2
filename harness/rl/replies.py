"""A batch of sampled replies, laid out as [replies, tokens] for the losses."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from harness.nn import Network, Span
from harness.rl.losses import reply_means
from harness.rl.optimiser import Optimiser
from harness.rl.options import LoopOptions
from harness.rl.passes import per_row


class Replies:
    """`rewards` is [replies]. `mask` is [replies, tokens], and marks real tokens, the end token among them."""

    def __init__(self, spans: Sequence[Span], rewards: Sequence[float], device: torch.device) -> None:
        lengths = [len(span.continuation) for span in spans]
        self.spans = spans
        self.rewards = torch.tensor(rewards, dtype=torch.float32, device=device)
        self.mask = (torch.arange(max(lengths, default=0)) < torch.tensor(lengths)[:, None]).to(device)
        self.weights: Tensor | None = None
        """For each token, if vLLM sampled them: see `Actor.weigh`."""

    def __len__(self) -> int:
        return len(self.spans)

    def padded(self, flat: Tensor, rows: Sequence[int]) -> Tensor:
        """Lay out a value for each token of these rows, as wide as `mask` and padded with 0."""
        each = pad_sequence(list(flat.split([len(self.spans[row].continuation) for row in rows])), batch_first=True)
        return torch.nn.functional.pad(each, (0, self.mask.shape[1] - each.shape[1]))

    def per_token(self, network: Network, options: LoopOptions, measure: Callable[[list[Span]], Tensor]) -> Tensor:
        """`measure(spans)`, a value for each of their tokens in order, over the whole batch and without gradients."""
        if not self.spans:
            return self.mask.float()
        return per_row(
            network, self.spans, options, lambda rows: self.padded(measure([self.spans[row] for row in rows]), rows)
        )

    def learn(
        self,
        optimiser: Optimiser,
        network: Network,
        options: LoopOptions,
        measure: Callable[[list[int]], Mapping[str, Tensor]],
        rows: Sequence[int] | None = None,
    ) -> dict[str, float]:
        """One update on the means over `rows` of what `measure` gives for each reply, or for each token."""
        batch = range(len(self)) if rows is None else rows

        def part_of_the_means(places: list[int]) -> dict[str, Tensor]:
            part = [batch[place] for place in places]
            return {name: self._per_reply(name, each, part).sum() / len(batch) for name, each in measure(part).items()}

        return optimiser.update(network, [self.spans[row] for row in batch], options, part_of_the_means)

    def _per_reply(self, name: str, values: Tensor, rows: list[int]) -> Tensor:
        mask = self.mask[rows]
        if values.shape not in (mask.shape, mask.shape[:1]):  # a mean of one's own would depend on the microbatches
            raise ValueError(
                f"The {name} must have a value for each reply or each token, so a shape of [{len(rows)}] or "
                f"{list(mask.shape)}, not {list(values.shape)}."
            )
        return reply_means(values, mask) if values.ndim == 2 else values
