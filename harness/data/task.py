"""The task plugin: a function that loads a corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from harness.core.errors import ConfigError
from harness.core.plugins import Plugin, Presets, require_name
from harness.core.registry import Registry
from harness.core.settings import TaskOptions
from harness.data.corpus import Corpus
from harness.data.source import Source

TaskFunction = TypeVar("TaskFunction", bound=Callable[[Source], Corpus])


@dataclass(frozen=True)
class TaskSpec(Plugin):
    options: type[TaskOptions]
    load: Callable[[Source], Corpus]
    suffixes: tuple[str, ...] = ()
    presets: Presets = field(default_factory=dict)
    environment: str | None = None
    path: Path | None = None
    """The user's file, if `--task` names one."""


TASKS: Registry[TaskSpec] = Registry("task", "harness.tasks")


def task(
    name: str,
    *,
    options: type[TaskOptions] = TaskOptions,
    suffixes: Sequence[str] = (),
    presets: Presets | None = None,
    environment: str | None = None,
) -> Callable[[TaskFunction], TaskFunction]:
    """Register a function that loads a corpus. With `suffixes`, it loads any such file that `--task` names.

    With an `environment`, its dialogues are by default the cases of simulated conversations in that one.
    """
    require_name(name, "task")
    if not issubclass(options, TaskOptions):
        raise ConfigError(f"The options of the task '{name}' must extend TaskOptions.")

    def register(load: TaskFunction) -> TaskFunction:
        TASKS.add(TaskSpec(name, options, load, tuple(suffixes), presets or {}, environment), load)
        return load

    return register
