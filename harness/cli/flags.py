"""The flags that several commands share, and what they ask for."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.core import console
from harness.core.options import assignments
from harness.runs.resolve.request import merge_request


def in_panel(panel: str, help: str, *names: str, metavar: str | None = None, envvar: str | None = None) -> object:
    return Option(*names, help=help, rich_help_panel=panel, metavar=metavar, envvar=envvar, show_default=False)


def switch(name: str, help: str, panel: str | None = None) -> object:
    return Option(name, help=help, rich_help_panel=panel, metavar="", show_default=False)


def _model(help: str, *names: str) -> object:
    return Annotated[Text, in_panel("Models", help, *names, metavar="MODEL")]


Text = str | None
Many = list[str] | None
Command = Callable[..., None]

DryRun = Annotated[bool, switch("--dry-run", "Check everything, estimate calls and cost, and stop.", "Work")]
References = Annotated[
    list[Path] | None,
    in_panel("Files", "A parallel file of gold replies; repeat it for several.", "--references", metavar="FILE"),
]
Strategies = Annotated[Path | None, in_panel("Files", "A parallel file of predicted and gold labels.", metavar="FILE")]
Ratings = Annotated[Path | None, in_panel("Files", "A table of replies that people rated.", metavar="FILE")]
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

OF_A_REQUEST = {
    "method": Annotated[Text, in_panel("Work", "The method; see `harness list`.", metavar="NAME")],
    "task": Annotated[Text, in_panel("Work", "A corpus from `harness list`, or your own file.", metavar="NAME|FILE")],
    "profile": Annotated[Text, in_panel("Work", "quick, standard or tosca-paper.", metavar="NAME")],
    "split": Annotated[Text, in_panel("Work", "train, validation or test.", metavar="NAME")],
    "limit": Annotated[Text, in_panel("Work", "How many turns, taken as whole dialogues.", metavar="N|all")],
    "seed": Annotated[int | None, in_panel("Work", "The seed that all others derive from (0).")],
    "scorer": Annotated[Many, in_panel("Work", "Add a scorer, or evaluate:NAME_OR_PATH.", metavar="NAME")],
    "plugin": Annotated[Many, in_panel("Work", "Load plugins from a file.", metavar="FILE.py")],
    "name": Annotated[Text, in_panel("Work", "The row's label in tables.")],
    "model": _model("The responder: a hub name, a folder, or vllm:, openai: or lm-eval:NAME.", "--model"),
    "planner": _model("The planner; by default the responder's base."),
    "reward": _model("Scores rollouts in training: local, a chat model, classifier:NAME or a reward plugin."),
    "judge": _model("Scores results: any that --reward takes, or none."),
    "simulator": _model("Plays the user: replay or a chat model."),
    "assessor": _model("Tells whether a conversation reached its goal; by default a chat --judge, else --simulator."),
    "role": Annotated[Many, in_panel("Models", "The model in any other role.", metavar="NAME=MODEL")],
    "checkpoint": Annotated[
        Text, in_panel("Models", "Evaluate a trained run's weights, or some from the Hub.", metavar="DIR|NAME")
    ],
    "config": Annotated[Path | None, in_panel("Settings", "Read settings from a file.", metavar="FILE.yaml")],
    "set": Annotated[Many, in_panel("Settings", "Set an option; see `harness list NAME`.", metavar="KEY=VALUE")],
}


def requesting(*shared: str, **own: object) -> Callable[[Command], Command]:
    """Give a command these flags in place of its parameter `request`, which gets what they ask for."""
    asked = own | {name: OF_A_REQUEST[name] for name in shared}
    added = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in asked.items()]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_request(**values: Any) -> None:
            given = {name: values.pop(name) for name in asked}
            config, settings = given.pop("config", None), assignments(given.pop("set", None) or [], "--set")
            given["roles"] = assignments(given.pop("role", None) or [], "--role")
            with console.results_apart():  # a request may load plugins, and they may print
                command(request=merge_request(config, settings, given), **values)

        parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in signature(command).parameters.values()]
        shown = [flag for each in parameters for flag in (added if each.name == "request" else [each])]
        with_request.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        return with_request

    return decorate
