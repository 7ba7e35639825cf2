"""Find the plugins that a request names, and what follows from its environment for its settings and roles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.errors import ConfigError, DataError
from harness.core.options import declares, flatten
from harness.core.plugins import Role
from harness.core.records import ASSESSOR
from harness.core.registry import Registry, load_plugin_file
from harness.data.task import TASKS, TaskSpec
from harness.engine.backend import BACKENDS, Backend
from harness.environments.environment import ENVIRONMENTS, STANDARD, EnvironmentSpec
from harness.judges.reward import REWARDS
from harness.metrics.adherence import ADHERENCE
from harness.metrics.evaluate import evaluate_scorers
from harness.metrics.scorer import SCORERS, ScorerSpec
from harness.runs.method import METHODS, MethodSpec
from harness.runs.resolve.profiles import apply_presets, with_roles_in_use
from harness.runs.resolve.request import Request
from harness.runs.results.schema import EnvironmentSection
from harness.runs.trainer import TRAINERS, TrainerSpec

REGISTRIES: tuple[Registry[Any], ...] = (METHODS, TASKS, ENVIRONMENTS, TRAINERS, SCORERS, REWARDS, BACKENDS)
BY_KIND = {registry.kind.replace(" ", ""): registry for registry in REGISTRIES}
DEFAULT_SCORERS = (
    *("accuracy", "macro_f1", "bias", "bleu1", "bleu2", "bleu3", "bleu4", "bleu2/sentence"),
    *("rouge_l", "rouge_l/sentence", "cider", "distinct1", "distinct2", "length"),
)
CONVERSATION_SCORERS = ("avg_len", "rounds", "hit_cap", "reached_target")
GOAL_SCORERS = ("success", "turns", "sale_to_list")
"""Where a run has them, they come first."""
SIMULATOR = Role("Plays the user.", needs=("generate|replay",))


def load_plugins(request: Request) -> list[dict[str, str]]:
    """Load the files of `--plugin`, and return the records of those that worked."""
    files = [load_plugin_file(Path(path), *REGISTRIES) for path in request.plugins]
    asked: dict[str, list[str | None]] = {
        METHODS.kind: [request.method],
        TASKS.kind: [request.task],
        ENVIRONMENTS.kind: [str(request.options.get("task.environment", ""))],
        SCORERS.kind: list(request.scorers),
    }
    if any(file.refused for file in files):
        own: list[MethodSpec | EnvironmentSpec] = [*METHODS.all().values(), *ENVIRONMENTS.all().values()]
        asked[SCORERS.kind] += (name for plugin in own if plugin.origin for name in plugin.scorers)
        asked[ENVIRONMENTS.kind] += (task.environment for task in TASKS.all().values() if task.origin)
    asked[BACKENDS.kind] = asked[REWARDS.kind] = [str(model).partition(":")[0] for model in request.models.values()]
    for file in files:
        for kind, name in file.refused:
            if name in (each.lower() for each in asked.get(kind, ()) if each):  # its result would pass for the plugin's
                raise ConfigError(
                    f"The {kind} '{name}' could mean the one in {file.title} or another. Rename that one."
                )
    return [file.record for file in files if file.record]


def find_method(request: Request) -> MethodSpec:
    return METHODS.get(_required(request.method, "method"))


def find_task(request: Request) -> TaskSpec:
    """A task by name, or the one that reads a user's file, under that file's name."""
    name, tasks = _required(request.task, "task"), TASKS.all()
    path = Path(name).expanduser()
    if name.lower() in tasks or not (path.suffix or path.exists() or len(path.parts) > 1):
        if (task := TASKS.get(name)).suffixes:
            raise ConfigError(f"Give the file's path, as in --task chats{task.suffixes[0]}.")
        return task
    if not path.is_file():
        hint = "For a folder of corpora, use --data-dir." if path.is_dir() else f"The tasks are: {', '.join(tasks)}."
        raise DataError(f"There is no file at {path}. {hint}")
    readers = {suffix: task for task in tasks.values() for suffix in task.suffixes}
    if path.suffix.lower() not in readers:
        raise DataError(f"Cannot read {path}. Save it as one of: {', '.join(readers)}.")
    return replace(readers[path.suffix.lower()], name=path.name, path=path)


def choose_scorers(
    *more: str,
    judged: bool = False,
    simulated: bool = False,
    has_corpus: bool = False,
    environment: EnvironmentSpec | EnvironmentSection | None = None,
) -> list[ScorerSpec]:
    """The default ones, and then those named. `environment` is None for the standard ones."""
    pays = environment is not None and environment.pays
    usual: tuple[str, ...] = CONVERSATION_SCORERS if simulated else DEFAULT_SCORERS
    if simulated and environment:  # whether long talks or mentions of the goal are good depends on the environment
        usual = ("episode_reward", "ending", "avg_len") if pays else ("ending", "avg_len")
        usual = (*(name for name in GOAL_SCORERS if name in more), *usual)
    if has_corpus and not (simulated and environment):
        at = usual.index("bias") + 1 if "bias" in usual else len(usual)
        usual = (*usual[:at], ADHERENCE, *usual[at:])
    of_judge = ("satisfaction", "return") if simulated and not pays else ("satisfaction",)
    names = [*usual, *(of_judge if judged else ()), *more]
    specs = (spec for name in names for spec in evaluate_scorers(name) or [SCORERS.get(name)])
    return list({spec.name: spec for spec in specs}.values())


def named_for_judge(scorers: Sequence[ScorerSpec], backends: Mapping[str, Backend]) -> list[ScorerSpec]:
    """The score of a judge with a scale of its own is not satisfaction, so it is reported as `reward`."""
    has_own_scale = "judge" in backends and "reward" in backends["judge"].capabilities
    return [replace(each, name="reward") if has_own_scale and each.name == "satisfaction" else each for each in scorers]


def roles_of(*plugins: MethodSpec | TrainerSpec | ScorerSpec | EnvironmentSpec | None) -> dict[str, Role]:
    """A role that several plugins declare must meet the needs of all."""
    roles: dict[str, Role] = {}
    for plugin in filter(None, plugins):
        for name, role in plugin.roles.items():
            roles[name] = replace(role, needs=tuple(dict.fromkeys([*roles.get(name, role).needs, *role.needs])))
    return roles


def _required(name: str | None, kind: str) -> str:
    if not name:
        raise ConfigError(f"Name a {kind} with --{kind}. `harness list` shows them all.")
    return name


def find_environment(request: Request, task: TaskSpec) -> EnvironmentSpec | None:
    """The user's choice, else the task's. None leaves it to `--simulator`."""
    name = request.over(apply_presets(request, task.presets)).read(task.options, "task").environment or task.environment
    return with_roles_in_use(ENVIRONMENTS.get(name), request) if name else None


def implied_by(named: EnvironmentSpec | None) -> dict[str, Any]:
    return {"task.environment": named.name, "task.simulate": True} if named else {}


def paid_by_the_assessor(request: Request, named: EnvironmentSpec | None) -> Request:
    """`--reward assessor` asks for what the environment pays, which is also the default there."""
    if str(request.models.get("reward")).lower() != ASSESSOR or ASSESSOR in REWARDS.all():
        return request
    if not (named and named.pays and ASSESSOR in named.roles):
        raise ConfigError(
            "--reward assessor needs goal-driven conversations, so add --set task.protocol=ppdpp. "
            "To evaluate on the corpus's turns afterwards, also add --set task.simulate=false."
        )
    if key := next((key for key in request.options if key.startswith("models.reward.")), None):
        raise ConfigError(f"{key} has no effect under --reward assessor. The assessor's options are models.assessor.*")
    return replace(request, models={role: model for role, model in request.models.items() if role != "reward"})


def without_unknown_training(
    presets: Mapping[str, Any], named: EnvironmentSpec | None, trainer: TrainerSpec | None
) -> dict[str, Any]:
    """An environment's `train.*` defaults are for whichever trainers have those options."""
    offered = {key for each in (named.presets.values() if named else ()) for key in each if key.startswith("train.")}
    lacking = {key for key in offered if not (trainer and declares(trainer.options, "train.", key))}
    return {key: value for key, value in presets.items() if key not in lacking}


