"""The flags that several commands share, and what they ask for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.config.request import Values, assignments, merge_request


def _flag(panel: str, help: str, *names: str, metavar: str | None = None, envvar: str | None = None) -> object:
    return Option(*names, help=help, rich_help_panel=panel, metavar=metavar, envvar=envvar, show_default=False)


Text = str | None
Many = list[str] | None

Method = Annotated[Text, _flag("Work", "The method; see `harness list`.", metavar="NAME")]
Task = Annotated[Text, _flag("Work", "A corpus from `harness list`, or your own file.", metavar="NAME|FILE")]
Profile = Annotated[Text, _flag("Work", "quick, standard or tosca-paper.", metavar="NAME")]
Split = Annotated[Text, _flag("Work", "train, validation or test.", metavar="NAME")]
Limit = Annotated[Text, _flag("Work", "How many turns, taken as whole dialogues.", metavar="N|all")]
Seed = Annotated[int | None, _flag("Work", "The seed that all others derive from (0).")]
Scorers = Annotated[Many, _flag("Work", "Add a scorer, or evaluate:NAME_OR_PATH.", "--scorer", metavar="NAME")]
Plugins = Annotated[Many, _flag("Work", "Load plugins from a file.", "--plugin", metavar="FILE.py")]
Name = Annotated[Text, _flag("Work", "The row's label in tables.")]
DryRun = Annotated[bool, _flag("Work", "Check everything, estimate calls and cost, and stop.", "--dry-run")]

Model = Annotated[
    Text,
    _flag(
        "Models", "The responder: a hub name, a folder, or vllm:, openai: or lm-eval:NAME.", "--model", metavar="MODEL"
    ),
]
Planner = Annotated[Text, _flag("Models", "The planner; by default the responder's base.", metavar="MODEL")]
Reward = Annotated[Text, _flag("Models", "Scores rollouts in training: local or a chat model.", metavar="MODEL")]
Judge = Annotated[Text, _flag("Models", "Scores results: local, a chat model, or none.", metavar="MODEL")]
Simulator = Annotated[Text, _flag("Models", "Plays the user: replay or a chat model.", metavar="MODEL")]
Roles = Annotated[Many, _flag("Models", "The model in any other role.", "--role", metavar="NAME=MODEL")]
Checkpoint = Annotated[Text, _flag("Models", "Evaluate a trained run's weights without training.", metavar="DIR")]

Config = Annotated[Path | None, _flag("Settings", "Read settings from a file.", metavar="FILE.yaml")]
Set = Annotated[Many, _flag("Settings", "Set an option; see `harness list NAME`.", "--set", metavar="KEY=VALUE")]

DataDir = Annotated[
    Path | None,
    _flag("Places", "A folder with a subfolder per corpus.", metavar="DIR", envvar="HARNESS_DATA"),
]
NoCache = Annotated[bool, _flag("Places", "Neither read nor write the cache in HARNESS_CACHE.", "--no-cache")]
Out = Annotated[Path | None, _flag("Places", "The run folder.", metavar="DIR")]
Json = Annotated[bool, _flag("Places", "Write only JSON to standard output.", "--json")]


def requested(config: Path | None, settings: Many, given: Mapping[str, Any]) -> Values:
    return merge_request(config, assignments(settings or [], "--set"), given)
