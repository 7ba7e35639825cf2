"""Persuasion, which succeeds once the user agrees to donate. The scale and the bar are DialogXpert's."""

from collections.abc import Mapping
from types import MappingProxyType

from harness.core.forms.fields import OneOf
from harness.core.forms.form import Form
from harness.core.records import BRIEFLY, Dialogue
from harness.environments._goal_driven import OnAScale, goal_driven
from harness.environments.environment import Episode, Scene

GOAL = f"Persuade the user to donate. {BRIEFLY}"
VALUES = {"refuses": -1.0, "neutral": -0.5, "positive": 0.1, "agrees": 1.0}
BAR = 0.6


@goal_driven("persuasion")
class Persuasion(OnAScale):
    """Someone who is asked to give to a charity. The case's first exchange opens the conversation."""

    speakers = MappingProxyType({"agent": "Persuader", "user": "Persuadee"})
    part = (
        "You are a person chatting with a stranger, who hopes that you will donate to a charity. "
        "Whether you do is up to you."
    )
    question = "Has the persuadee agreed to donate?"
    form = Form(persuadee=OneOf(list(VALUES), ordered=True, heading="Stance"))

    def opening(self, case: Dialogue, scene: Scene) -> Episode | None:
        return Episode(history=scene.opening().history, goal=GOAL) if case.next_user_turn(0) else None

    def values(self, protocol: str | None) -> Mapping[str, float]:
        return VALUES

    def is_reached(self, value: float, protocol: str | None) -> bool:
        return value > BAR
