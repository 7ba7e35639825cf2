"""The one episode loop, in which training and evaluation play an environment."""

import json
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import cycle
from numbers import Real
from typing import Any, Generic, Protocol, TypeVar

from harness.core.errors import DataError, HarnessError, explain
from harness.core.hashing import digest
from harness.core.records import CAP, PERSONA, SILENCE, Call, Dialogue, Turn, Utterance
from harness.core.settings import SimulatorOptions
from harness.data.dataset import Dataset
from harness.engine.concurrency import gather
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.environments.environment import Environment, Episode, Outcome, Scene, turn_of
from harness.environments.personas import personas_of


class Said(Protocol):
    @property
    def response(self) -> str: ...


Taken = TypeVar("Taken", bound=Said)
Act = Callable[[Sequence[Turn]], Awaitable[Sequence[Taken | Awaitable[Taken]]]]
"""The agent: from turns to what it does in each, or to a coroutine that gives that."""
Rate = Callable[[Turn, Taken], Awaitable[float | None]]
"""From a turn and what the agent did to a reward, or to None if that cannot be told."""
IN_ENVIRONMENT: ContextVar[bool] = ContextVar("in_environment", default=False)
"""Whether an environment's code is running, which tells the files that it reads from those of the method."""
OPENED_TWICE = 20


async def when_ready(action: Taken | Awaitable[Taken]) -> Taken:
    return await action if isinstance(action, Awaitable) else action


class EnvironmentFault(HarnessError):
    """An environment failed, or broke the rules. That says nothing of the agent, so the run stops."""


@dataclass(frozen=True)
class Exchange(Generic[Taken]):
    """What the agent did in one turn, and what came of it."""

    action: Taken
    episode: Episode
    """After the reply and the user's answer."""
    reward: float | None
    """None if nobody pays, or if the reward could not be told."""
    ending: str | None
    details: dict[str, Any]
    calls: tuple[Call, ...]
    flags: frozenset[str]
    """The environment's model calls, and what befell them."""

    @property
    def following(self) -> Episode | None:
        """The episode that awaits the next reply, unless this one ended it."""
        return None if self.ending else self.episode


