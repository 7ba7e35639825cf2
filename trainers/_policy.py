"""ToSCA's two levels acting together on token ids, with the prompts that evaluation uses."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness import Sampling, Training, Turn, clean_reply, derive_seed
from harness.methods.tosca import planner_prompt, responder_prompt
from harness.nn import Span
from harness.trainers._dqn import Planner
from harness.trainers._ppo import Responder


@dataclass(frozen=True)
class Action:
    state: list[int]
    strategy: int
    value: float
    """The Q value of the best strategy, whichever was taken."""
    span: Span
    response: str
    cut_off: bool


class Policy:
    def __init__(self, training: Training, planner: Planner, responder: Responder) -> None:
        self._training = training
        self._planner = planner
        self._responder = responder

    def state(self, turn: Turn) -> list[int]:
        """The planner's prompt for a turn."""
        seen = self._training.present(self._training.present(turn, "responder"), "planner")
        messages = planner_prompt(seen, self._training.method_options)
        return self._planner.network.encode(messages, reserve=max(map(len, self._planner.choices)))

    def act(self, turns: Sequence[Turn], sampling: Sampling, epsilon: float) -> list[Action]:
        """Choose a strategy for each turn, at random with chance `epsilon`, and sample a reply under it."""
        actor, seed = self._responder.actor, self._training.seed
        states = [self.state(turn) for turn in turns]
        values = self._planner.values(states)
        strategies, prompts = [], []
        for turn, q in zip(turns, values, strict=True):
            dice = random.Random(derive_seed(seed, "explore", turn.id))
            strategies.append(dice.randrange(len(q)) if dice.random() < epsilon else q.index(max(q)))
            seen = self._training.present(turn, "responder")
            messages = responder_prompt(seen, turn.strategies[strategies[-1]], self._training.method_options)
            prompts.append(actor.encode(messages, reserve=sampling.max_tokens))
        replies = actor.sample(prompts, [replace(sampling, seed=derive_seed(seed, "reply", turn.id)) for turn in turns])
        return [
            Action(
                states[row],
                strategies[row],
                max(values[row]),
                Span(prompts[row], reply.tokens),
                clean_reply(reply.text, turns[row].strategies),
                reply.stop_reason == "length",
            )
            for row, reply in enumerate(replies)
        ]
