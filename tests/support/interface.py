"""The public interface, as one line for each thing that a program may rely on. Run it to print them."""

import ast
import dataclasses
import inspect
import typing
from importlib import import_module

import typer.main
from pydantic import BaseModel

from harness.cli.commands import app
from harness.core.options import fields
from harness.core.records import Sample
from harness.core.settings import Decoding, TaskOptions
from harness.data.task import TASKS
from harness.engine.backend import BACKENDS
from harness.leaderboard.paper import PaperTable
from harness.leaderboard.schema import Board
from harness.metrics.scorer import SCORERS
from harness.runs.analysis.schema import Analyses
from harness.runs.method import METHODS
from harness.runs.resolve.checkpoint import Manifest
from harness.runs.resolve.profiles import PROFILES
from harness.runs.results.schema import Floors, Result, RunConfig
from harness.runs.results.summary import LeaveOneOut
from harness.runs.trainer import TRAINERS
from harness.studies.comparing.comparison import CompareOptions
from harness.studies.comparing.schema import Comparison, JudgedPair
from harness.studies.rating.schema import Key, Ratings

MODULES = ("harness", "harness.nn", "harness.rl", "harness.testing")
# Plugins are handed these, and never make them.
MADE_BY_THE_HARNESS = ("Context", "Model", "Network", "Scoring", "Setup", "Simulator", "Training")
RECORDS = (RunConfig, Result, Sample, Floors, LeaveOneOut, Analyses, Manifest, Comparison, JudgedPair, Key, Ratings)
PRINTED = (Board, PaperTable)


def signature(function):
    def spelled(parameter):
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, str | int | float | tuple | None):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = [spelled(each) for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def declared(kind):
    if issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items() if not field.exclude}
    return typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) or typing.is_typeddict(kind) else {}


def members(kind):
    """Methods, properties, fields, and the attributes that `__init__` sets."""
    for ancestor in (each for each in kind.__mro__ if each.__module__.startswith("harness")):
        nodes = (node for node in ast.walk(ast.parse(inspect.getsource(ancestor))) if isinstance(node, ast.Attribute))
        assigned = [
            node.attr for node in nodes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
        ]
        for name in {*vars(ancestor), *inspect.get_annotations(ancestor), *assigned}:
            if not name.startswith(("_", "model_")):
                member = getattr(kind, name, None)
                yield name + (signature(member) if inspect.isfunction(member) or inspect.ismethod(member) else "")


def python_names():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, place = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value):
                yield place + (signature(value) if inspect.isfunction(value) else "")
                continue
            has_constructor = name not in MADE_BY_THE_HARNESS and not issubclass(value, BaseModel | Exception | dict)
            yield place + (signature(value) if has_constructor else "")
            yield from (f"{place}.{member}" for member in members(value))


def flags(command, words="harness"):
    for parameter in command.params:
        yield from (f"{words} {name}" for name in (*parameter.opts, *parameter.secondary_opts))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(subcommand, f"{words} {name}")


def settings():
    shared = dict(fields(TaskOptions, "task."))
    yield from (
        f"setting {key}"
        for key, _ in (*shared.items(), *fields(Decoding, "decoding."), *fields(CompareOptions, "score."))
    )
    yield from (f"profile {name}" for name in PROFILES)
    prefixes = {METHODS: "method.", TASKS: "task.", TRAINERS: "train.", SCORERS: "score.", BACKENDS: "models.ROLE."}
    for registry, prefix in prefixes.items():
        for name, spec in registry.all().items():
            if registry._entries[name][1].startswith("harness."):
                yield (plugin := f"{registry.kind} {name}")
                yield from (f"{plugin} {key}" for key, _ in fields(spec.options, prefix) if key not in shared)
                yield from (f"{plugin} role {role}" for role in getattr(spec, "roles", ()))


def file_fields():
    waiting, seen = [*RECORDS, *PRINTED], set()
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if inspect.isclass(kind) and kind not in seen:
            seen.add(kind)
            yield from (f"json {kind.__name__}.{name}" for name in declared(kind))
            waiting += declared(kind).values()


def interface():
    """A family of names shares a line."""
    families = {}
    for name in sorted({*flags(typer.main.get_command(app)), *settings()}):
        family, _, member = name.rpartition(" ")
        families.setdefault(family, []).append(member)
    for name in sorted(file_fields()):
        family, _, member = name.rpartition(".")
        families.setdefault(family, []).append(member)
    return [*sorted(set(python_names())), *(f"{family}: {' '.join(each)}" for family, each in families.items())]


if __name__ == "__main__":
    print(*interface(), sep="\n")
