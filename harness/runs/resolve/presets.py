"""Defaults and roles that depend on other settings."""

from dataclasses import replace
from typing import Any, TypeVar

from harness.core.plugins import Presets
from harness.environments.environment import EnvironmentSpec
from harness.runs.method import MethodSpec
from harness.runs.resolve.request import Request
from harness.runs.trainer import TrainerSpec

WithRoles = TypeVar("WithRoles", MethodSpec, TrainerSpec, EnvironmentSpec)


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
    return all(str(values.get(key)).lower() == expected.lower() for key, expected in pairs)
