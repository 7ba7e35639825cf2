"""PPDPP's protocol (Deng et al., 2024): the agent replies, a model answers as the user, and another assesses the talk.

Each kind of conversation adds its opening, the user's part, and what the assessor is asked.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from harness.core.errors import ConfigError
from harness.core.forms.fields import Answer, Speech
from harness.core.forms.form import Form
from harness.core.options import Options, option
from harness.core.plugins import Role
from harness.core.records import ASSESSOR, BRIEFLY, SILENCE, SUCCESS, Dialogue, Speaker, Turn
from harness.environments._user import END_MARKER, as_the_user
from harness.environments._verdicts import UNREADABLE, poll, possible_polls, tally
from harness.environments.environment import Episode, Outcome, Scene, environment
from harness.judges.material import defused_turn

SENTENCE_TOKENS = 32
LEFT = "left"
VERDICTS = "verdicts"
MANNER = (
    f"Stay in that role and speak only for yourself. {BRIEFLY} "
    f"If you want to leave the chat, end your message with {END_MARKER}."
)
MESSAGE = Form(message=Speech(speaker="user"))
REPEATED_WORDS = 5  # people do say "Thank you." twice
DIGITS = 9  # so that ten verdicts of 0.1 do not add up to more than 1

ROLES = {
    "simulator": Role("Plays the user."),
    ASSESSOR: Role("Says after each turn whether the goal is reached.", default="judge|simulator"),
}
PRESETS: dict[str, dict[str, object]] = {
    "": {
        "task.protocol": "ppdpp",
        "task.simulator.temperature": 0,
        "decoding.temperature": 0,
        "decoding.max_tokens": SENTENCE_TOKENS,
        "train.simulator.temperature": 0.7,
        "train.reply_tokens": SENTENCE_TOKENS,
        "models.judge.name": "none",
    },
    "profile=quick": {"models.simulator.name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
}


class GoalOptions(Options):
    probabilities: bool = option(True, "Ask an assessor that gives probabilities once, in place of ten samples.")
    absorbing: bool = option(
        True, "An ending also pays for the turns left until the cap. False pays each turn's value alone, as PPDPP does."
    )


@dataclass(frozen=True)
class Assessment:
    value: float | None
    """None if no verdict could be read."""
    is_success: bool
    details: Mapping[str, Any]
    """The counts under `verdicts`, and whatever else scorers need."""


class GoalDriven(ABC):
    speakers: Mapping[Speaker, str]
    """What the assessor's transcript calls each side."""
    part: str
    """Who the user is. The episode's private values fill it in."""
    question: str
    form: Form
    """The assessor's answer, whose first field is the verdict."""
    success_lasts = True
    """Whether a success also pays for the turns that it spares."""

    @abstractmethod
    def opening(self, case: Dialogue, scene: Scene) -> Episode | None: ...

    @abstractmethod
    def conclude(self, answers: Sequence[Answer], are_probable: bool, turn: Turn, scene: Scene) -> Assessment:
        """From ten sampled answers or, if they `are_probable`, from one with its probabilities."""

    def open(self, case: Dialogue, scene: Scene) -> Episode | None:
        if scene.simulator.stop != "marker":
            raise ConfigError("simulator.stop has no effect here, since the assessor ends these conversations.")
        if not scene.protocol:
            raise ConfigError("This environment needs a rule for success. Name one, as in task.protocol=ppdpp.")
        return self.opening(case, scene)

    async def step(self, episode: Episode, reply: str, scene: Scene) -> Outcome:
        message, leaves = await self._answer(episode, scene)
        if not (message or leaves):
            return Outcome(episode, None, SILENCE)
        if len(message.split()) >= REPEATED_WORDS and any(message in said.text for said in episode.history):
            scene.flag("repeat")
        episode = episode.answered(message) if message else episode
        found = await self.assess(scene.turn(episode), scene)
        ending = SUCCESS if found.is_success else LEFT if leaves else None
        reward = found.value
        # Or an agent would earn more by dragging out a good talk, or by driving the user away from a bad one.
        if ending and reward is not None and scene.options.absorbing:
            later = reward * self.success_lasts if found.is_success else min(reward, 0)
            reward += (scene.simulator.max_turns - episode.replies) * later
        return Outcome(episode, reward, ending, {**found.details, "value": found.value})

    async def assess(self, turn: Turn, scene: Scene) -> Assessment:
        """The assessor reads only what was said."""
        assessor = scene.model(ASSESSOR)
        seen = assessor.fit(defused_turn(replace(turn, description=None, emotion=None), self.form))
        # On one line each, so that a reply cannot write the other side's words.
        lines = (
            f"{self.speakers[said.speaker]}: {' '.join(said.text.split())}" for said in seen.history[seen.omitted :]
        )
        question = "\n".join([*lines, "", self.question])
        are_probable = scene.options.probabilities and assessor.can("probabilities")
        answers = await poll(assessor, question, self.form, are_probable)
        if are_probable and self._verdict not in answers[0].probabilities:
            scene.flag("sampled_verdicts")
            are_probable, answers = False, await poll(assessor, question, self.form, False)
        found = self.conclude(answers, are_probable, turn, scene)
        if UNREADABLE in found.details[VERDICTS]:
            scene.flag("unreadable_verdict")
        return found

    def wording(self) -> list[object]:
        """All that the user and the assessor are asked. In other words, the conversations are another benchmark."""
        return [self.part, MANNER, dict(self.speakers), self.question, self.form.ask([], is_unaided=True)]

    @property
    def _verdict(self) -> str:
        return next(iter(self.form.fields))

    async def _answer(self, episode: Episode, scene: Scene) -> tuple[str, bool]:
        """The user's words, and whether the user leaves."""
        user = scene.model("simulator")
        turn = user.fit(scene.turn(episode), SENTENCE_TOKENS)
        prompt = as_the_user(turn, [self.part.format(**episode.private), MANNER], scene.persona)
        temperature = scene.simulator.temperature
        answer = await user.fill(prompt, MESSAGE, temperature=temperature, max_tokens=SENTENCE_TOKENS, lenient=True)
        leaves = END_MARKER in answer.completion.text.upper()
        for fault in () if leaves else answer.faults:
            scene.flag(fault)
        return re.split(re.escape(END_MARKER), answer.message, flags=re.IGNORECASE)[0].strip(), leaves


