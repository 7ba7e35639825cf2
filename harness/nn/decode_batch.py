"""The rows that are decoded together over a prefix tree."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from harness.nn.choosing import Chooser, advance, append, draws_for
from harness.nn.continuation import Continuation
from harness.nn.graphs import Work
from harness.nn.kv_cache import KVCache
from harness.nn.prefix_cache import PrefixCache
from harness.nn.prefix_tree import PrefixTree
from harness.nn.weights import Weights

STEPS_AHEAD = 8
SPARE_STEPS, SPARE_STEPS_IN_A_GRAPH = 32, 128  # new shapes cost a graph a new recording
REPACK_SHARE = 0.6


class DecodeBatch:
    """On a CPU a step costs its arithmetic, so a row leaves as soon as it ends.

    On an accelerator it costs its launches. There the tokens are read back only every few steps, and under a graph
    a row that has ended keeps its seat until many have.
    """

    def __init__(self, weights: Weights, earlier: PrefixCache | None) -> None:
        self._weights = weights
        self._earlier = earlier
        self._cache = KVCache(weights.device, weights.dtype)
        self._seated: list[Continuation] = []
        self._packed_rows = 0
        self._pass: Work | None = None

    def join(self, rows: Sequence[Continuation]) -> None:
        """Read these rows' prompts, and give each its first token."""
        self._unseat_finished()
        tree = PrefixTree.build([row.prompt for row in rows])
        known, blocks = self._earlier.recall(tree) if self._earlier else (np.empty(0, np.int64), [])
        fresh = self._cache.add(tree, known, blocks)
        self._seated, self._pass = [*self._seated, *rows], None
        hidden = self._weights.packed_pass(tree.tokens[fresh], tree.positions[fresh], self._cache)
        advance(rows, self._weights.logits(hidden[np.searchsorted(fresh, [path[-1] for path in tree.paths]).tolist()]))
        self._remember(rows)

    def advance(self) -> None:
        """Give every running row one more token, or a few."""
        running, device = [row for row in self._seated if not row.result], self._weights.device
        most_steps = max(row.setting.max_tokens - len(row.tokens) for row in running)
        self._seat(len(running), most_steps)
        self._tokens.copy_(torch.tensor([row.tokens[-1] for row in self._seated]))
        # A grammar must see each token before it can allow the next.
        if not self._weights.runs_ahead or any(row.matcher or row.alternatives_wanted for row in running):
            advance(self._seated, self._logits())
        else:
            choose = Chooser([row.setting for row in self._seated], device)
            draws = draws_for(self._seated, min(STEPS_AHEAD, most_steps, self._cache.spare_steps), device)
            for tokens in torch.stack([self._step(choose, each) for each in draws]).tolist():
                append(self._seated, tokens)
        self._remember(running)

    def _step(self, choose: Chooser, draws: Tensor) -> Tensor:
        """Nothing here reads from the device, or copies to it."""
        chosen = choose(self._logits(), draws)
        torch.clamp(chosen, min=0, out=self._tokens)
        return chosen

    def _logits(self) -> Tensor:
        assert self._pass is not None
        self._cache.next_step()
        self._positions.add_(1)
        return self._pass()

    def _seat(self, running: int, most_steps: int) -> None:
        """Settle the shapes of the next steps."""
        graph = self._weights.graph()
        repacks = not self._cache.spare_steps or running <= REPACK_SHARE * self._packed_rows
        if repacks or not graph:
            self._unseat_finished()
        if repacks:
            self._pass = None
            self._cache.pack(min(most_steps, SPARE_STEPS_IN_A_GRAPH if graph else SPARE_STEPS))
            self._packed_rows = running
        if self._pass is None:
            device = self._weights.device
            self._positions = torch.tensor([len(row.prompt) + len(row.tokens) - 2 for row in self._seated]).to(device)
            self._tokens = torch.zeros_like(self._positions)
            self._pass = partial(self._weights.step_logits, self._tokens, self._positions, self._cache)
            self._pass = graph(self._pass, device) if graph else self._pass

    def _unseat_finished(self) -> None:
        kept = [place for place, row in enumerate(self._seated) if not row.result]
        if len(kept) < len(self._seated):
            self._cache.keep(kept)
            self._seated, self._pass = [self._seated[place] for place in kept], None

    def _remember(self, rows: Sequence[Continuation]) -> None:
        for row in rows:
            if row.result and self._earlier:
                read = partial(self._cache.read, self._seated.index(row))
                self._earlier.remember([*row.prompt, *row.tokens[:-1]], read)
