"""What the user asked for: flags, `--set` and a configuration file, merged into one set of dotted keys."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from harness.config.options import flatten
from harness.data.tables import read_text
from harness.errors import ConfigError, unknown

ROLE_FLAGS = {"model": "responder", **{role: role for role in ("planner", "reward", "judge", "simulator")}}
TOP_LEVEL = (
    "method",
    "task",
    "profile",
    "split",
    "limit",
    "seed",
    "name",
    "checkpoint",
    "scorers",
    "plugins",
)
SECTIONS = ("method", "task", "decoding", "train", "models", "score")
_SYNONYMS = {
    **{flag: f"models.{role}.name" for flag, role in ROLE_FLAGS.items()},
    "method.name": "method",
    "task.name": "task",
    "scorer": "scorers",
    "plugin": "plugins",
}

Values = dict[str, Any]


def merge_request(config: Path | None, settings: Mapping[str, Any], flags: Mapping[str, Any]) -> Values:
    """Flags win over `--set`, which wins over the file. Flags that were not given are None or empty."""
    given = {key: value for key, value in flags.items() if value is not None and value != ()}
    return _canonical(_read_config(config) if config else {}) | _canonical(settings) | _canonical(given)


def assignments(pairs: Sequence[str], flag: str) -> dict[str, str]:
    """Read `key=value` arguments. Values stay text until their declared type is known."""
    for pair in pairs:
        if "=" not in pair:
            raise ConfigError(f"{flag} takes NAME=VALUE, not '{pair}'.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def require_sections(values: Values, job: str, *allowed: str) -> None:
    """Refuse settings that a command would otherwise ignore."""
    for key in values:
        if key.partition(".")[0] not in allowed:
            raise ConfigError(f"The setting '{key}' does not apply to {job}.")


def as_list(value: Any) -> list[str]:
    return [] if value is None else list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]


def _canonical(values: Mapping[str, Any]) -> Values:
    canonical = {}
    for given, value in flatten(values).items():
        key = given.removeprefix("set.").strip().lower().replace("-", "_")
        key = _SYNONYMS.get(key, key)
        section, dot, rest = key.partition(".")
        if section in ("roles", "models") and rest and "." not in rest:
            key = f"models.{rest}.name"
        elif dot and section not in SECTIONS:
            raise unknown("option", given, (f"{known}.{rest}" for known in SECTIONS))
        elif not dot and key not in TOP_LEVEL:
            raise unknown("option", given, [*TOP_LEVEL, *ROLE_FLAGS, *(f"{known}.*" for known in SECTIONS)])
        canonical[key] = value
    return canonical


def _read_config(path: Path) -> Mapping[str, Any]:
    try:
        values = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict | None):
        raise ConfigError(f"{path} must hold `key: value` settings.")
    return values or {}
