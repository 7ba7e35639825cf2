"""The flags that several commands share, and what they ask for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.core.options import assignments
from harness.runs.resolve.request import Request, merge_request


def in_panel(panel: str, help: str, *names: str, metavar: str | None = None, envvar: str | None = None) -> object:
    return Option(*names, help=help, rich_help_panel=panel, metavar=metavar, envvar=envvar, show_default=False)


def switch(name: str, help: str, panel: str | None = None) -> object:
    return Option(name, help=help, rich_help_panel=panel, metavar="", show_default=False)


Text = str | None
Many = list[str] | None

Method = Annotated[Text, in_panel("Work", "The method; see `harness list`.", metavar="NAME")]
Task = Annotated[Text, in_panel("Work", "A corpus from `harness list`, or your own file.", metavar="NAME|FILE")]
Profile = Annotated[Text, in_panel("Work", "quick, standard or tosca-paper.", metavar="NAME")]
Split = Annotated[Text, in_panel("Work", "train, validation or test.", metavar="NAME")]
Limit = Annotated[Text, in_panel("Work", "How many turns, taken as whole dialogues.", metavar="N|all")]
Seed = Annotated[int | None, in_panel("Work", "The seed that all others derive from (0).")]
Scorers = Annotated[Many, in_panel("Work", "Add a scorer, or evaluate:NAME_OR_PATH.", "--scorer", metavar="NAME")]
Plugins = Annotated[Many, in_panel("Work", "Load plugins from a file.", "--plugin", metavar="FILE.py")]
Name = Annotated[Text, in_panel("Work", "The row's label in tables.")]
DryRun = Annotated[bool, switch("--dry-run", "Check everything, estimate calls and cost, and stop.", "Work")]

Model = Annotated[
    Text,
    in_panel(
        "Models", "The responder: a hub name, a folder, or vllm:, openai: or lm-eval:NAME.", "--model", metavar="MODEL"
    ),
]
Planner = Annotated[Text, in_panel("Models", "The planner; by default the responder's base.", metavar="MODEL")]
Reward = Annotated[
    Text,
    in_panel(
        "Models",
        "Scores rollouts in training: local, a chat model, classifier:NAME or a reward plugin.",
        metavar="MODEL",
    ),
]
Judge = Annotated[Text, in_panel("Models", "Scores results: any that --reward takes, or none.", metavar="MODEL")]
Simulator = Annotated[Text, in_panel("Models", "Plays the user: replay or a chat model.", metavar="MODEL")]
Roles = Annotated[Many, in_panel("Models", "The model in any other role.", "--role", metavar="NAME=MODEL")]
Checkpoint = Annotated[Text, in_panel("Models", "Evaluate a trained run's weights without training.", metavar="DIR")]

Config = Annotated[Path | None, in_panel("Settings", "Read settings from a file.", metavar="FILE.yaml")]
Set = Annotated[Many, in_panel("Settings", "Set an option; see `harness list NAME`.", "--set", metavar="KEY=VALUE")]

References = Annotated[
    list[Path] | None,
    in_panel("Files", "A parallel file of gold replies; repeat it for several.", "--references", metavar="FILE"),
]
Strategies = Annotated[Path | None, in_panel("Files", "A parallel file of predicted and gold labels.", metavar="FILE")]
Columns = Annotated[
    Many, in_panel("Files", "Your heading for a column, as in response=my_model.", "--column", metavar="NAME=HEADING")
]

DataDir = Annotated[
    Path | None,
    in_panel("Places", "A folder with a subfolder per corpus.", metavar="DIR", envvar="HARNESS_DATA"),
]
NoCache = Annotated[bool, switch("--no-cache", "Neither read nor write the cache in HARNESS_CACHE.", "Places")]
Out = Annotated[Path | None, in_panel("Places", "The run folder.", metavar="DIR")]
Json = Annotated[bool, switch("--json", "Write only JSON to standard output.", "Output")]


def requested(config: Path | None, settings: Many, given: Mapping[str, Any]) -> Request:
    return merge_request(config, assignments(settings or [], "--set"), given)
