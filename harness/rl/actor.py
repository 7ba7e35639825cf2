"""ToSCA's two levels acting together, with the prompts that evaluation uses. Either level may be missing."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from harness import Label, Message, Sampling, Training, Turn, clean_reply, derive_seed, gather
from harness.methods.tosca import responder_prompt
from harness.nn import Span
from harness.rl.planner import Planner
from harness.rl.rollouts import Action
from harness.rl.sampler import Sampler, seeded


@dataclass(frozen=True)
class Choice:
    state: list[int]
    index: int
    value: float
    """The Q value of the best strategy, whichever was taken."""


@dataclass(frozen=True)
class Move(Action):
    choice: Choice | None
    span: Span | None


class Policy:
    """Without a sampler, the frozen responder writes through its back end."""

    def __init__(self, training: Training, planner: Planner | None, sampler: Sampler | None) -> None:
        self._training = training
        self._planner = planner
        self._sampler = sampler

    @contextmanager
    def acting(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._planner:
                stack.enter_context(self._planner.network.gathered())
            if self._sampler:
                stack.enter_context(self._sampler.actor.gathered())
            yield

    async def act(self, turns: Sequence[Turn], sampling: Sampling, epsilon: float) -> list[Move]:
        """Choose a strategy for each turn, at random with chance `epsilon`, and sample a reply under it."""
        choices = self._choose(self._planner, turns, epsilon) if self._planner else [None] * len(turns)
        strategies = [turn.strategies[each.index] if each else None for turn, each in zip(turns, choices, strict=True)]
        prompts = list(map(self._prompt, turns, strategies))
        if self._sampler:
            ids = [self._sampler.actor.encode(prompt, sampling.max_tokens) for prompt in prompts]
            sampled = await self._sampler.sample(ids, seeded(sampling, self._training.seed, turns))
            spans: Sequence[Span | None] = [*map(Span, ids, (reply.tokens for reply in sampled))]
            replies = [(reply.reply(), len(reply.tokens), reply.stop_reason) for reply in sampled]
        else:
            written = await gather(
                self._training.model("responder", turn.id).generate(prompt, max_tokens=sampling.max_tokens)
                for turn, prompt in zip(turns, prompts, strict=True)
            )
            spans, replies = [None] * len(turns), [(reply.text, reply.tokens, reply.stop_reason) for reply in written]
        return [
            Move(clean_reply(text, turns[row].strategies), strategies[row], size, stop == "length", choices[row], span)
            for row, ((text, size, stop), span) in enumerate(zip(replies, spans, strict=True))
        ]

    def _choose(self, planner: Planner, turns: Sequence[Turn], epsilon: float) -> list[Choice | None]:
        states = [planner.state(self._training, turn) for turn in turns]
        choices: list[Choice | None] = []
        for turn, state, q in zip(turns, states, planner.values(states), strict=True):
            dice = random.Random(derive_seed(self._training.seed, "explore", turn.id))
            index = dice.randrange(len(q)) if dice.random() < epsilon else q.index(max(q))
            choices.append(Choice(state, index, max(q)))
        return choices

    def _prompt(self, turn: Turn, strategy: Label | None) -> list[Message]:
        return responder_prompt(self._training.present(turn, "responder"), strategy, self._training.method_options)