class Simulator:
    """Plays an environment on the cases of one split. It keeps no episode, so one may be stored, shared or branched."""

    def __init__(
        self,
        environment: Environment,
        dataset: Dataset,
        split: str,
        options: SimulatorOptions,
        engine: Engine,
        limit: int | None = None,
    ) -> None:
        self._environment = environment
        self._spec = environment.spec
        self._dataset = dataset
        self._options = options
        self._engine = engine
        with self._blaming("as it was created"):
            self._rules = environment.spec.create()
        self._attributes: dict[str, Any] = {}
        self._cases = {case.id: case for case in dataset.dialogues(split)}
        personas = personas_of(options.persona)
        # In the order in which a limit takes the cases, so that any limit has about as many of each.
        self._personas = dict(zip(sorted(self._cases, key=digest), cycle(personas), strict=False))
        # Finding them opens every case, and a run makes several simulators.
        if (key := (dataset.name, split, options)) not in environment.playable:
            environment.playable[key] = self._playable(split)
        playable = environment.playable[key]
        taken = set(sorted(playable, key=digest)[:limit])
        self.available = len(playable)
        """How many of the split's cases the environment can play."""
        self.dialogue_ids = tuple(id for id in playable if id in taken)
        """Those within the limit. No seed or method changes which they are."""

    def open(self, id: str, dialogue: str) -> Episode:
        """A new episode of a case. All its seeds derive from its id, so a copy under another id goes its own way."""
        if episode := self._open(id, dialogue):
            return episode
        raise self._fault(f"opens the case '{dialogue}' only at times. Whether it can must rest on the case alone")

    def turn(self, episode: Episode) -> Turn:
        return turn_of(self._completed(episode), self._dataset)

    async def advance(
        self, episodes: Sequence[Episode], act: Act[Taken], rate: Rate[Taken] | None = None
    ) -> list[Exchange[Taken]]:
        """One turn of each episode. `rate` pays in the environment's place. Each reply is answered once it is ready."""

        async def exchange(episode: Episode, turn: Turn, coming: Taken | Awaitable[Taken]) -> Exchange[Taken]:
            action, trace = await when_ready(coming), Trace(turn.id)
            rating = [rate(turn, action)] if rate else []
            found: list[Any] = await gather([*rating, self._step(episode, action.response, trace)])
            outcome: Outcome = found[-1]
            return Exchange(
                action,
                outcome.episode,
                found[0] if rate else outcome.reward,
                outcome.ending,
                dict(outcome.details),
                tuple(call for call in trace.calls if call),
                frozenset(trace.flags),
            )

        turns = [self.turn(episode) for episode in episodes]
        actions = await act(turns) if turns else ()
        return await gather([exchange(*each) for each in zip(episodes, turns, actions, strict=True)])

    async def play(
        self, episodes: Sequence[Episode], act: Act[Taken], rate: Rate[Taken] | None = None
    ) -> list[list[Exchange[Taken]]]:
        """Each episode's turns to its end."""
        played: list[list[Exchange[Taken]]] = [[] for _ in episodes]
        waiting = dict(enumerate(episodes))
        while waiting:
            exchanges = await self.advance(list(waiting.values()), act, rate)
            for at, exchange in zip(waiting, exchanges, strict=True):
                played[at].append(exchange)
            waiting = {at: following for at in waiting if (following := played[at][-1].following)}
        return played

    async def step(self, user: Model, episode: Episode, response: str) -> Episode | str:
        """One turn with `user` as the simulator, for a loop of one's own: the next episode, or else the ending."""
        outcome = await self._step(episode, response, Trace(self.turn(episode).id), {"simulator": user})
        return outcome.ending or outcome.episode

    async def answer(self, user: Model, episode: Episode, response: str) -> Episode | None:
        """Like `step`, but an episode that has ended gives None."""
        following = await self.step(user, episode, response)
        return following if isinstance(following, Episode) else None

    def _playable(self, split: str) -> list[str]:
        playable = [id for id in self._cases if self._open(id, id)]
        if not playable:
            raise DataError(f"The task '{self._dataset.name}' has no {split} dialogues to open episodes with.")
        if any(self._open(id, id) != self._open(id, id) for id in playable[:OPENED_TWICE]):
            raise self._fault("opens one case in two ways, so no two runs would agree. Draw only from scene.random")
        return playable

    def _open(self, id: str, dialogue: str) -> Episode | None:
        case = self._case(dialogue)
        scene = self._scene(case, Trace(id))
        with self._blaming(f"to open the case '{dialogue}'"):
            episode = self._rules.open(case, scene)
        self._require_no_state()
        return None if episode is None else replace(self._checked(episode), id=id, dialogue=dialogue, replies=0)

    def _completed(self, episode: Episode) -> Episode:
        """An episode that a trainer built itself gets what it left out from the environment's opening of its case."""
        if episode.is_opened:
            return episode
        opening = self.open(episode.id, episode.dialogue)
        left_out = [name for name in ("description", "emotion", "goal", "private") if not getattr(episode, name)]
        return replace(episode, **{name: getattr(opening, name) for name in left_out})

    async def _step(
        self, episode: Episode, reply: str, trace: Trace, cast: Mapping[str, Model] | None = None
    ) -> Outcome:
        episode = self._completed(episode)
        history, replies = (*episode.history, Utterance("agent", reply)), episode.replies + 1
        is_last = replies >= self._options.max_turns
        case = self._case(episode.dialogue)
        scene = self._scene(case, trace, is_last, cast)
        given = replace(episode, history=history, replies=replies, private=self._plain(episode.private, "private"))
        with self._blaming(f"on reply {replies} in the case '{case.id}'"):
            outcome = await self._rules.step(given, reply, scene)
        self._require_no_state()
        if not isinstance(outcome, Outcome):
            raise self._fault(f"must return Outcome(episode, ...) from `step`, not {outcome!r:.80}")
        after = replace(self._checked(outcome.episode), id=episode.id, dialogue=episode.dialogue, replies=replies)
        earlier, answer = after.history[: len(history)], after.history[len(history) :]
        if earlier != history or any(said.speaker != "user" for said in answer):
            raise self._fault("may only add the user's words to the history. Use episode.answered(text)")
        if outcome.ending not in (None, CAP, SILENCE, *self._spec.endings):
            raise self._fault(f"ended with {outcome.ending!r:.80}. List that under `endings` in @environment")
        has_answered = any(said.text.strip() for said in answer)
        ending = outcome.ending or (CAP if is_last else None if has_answered else SILENCE)
        reward = self._paid(outcome.reward)
        played = {PERSONA: list(scene.persona.names)} if scene.persona else {}
        details = played | self._plain(outcome.details, "details")
        return Outcome(after, None if ending == SILENCE else reward, ending, details)

    def _scene(
        self, case: Dialogue, trace: Trace, is_last: bool = False, cast: Mapping[str, Model] | None = None
    ) -> Scene:
        persona = self._personas.get(case.id)
        return Scene(self._engine, trace, self._dataset, case, self._environment, self._options, is_last, cast, persona)

    def _case(self, id: str) -> Dialogue:
        """A copy, since a change to its private part would reach every later episode."""
        return replace(self._cases[id], private=deepcopy(self._cases[id].private))

    def _require_no_state(self) -> None:
        """An attribute may be set late, as by loading a file, but one that changes would mix the episodes."""
        for name, value in getattr(self._rules, "__dict__", {}).items():
            earlier, self._attributes[name] = self._attributes.get(name), value
            if earlier is not None and earlier is not value and repr(earlier) != repr(value):
                raise self._fault(f"changes self.{name}, which all its episodes share. Keep that in episode.private")

    def _paid(self, reward: Any) -> float | None:
        if reward is not None and not (isinstance(reward, Real) and math.isfinite(reward)):
            raise self._fault(f"paid {reward!r:.80}. A reward is a finite number, or None if it cannot be told")
        if reward and not self._spec.pays:
            raise self._fault("paid a reward. Add pays=True to its @environment")
        return float(reward) if self._spec.pays and reward is not None else None

    def _checked(self, episode: Any) -> Episode:
        if not isinstance(episode, Episode) or not isinstance(episode.id, str):
            raise self._fault(f"must give an Episode(history=..., goal=..., private=...), not {episode!r:.80}")
        if not isinstance(episode.history, tuple | list) or not all(map(_is_utterance, episode.history)):
            raise self._fault(
                "must give a history of Utterance(speaker, text), whose speakers are user and agent and whose texts "
                "are strings. Of what a model generates, take .text"
            )
        if not all(isinstance(text, str | None) for text in (episode.goal, episode.description, episode.emotion)):
            raise self._fault("must give an episode's goal, description and emotion as text")
        private = self._plain(episode.private, "private")
        return replace(episode, history=tuple(episode.history), private=private, is_opened=True)

    def _plain(self, values: Any, name: str) -> dict[str, Any]:
        """A copy as a snapshot would give it back. It must equal the original, or a resumed run would differ."""
        try:
            copy: dict[str, Any] = json.loads(json.dumps({**values}, allow_nan=False))
            if copy == values:
                return copy
        except (TypeError, ValueError):
            pass
        raise self._fault(
            f"has {values!r:.80} as `{name}`. That must be a dict of JSON values: text keys, and "
            "text, finite numbers, truth values, None, lists or further dicts"
        )

    def _fault(self, problem: str) -> EnvironmentFault:
        return EnvironmentFault(f"The environment '{self._spec.name}' {problem}.")

    @contextmanager
    def _blaming(self, when: str) -> Iterator[None]:
        token = IN_ENVIRONMENT.set(True)
        try:
            yield
        except HarnessError:
            raise
        except Exception as error:
            raise self._fault(f"failed {when}: {explain(error).rstrip('.')}") from error
        finally:
            IN_ENVIRONMENT.reset(token)


def _is_utterance(said: Any) -> bool:
    return isinstance(said, Utterance) and said.speaker in ("user", "agent") and isinstance(said.text, str)
