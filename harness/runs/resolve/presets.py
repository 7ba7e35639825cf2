"""Defaults and roles that depend on other settings."""

from dataclasses import replace
from typing import Any, TypeVar

from harness.core.plugins import Presets
from harness.runs.method import MethodSpec
from harness.runs.resolve.models import is_named
from harness.runs.resolve.request import Values
from harness.runs.trainer import TrainerSpec

WithRoles = TypeVar("WithRoles", MethodSpec, TrainerSpec)


def apply_presets(values: Values, *sources: Presets) -> dict[str, Any]:
    applied: dict[str, Any] = {}
    for presets in sources:
        for conditions, defaults in presets.items():
            if _hold(conditions, applied | values):
                applied |= defaults
    return applied


def with_roles_in_use(plugin: WithRoles, values: Values) -> WithRoles:
    roles = {
        name: role
        for name, role in plugin.roles.items()
        if (is_named(name, values) or not role.optional) and not (role.unless and _hold(role.unless, values))
    }
    return replace(plugin, roles=roles)


def _hold(conditions: str, values: Values) -> bool:
    pairs = [condition.split("=") for condition in conditions.split()]
    return all(str(values.get(key)).lower() == expected.lower() for key, expected in pairs)
