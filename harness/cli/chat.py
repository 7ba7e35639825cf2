"""`harness chat`: talk to a method."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harness.cli import flags
from harness.core import console
from harness.core.console import plain
from harness.core.errors import CallError, ConfigError, HarnessError, explain
from harness.core.records import Dialogue, Example, Sample, Utterance
from harness.data.dataset import Dataset
from harness.engine.context import FALLBACK
from harness.runs.generation import Answerer, prepare_method
from harness.runs.resolve.models import check_backends
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import Request

HELP = "Type a message. /reset starts a new conversation, and /quit or Ctrl-D ends."


@flags.requesting(
    "method", "task", "profile", "seed", "plugin", "model", "planner", "role", "checkpoint", "config", "set"
)
def chat(
    request: Request,
    data_dir: flags.DataDir = None,
) -> None:
    """Talk to a method, and see its strategy or tags. --task supplies the labels; by default they are ESConv's."""
    kept = {key: value for key, value in request.dotted().items() if not key.startswith("environment.")}
    plan = make_plan(Request.of(kept | {"models.judge.name": "none"}).over({"task": "sample"}), user_is_a_person=True)
    if plan.trainer:
        raise ConfigError(f"The method '{plan.method.name}' is trained. Give a trained run's folder as --checkpoint.")
    dataset = Dataset.load(plan.task, plan.task_options, data_dir)
    backends = plan.backends_for(plan.method)
    check_backends(backends)
    console.say("; ".join([plan.name, *(f"{role}: {backend.label}" for role, backend in backends.items())]))
    engine = plan.engine(plan.checkpoint, use_cache=False)  # what a person types is private
    with asyncio.Runner() as runner:
        try:
            answer = runner.run(prepare_method(plan.method, plan.method_options, engine, dataset, plan.checkpoint))
            failures = _converse(runner, answer, dataset)
        finally:
            runner.run(engine.close())
    if failures:
        raise HarnessError(f"The method failed on {failures} of the messages.")


def _converse(runner: asyncio.Runner, answer: Answerer, dataset: Dataset) -> int:
    """Answer each typed line, and return how many could not be answered."""
    history: list[Utterance] = []
    state: dict[str, Any] = {}
    failures = 0
    for number, text in enumerate(_typed_lines()):
        if text == "/reset":
            history, state = [], {}
            continue
        asked = [*history, Utterance("user", text)]
        turn = dataset.turn(f"chat:{number}", Dialogue("chat", ()), asked)
        try:
            sample = runner.run(answer(Example(turn, ""), state))
        except Exception as error:
            if isinstance(error, HarnessError) and not isinstance(error, CallError):
                raise
            failures += 1
            console.say(f"No reply, and the message is dropped. {explain(error)}", "red")
            continue
        history = [*asked, Utterance("agent", sample.response)]
        console.show(
            plain(f"agent> {sample.response}", "bold"), *(plain(f"  {line}", "dim") for line in _labels(sample))
        )
    return failures


def _typed_lines() -> Iterator[str]:
    console.say(HELP)
    with suppress(EOFError, KeyboardInterrupt):
        while (line := input("you> " if sys.stdin.isatty() else "").strip()) != "/quit":
            if line:
                yield line


def _labels(sample: Sample) -> list[str]:
    shown = {
        "strategy": sample.strategy,
        "emotion": sample.emotion,
        "tags": " → ".join(f"{concept.name} ({concept.type})" for concept in sample.concepts),
        "flags": ", ".join(flag for flag in sample.flags if flag != FALLBACK),
    }
    return [f"{name}: {value}" for name, value in shown.items() if value]