class OnAScale(GoalDriven):
    """Each verdict has a value, and their mean decides."""

    @abstractmethod
    def values(self, protocol: str | None) -> Mapping[str, float]: ...

    @abstractmethod
    def is_reached(self, value: float, protocol: str | None) -> bool: ...

    def conclude(self, answers: Sequence[Answer], are_probable: bool, turn: Turn, scene: Scene) -> Assessment:
        verdicts, values = tally(answers, self._verdict, are_probable), self.values(scene.protocol)
        if not (read := sum(verdicts.get(label, 0) for label in values)):
            return Assessment(None, False, {VERDICTS: verdicts})
        value = _mean_value(verdicts, values)
        if not are_probable:
            return Assessment(value, self.is_reached(value, scene.protocol), {VERDICTS: verdicts})
        # A bar lies on a verdict's own value, so with a sure assessor the expected value would cross it by noise.
        polls = possible_polls({label: verdicts.get(label, 0) / read for label in values})
        passing = sum(chance for votes, chance in polls if self.is_reached(_mean_value(votes, values), scene.protocol))
        return Assessment(value, passing > 0.5, {VERDICTS: verdicts})


def _mean_value(verdicts: Mapping[str, float], values: Mapping[str, float]) -> float:
    counts = {label: verdicts.get(label, 0) for label in values}
    return round(sum(values[label] * count for label, count in counts.items()) / sum(counts.values()), DIGITS)


Kind = TypeVar("Kind", bound=type[GoalDriven])


def goal_driven(name: str, *scorers: str) -> Callable[[Kind], Kind]:
    """Register an environment that follows the protocol."""
    return environment(
        name,
        options=GoalOptions,
        roles=ROLES,
        endings=[SUCCESS, LEFT],
        pays=True,
        scorers=["success", "turns", *scorers],
        presets=PRESETS,
    )
