"""Decide which model plays each role, and create its back end."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.backends.hub import StoredOptions, UnknownModel
from harness.core.errors import ConfigError, naming_role, unknown
from harness.core.language import language_name
from harness.core.options import OpenOptions, declares, parse
from harness.core.plugins import Role
from harness.core.settings import Decoding, ScoreOptions
from harness.engine.asking import RESPONDER
from harness.engine.backend import BACKENDS, CAPABILITIES, Backend, BackendSpec
from harness.judges.reward import REWARDS, RewardSpec
from harness.metrics.scorer import ScorerSpec
from harness.runs.resolve.profiles import PROFILES
from harness.runs.resolve.request import ROLE_FLAGS, Request, role_flag

WHOLE_NAMES = ("local", "replay")  # our other back ends are followed by a model's name
NO_ADAPTER = "An adapter needs a responder on transformers or vLLM. Name its base model with --model."


def create_backends(roles: Mapping[str, Role], request: Request, profile: str = "standard") -> dict[str, Backend]:
    """A back end per role, checked against what the role needs. Nothing is loaded or contacted."""
    backends = {}
    for role, declared in roles.items():
        backends[role] = backend = _backend_of(role, roles, request, profile)
        for need in declared.needs:
            alternatives = need.split("|")
            if not backend.capabilities.intersection(alternatives):
                wanted = " or ".join(CAPABILITIES.get(each, each) for each in alternatives)
                raise ConfigError(
                    f"{backend.label} cannot be the {role}, which must {wanted}. Name another with {role_flag(role)}."
                )
    return backends


def named_judge(role: Role, request: Request) -> dict[str, Backend]:
    """For a command that has a judge only if the user names one."""
    return create_backends({"judge": role}, request) if request.names("judge") else {}


def check_backends(backends: Mapping[str, Backend]) -> None:
    """Models with weights come last: checking them imports torch, and a missing key should not wait."""
    for role in sorted(backends, key=lambda role: "weights" in backends[role].capabilities):
        with naming_role(role):
            try:
                backends[role].check()
            except UnknownModel as error:
                if role not in ("reward", "judge") or "/" in backends[role].name:
                    raise
                as_reward = unknown("reward", backends[role].name, REWARDS.all(), "For your own, add --plugin FILE.py.")
                raise ConfigError(f"{as_reward}\n{error}") from error


def check_scorers(scorers: Iterable[ScorerSpec], backends: Mapping[str, Backend], options: ScoreOptions) -> None:
    for check in filter(None, (scorer.check for scorer in scorers)):
        check(backends, options)


def unused_roles(roles: Mapping[str, Role], request: Request, declared: Iterable[str] = ()) -> list[str]:
    """Standard or `declared` roles that the user named though this run has no use for them. Others are errors."""
    known = {*roles, *declared, *ROLE_FLAGS.values()}
    named = dict.fromkeys(key.split(".")[1] for key in request.dotted() if key.startswith("models."))
    for role in named.keys() - known:
        raise unknown("model role", role, known)
    return [role for role in named if role not in roles and not request.switches_off(role)]


def require_language(backends: Mapping[str, Backend], language: str | None) -> None:
    for role, backend in backends.items():
        if language and not backend.speaks(language):
            raise ConfigError(f"{backend.label} does not read {language_name(language)}. Name another {role}.")


def require_probabilities(backend: Backend | None, setting: str) -> None:
    """Only a model that writes its answers is asked for them."""
    if backend and "generate" in backend.capabilities and "probabilities" not in backend.capabilities:
        raise ConfigError(f"{backend.label} gives no probabilities. Name another model, or change {setting}.")


def _backend_of(role: str, roles: Mapping[str, Role], request: Request, profile: str) -> Backend:
    settings = _settings_of(role, roles, request, profile)
    model = settings.pop("name")
    usual = "encoder" if {"embed", "encoder", "match"} & set(roles[role].needs) else "transformers"
    return model if isinstance(model, Backend) else _create(role, str(model), settings, usual)


def _meets(role: str, roles: Mapping[str, Role], request: Request, profile: str, other: Role) -> bool:
    """Whether a role's model could play another."""
    able = _backend_of(role, roles, request, profile).capabilities
    return all(able.intersection(need.split("|")) for need in other.needs)


def _settings_of(role: str, roles: Mapping[str, Role], request: Request, profile: str) -> dict[str, Any]:
    prefix = f"models.{role}."
    given = {key.removeprefix(prefix): value for key, value in request.dotted().items() if key.startswith(prefix)}
    name = given.get("name") or PROFILES[profile].models.get(role)
    default = roles[role].default
    if default and "|" in default:
        *preferred, last = default.split("|")
        able = (each for each in preferred if each in roles and _meets(each, roles, request, profile, roles[role]))
        default = next(able, last)
    if not name and default and default in roles and default != role:
        return _settings_of(default, roles, request, profile) | given
    if not (name or default) or request.switches_off(role):
        raise ConfigError(f"The {profile} profile has no default {role}. Name one with {role_flag(role)}.")
    return given | {"name": name or default}


def _create(role: str, spelling: str, settings: Mapping[str, Any], usual: str) -> Backend:
    spec, name = _find(spelling, usual)
    if not name and issubclass(spec.options, StoredOptions):
        raise ConfigError(f"Name the model too, as in {spec.name}:NAME or {spec.name}:FOLDER.")
    prefix = f"models.{role}."
    is_open = issubclass(spec.options, OpenOptions)
    undeclared = {key for key in settings if not (is_open or declares(spec.options, "", key))}
    if role == RESPONDER and "adapter" in undeclared:  # which is also what --checkpoint ADAPTER sets
        raise ConfigError(NO_ADAPTER)
    for key in undeclared & Decoding.model_fields.keys():
        hint = f"Did you mean 'decoding.{key}'?"
        if role != RESPONDER:
            hint = f"It cannot be set for the {role} alone: decoding.{key} would change the responder's replies."
        raise ConfigError(f"Unknown option '{prefix}{key}'. {hint}")
    options = parse(spec.options, prefix, {prefix + key: value for key, value in settings.items()})
    with naming_role(role):
        return spec.create(name, options)


def _find(spelling: str, usual: str) -> tuple[BackendSpec | RewardSpec, str]:
    """The plugin behind a spelling, and the model's name. `usual` is the back end of a bare hub name or folder."""
    kind, colon, name = spelling.partition(":")
    is_folder = Path(spelling).expanduser().is_dir()
    if colon and not is_folder:
        return BACKENDS.get(kind), name
    backend, reward = BACKENDS.all().get(spelling.lower()), REWARDS.all().get(spelling.lower())
    if backend and reward:
        raise ConfigError(f"'{spelling}' is the name of both a back end and a reward. Rename the reward.")
    if backend and is_folder and not backend.origin and backend.name not in WHOLE_NAMES:
        backend = None  # alone, its name would name no model
    return (named, "") if (named := backend or reward) else (BACKENDS.get(usual), spelling)
