"""Vectors that stand in a prompt under ids of their own, so that batching and decoding need not know of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import torch
from torch import Tensor, nn

FIRST_ID = -(2**62)  # below every vocabulary, since Gemma 3n takes any id above its words for a sound


class SoftTokens:
    def __init__(self, embedding: nn.Module, body: nn.Module) -> None:
        self._vectors: dict[int, Tensor] = {}
        self._ids = count(FIRST_ID)
        self._look_up = embedding.forward
        embedding.forward = self._embed
        for table in body.modules():
            # Gemma 4 looks each token up again for every layer. There a vector counts as padding, as an image does.
            if isinstance(table, nn.Embedding) and table is not embedding and table.padding_idx is not None:
                table.register_forward_pre_hook(_as_padding)

    @contextmanager
    def holding(self, vectors: Tensor) -> Iterator[list[int]]:
        """An id for each row of `vectors`. Gradients reach the rows."""
        ids = [next(self._ids) for _ in range(len(vectors))]
        self._vectors.update(zip(ids, vectors.unbind(), strict=True))
        try:
            yield ids
        finally:
            for id in ids:
                del self._vectors[id]

    def _embed(self, ids: Tensor) -> Tensor:
        soft = ids < 0
        embedded: Tensor = self._look_up(ids.masked_fill(soft, 0))
        if not soft.any():
            return embedded
        return embedded.index_put((soft,), torch.stack([self._vectors[id] for id in ids[soft].tolist()]).to(embedded))


def _as_padding(table: nn.Embedding, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return inputs[0].masked_fill(inputs[0] < 0, table.padding_idx or 0), *inputs[1:]
