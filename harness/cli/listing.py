"""`harness list`: the plugins and their options."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import TypeAdapter

from harness.cli import flags
from harness.cli.reports import show_json
from harness.core import console
from harness.core.console import plain
from harness.core.errors import unknown
from harness.core.options import Options, fields
from harness.core.plugins import Plugin
from harness.core.settings import Decoding, ScoreOptions, TaskOptions
from harness.runs.resolve.lookup import BY_KIND, load_plugins
from harness.runs.resolve.profiles import PROFILES
from harness.runs.resolve.request import Request
from harness.studies.comparing.comparison import CompareOptions

Entry = dict[str, Any]

PREFIXES = {
    "method": "method.",
    "task": "task.",
    "environment": "environment.",
    "trainer": "train.",
    "scorer": "score.",
}
NO_REWARDS = (
    "No reward plugin is loaded; `harness new reward NAME` writes one. "
    "The back ends local and classifier, and any chat model, also serve as --reward or --judge."
)


@flags.requesting("plugin")
def list_plugins(
    request: Request,
    name: Annotated[str | None, typer.Argument(help="Show only this kind or plugin.")] = None,
    brief: Annotated[bool, flags.switch("--brief", "One line per plugin, without its options.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Show the methods, tasks, environments, trainers, scorers, rewards and back ends, and their options."""
    load_plugins(request)
    catalogue = _catalogue()
    if name:
        wanted = name.lower()
        known = [*catalogue, *(entry["name"] for entries in catalogue.values() for entry in entries)]
        catalogue = {
            kind: matching
            for kind, entries in catalogue.items()
            if (matching := [entry for entry in entries if wanted in (kind, kind[:-1], entry["name"].lower())])
            or wanted in (kind, kind[:-1])
        }
        if not catalogue:
            raise unknown("plugin or kind", name, known)
    if as_json:
        show_json(catalogue)
        return
    for kind, entries in catalogue.items():
        if not entries:  # every other kind has built-in plugins
            console.show(NO_REWARDS, "")
        elif not brief:
            for entry in entries:
                _show_entry(kind, entry, own_only=kind == "tasks" and len(entries) > 1)
        else:
            table = console.table(kind, "", numeric=False)
            for entry in entries:
                table.add_row(plain(entry["name"], "cyan"), plain(entry["help"]))
            console.show(table, "", wrap=True)
    if not name:
        console.show("`harness list NAME` shows one plugin or kind." + ("" if brief else " --brief gives each a line."))


def _catalogue() -> dict[str, list[Entry]]:
    kinds = {
        f"{kind}s": [_entry(spec, PREFIXES.get(kind, "models.ROLE.")) for spec in registry.all().values()]
        for kind, registry in BY_KIND.items()
    }
    common = [
        Plugin("task", TaskOptions, help="The options that every task has."),
        Plugin("decoding", Decoding, help="How replies are sampled."),
        Plugin("score", ScoreOptions, help="How they are scored."),
        Plugin("compare", CompareOptions, help="How `harness compare` scores and judges."),
    ]
    return {
        **kinds,
        "profiles": [_entry(Plugin(name, Options, help=profile.help), "") for name, profile in PROFILES.items()],
        "settings": [_entry(spec, "score." if spec.name == "compare" else f"{spec.name}.") for spec in common],
    }


def _entry(spec: Plugin, prefix: str) -> Entry:
    options = [
        {
            "key": key,
            "default": TypeAdapter(Any).dump_python(field.get_default(call_default_factory=True), mode="json"),
            "choices": list(get_args(field.annotation)) if get_origin(field.annotation) is Literal else [],
            "help": field.description or "",
        }
        for key, field in fields(spec.options, prefix)
    ]
    roles = {
        name: role.help + (f" By default: {role.default}." if role.default else "")
        for name, role in getattr(spec, "roles", {}).items()
    }
    return {
        "name": spec.name,
        "help": spec.help,
        "options": options,
        "roles": roles,
        "presets": getattr(spec, "presets", {}),
    }


def _show_entry(kind: str, entry: Entry, own_only: bool) -> None:
    shared = dict(fields(TaskOptions, "task.")) if own_only else {}
    options = [option for option in entry["options"] if option["key"] not in shared]
    console.show(plain(f"{entry['name']} ({kind[:-1]})", "bold cyan"), entry["help"])
    console.show(*(f"Role {role}: {help}" for role, help in entry["roles"].items() if role != "responder"))
    if options:
        table = console.table("option", "default", "", numeric=False)
        table.columns[0].no_wrap = True
        for option in options:
            table.add_row(
                plain(option["key"]),
                plain(_spell(option["default"])),
                plain(_explain(option["help"], option["choices"])),
            )
        console.show(table, wrap=True)
    for condition, defaults in entry["presets"].items():
        spelled = ", ".join(f"{key}={_spell(value)}" for key, value in defaults.items())
        console.show(f"With {condition}: {spelled}" if condition else f"Sets {spelled}")
    console.show("")


def _explain(help: str, choices: Sequence[object]) -> str:
    return f"{help} ({' | '.join(map(str, choices))})" if choices else help


def _spell(value: object) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