def roles_of_the_user(named: EnvironmentSpec | None) -> Mapping[str, Role]:
    return named.roles if named else {"simulator": SIMULATOR}


def require_own_roles(named: EnvironmentSpec, of_the_agent: Iterable[str]) -> None:
    """Under one name, a single model would both belong to the user and be trained, or judge the result."""
    if shared := named.roles.keys() & {"responder", "reward", "judge", *of_the_agent} - {"simulator"}:
        role = min(shared)
        raise ConfigError(
            f"The environment '{named.name}' declares the role '{role}', which is taken by the method or the harness. "
            f"Rename it in @environment, such as to '{named.name}_{role}'."
        )


def plays_episodes(trainer: TrainerSpec | None) -> bool:
    """A trainer says so by declaring a simulator, which stands for whatever roles the environment has."""
    return trainer is not None and "simulator" in trainer.roles


def training_in(trainer: TrainerSpec, named: EnvironmentSpec, request: Request) -> TrainerSpec:
    """The trainer with the environment's roles. One that pays needs no reward model, unless the user names one."""
    replaced = ("simulator", "reward") if named.pays and not request.names("reward") else ("simulator",)
    own = {name: role for name, role in trainer.roles.items() if name not in replaced}
    return replace(trainer, roles={**own, **named.roles})


def as_in_evaluation(trainer: TrainerSpec, named: EnvironmentSpec, request: Request, task: TaskSpec) -> dict[str, Any]:
    """Defaults for `train.simulator`, so that one cap serves both. The standard environments keep the two apart."""
    evaluated = flatten(request.read(task.options, "task").simulator.model_dump(), "train.simulator.")
    shared = {key: value for key, value in evaluated.items() if declares(trainer.options, "train.", key)}
    return {} if named.name in STANDARD else shared
