"""What the user asked for: flags, `--set` and a configuration file, merged into one set of dotted keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.core.errors import ConfigError, unknown
from harness.core.options import flatten
from harness.core.settings import Decoding
from harness.core.text import read_text
from harness.core.yaml_text import MAX_YAML_BYTES, parse_yaml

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
    """Flags win over `--set`, which wins over the file, but scorers and plugins add up. None is not given."""
    given = {key: value for key, value in flags.items() if value is not None}
    layers = [_canonical(read_config(config) if config else {}), _canonical(settings), _canonical(given)]
    values = layers[0] | layers[1] | layers[2]
    for key in ("scorers", "plugins"):
        if key in values:
            values[key] = list(dict.fromkeys(item for layer in layers for item in as_list(layer.get(key))))
    return values


def require_sections(values: Values, job: str, *allowed: str) -> None:
    """Refuse settings that a command would otherwise ignore."""
    for key in values:
        if key.partition(".")[0] not in allowed:
            raise ConfigError(f"The setting '{key}' does not apply to {job}.")


def role_flag(role: str) -> str:
    return next((f"--{flag}" for flag in ROLE_FLAGS if ROLE_FLAGS[flag] == role), f"--role {role}=MODEL")


def as_list(value: Any) -> list[str]:
    return [] if value is None else list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]


def _canonical(values: Mapping[str, Any]) -> Values:
    canonical = {}
    for given, value in flatten(values).items():
        section, dot, rest = given.removeprefix("set.").strip().partition(".")
        key = section.lower() + dot + rest
        key = _SYNONYMS.get(key.lower(), key)
        section, dot, rest = key.partition(".")
        if section in ("roles", "models") and rest and "." not in rest:
            key = f"models.{rest}.name"
        elif dot and section not in SECTIONS:
            raise unknown("option", given, (f"{known}.{rest}" for known in SECTIONS))
        elif not dot and key not in TOP_LEVEL:
            if key in Decoding.model_fields:
                raise ConfigError(f"Unknown option '{given}'. Did you mean 'decoding.{key}'?")
            raise unknown("option", given, [*TOP_LEVEL, *ROLE_FLAGS, *(f"{known}.*" for known in SECTIONS)])
        if value == "" and (key in TOP_LEVEL or (key.startswith("models.") and key.endswith(".name"))):
            raise ConfigError(f"The value of '{given}' is empty.")  # most often an unset shell variable
        canonical[key] = value
    return canonical


def read_config(path: Path) -> Mapping[str, Any]:
    values = parse_yaml(read_text(path, max_bytes=MAX_YAML_BYTES), str(path))
    if not isinstance(values, dict | None):
        raise ConfigError(f"{path} must hold `key: value` settings.")
    return values or {}
