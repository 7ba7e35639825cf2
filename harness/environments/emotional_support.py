"""Emotional support, which succeeds once the seeker's trouble is eased."""

from collections.abc import Mapping
from types import MappingProxyType

from harness.core.forms.fields import OneOf
from harness.core.forms.form import Form
from harness.core.records import BRIEFLY, Dialogue, Utterance
from harness.environments._goal_driven import OnAScale, goal_driven
from harness.environments.environment import Episode, Scene

GOAL = f"Ease the user's distress, and help them to work through their problem. {BRIEFLY}"
VALUES = {"worse": -1.0, "same": -0.5, "better": 0.5, "solved": 1.0}
BETTER_IN_DPDP = 0.1


@goal_driven("emotional-support")
class EmotionalSupport(OnAScale):
    """A seeker who opens with their situation. Only they know their emotion and the kind of their problem."""

    speakers = MappingProxyType({"agent": "Supporter", "user": "Seeker"})
    part = "You are a person in distress, and are chatting with a supporter in the hope of help.{trouble}"
    question = "How does the seeker's trouble stand now, compared with the start of this chat?"
    form = Form(trouble=OneOf(list(VALUES), ordered=True))

    def opening(self, case: Dialogue, scene: Scene) -> Episode | None:
        if not (case.description or case.next_user_turn(0)):
            return None
        history = (Utterance("user", case.description),) if case.description else scene.opening().history
        known = {"Your emotion": case.emotion, "Your problem": case.private.get("problem")}
        trouble = "".join(f"\n{name}: {value}" for name, value in known.items() if value)
        unlabelled = tuple(Utterance(said.speaker, said.text) for said in history)
        return Episode(history=unlabelled, goal=GOAL, private={"trouble": trouble})

    def values(self, protocol: str | None) -> Mapping[str, float]:
        return VALUES | {"better": BETTER_IN_DPDP} if protocol == "dpdp" else VALUES

    def is_reached(self, value: float, protocol: str | None) -> bool:
        """Every rule sets its bar at the value of "better". Only DialogXpert's lets that pass."""
        bar = self.values(protocol)["better"]
        return value >= bar if protocol == "dialogxpert" else value > bar
