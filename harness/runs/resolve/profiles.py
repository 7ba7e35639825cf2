"""The three profiles, and the plugins' presets: defaults and roles that depend on a profile or on other settings."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.core.plugins import Presets
from harness.environments.environment import EnvironmentSpec
from harness.runs.method import MethodSpec
from harness.runs.resolve.request import Request
from harness.runs.trainer import TrainerSpec

QUICK_CAVEAT = "A quick run is too short to judge the method by."
WithRoles = TypeVar("WithRoles", MethodSpec, TrainerSpec, EnvironmentSpec)


@dataclass(frozen=True)
class Profile:
    help: str
    models: Mapping[str, str]
    subset: Mapping[str, Any] = field(default_factory=dict)
    """The turns to evaluate when the user sets no limit."""
    conversations: int | None = None
    """How many conversations to simulate when the user sets no limit."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for every method."""


_FREE = {"reward": "local", "judge": "local", "simulator": "replay"}

PROFILES = {
    "quick": Profile(
        "Minutes on a laptop: a small model and 150 turns. Chosen when no model is named.",
        {"responder": "HuggingFaceTB/SmolLM2-135M-Instruct", **_FREE},
        # Five turns from each of 30 dialogues: fewer dialogues would not support an interval.
        {"limit": 150, "task.turns_per_dialogue": 5},
        conversations=15,  # 150 replies, at ten rounds each
    ),
    "standard": Profile("Your model, every turn, and LoRA training. Chosen by --model.", _FREE),
    "tosca-paper": Profile(
        "The ToSCA paper's models and settings, training all weights. Name --reward and --simulator.",
        {
            "responder": "meta-llama/Llama-3.1-8B-Instruct",
            "planner": "meta-llama/Llama-3.2-1B-Instruct",
            "judge": "local",
        },
        settings={"decoding.format": "free"},
    ),
}


def apply_presets(request: Request, *sources: Presets) -> dict[str, Any]:
    applied: dict[str, Any] = {}
    for presets in sources:
        for conditions, defaults in presets.items():
            if _hold(conditions, request.over(applied)):
                applied |= defaults
    return applied


def with_roles_in_use(plugin: WithRoles, request: Request) -> WithRoles:
    roles = {
        name: role
        for name, role in plugin.roles.items()
        if (request.names(name) or not role.optional) and not (role.unless and _hold(role.unless, request))
    }
    return replace(plugin, roles=roles)


def _hold(conditions: str, request: Request) -> bool:
    values = request.dotted()
    pairs = [condition.split("=") for condition in conditions.split()]
    return all(_is(values.get(key), expected.lower()) for key, expected in pairs)


def _is(value: object, expected: str) -> bool:
    """Presets come before options are parsed, so a switch may still be spelled `no` or `on`."""
    if expected in ("true", "false"):
        with suppress(ValidationError):
            value = TypeAdapter(bool).validate_python(value)
    return str(value).lower() == expected
