"""Define a setting once, with type, default and help. Parsing, listing and saving derive from that."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from harness.core.errors import ConfigError, unknown
from harness.core.yaml_text import parse_yaml, too_deep

EXECUTION = "execution"
OMIT_DEFAULT = "omit_default"


class Options(BaseModel):
    """The base of a plugin's options. Declare each field with `option`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class OpenOptions(Options):
    """Options that also take any other key, as an argument for another library."""

    model_config = ConfigDict(extra="allow")


Parsed = TypeVar("Parsed", bound=Options)


def option(
    default: Any,
    help: str,
    *,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    execution: bool = False,
    omit_default: bool = False,
) -> Any:
    """Declare an option. An `execution` option changes how work is done, so it may differ on resuming.

    With `omit_default`, runs record it only when it is changed, so that runs from before it existed still resume.
    """
    marks: dict[str, Any] = {EXECUTION: execution, OMIT_DEFAULT: omit_default}
    return Field(default, description=help, ge=ge, gt=gt, le=le, json_schema_extra=marks)


def fields(kind: type[Options], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every option under its dotted key."""
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Options):
            yield from fields(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def declares(kind: type[Options], prefix: str, key: str) -> bool:
    """Whether `parse` would take this key."""
    return any(f"{_loosely(key)}.".startswith(f"{_loosely(name)}.") for name, _ in fields(kind, prefix))


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested mappings into dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values of each dotted key on which two nested mappings differ."""
    one, other = flatten(one), flatten(other)
    return {key: (one.get(key), other.get(key)) for key in one | other if one.get(key) != other.get(key)}


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested mappings."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        section = nested
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value
    return nested


def parse(kind: type[Parsed], prefix: str, values: Mapping[str, Any]) -> Parsed:
    """Build options from the dotted keys under `prefix`, reading each value by its declared type."""
    declared = dict(fields(kind, prefix))
    spellings = {_loosely(name): name for name in declared}
    given: dict[str, Any] = {}
    for key, value in values.items():
        if not key.startswith(prefix):
            continue
        if name := spellings.get(_loosely(key)):
            given[name.removeprefix(prefix)] = _read(name, value, declared[name])
        elif name := next((name for name in declared if key.startswith(f"{name}.")), None):
            # An entry of a mapping: its key is the user's data, and stays as it is.
            entries = given.get(name.removeprefix(prefix))
            entry = {key.removeprefix(f"{name}."): value}
            given[name.removeprefix(prefix)] = entries | entry if isinstance(entries, dict) else entry
        elif issubclass(kind, OpenOptions):
            given[key.removeprefix(prefix)] = read_untyped(value)
        else:
            raise unknown("option", key, declared)
    try:
        return kind.model_validate(nest(given))
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise ConfigError(f"{reason}.") from error
        path = prefix + ".".join(map(str, problem["loc"]))
        key = next((name for name in declared if f"{path}.".startswith(f"{name}.")), path)
        raise ConfigError(f"Bad value {problem['input']!r} for {key}: {reason}.") from error


def dump(options: Options, *, execution: bool = False) -> dict[str, Any]:
    """The options that shape a result or, with `execution`, the others."""
    values, kept = options.model_dump(mode="json"), {}
    for key, field in fields(type(options)):
        marks = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        value = reduce(getitem, key.split("."), values)
        if bool(marks.get(EXECUTION)) == execution and not (marks.get(OMIT_DEFAULT) and value == field.default):
            kept[key] = value
    return nest(kept)


def read_untyped(value: Any) -> Any:
    """A value that has no declared type: a number, truth value, list or mapping if it reads as one."""
    if not isinstance(value, str):
        return value
    # Another library would take the text "no" for true.
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}
    try:
        return words[value.lower()] if value.lower() in words else json.loads(value)
    except ValueError:
        return value
    except RecursionError as error:
        raise too_deep(f"The value '{value[:20]}...'") from error


def _loosely(key: str) -> str:
    return key.lower().replace("-", "_")


def _read(key: str, value: Any, field: FieldInfo) -> Any:
    """Pydantic reads numbers and truth values from text. This adds nothing, lists and mappings."""
    if not isinstance(value, str):
        return value
    choices = (field.annotation, *get_args(field.annotation))
    if type(None) in choices and value.lower() in ("none", "null", "all"):
        return None
    containers = {get_origin(choice) for choice in choices} & {list, tuple, dict}
    if not containers:
        return value
    try:
        return parse_yaml(value if value.startswith(("[", "{")) else f"[{value}]", "It")
    except ConfigError as error:
        raise ConfigError(
            f"Bad value {value[:200]!r} for {key}: write a list as [a, b], and a mapping as {{a: b}}. {error}"
        ) from error


def assignments(pairs: Sequence[str], flag: str) -> dict[str, str]:
    """Read `key=value` arguments. Values stay text until their declared type is known."""
    for pair in pairs:
        if "=" not in pair:
            raise ConfigError(f"{flag} takes NAME=VALUE, not '{pair}'.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
