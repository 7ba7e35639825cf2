"""Where ToSCA's time goes at the paper's model sizes, on one GPU. It downloads nothing."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from inspect import iscoroutinefunction
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from unittest.mock import patch

import torch
import typer

from benchmarks import on_transformers, tosca
from benchmarks.random_weights import SMALL
from benchmarks.workload import Workload
from harness import rl
from harness.backends.hub import silence_loading
from harness.core import console
from harness.core.options import assignments
from harness.rl.snapshots import Snapshots
from harness.trainers.tosca import loop

# Prompts grow until an iteration holds every depth of conversation, which is from the eighth on. Only those are timed,
# and the planner replays only the latest turns, so that its states are as long as in the rest of a real run.
TIMED = 3
RUN = {"train.iterations": rl.RolloutOptions().simulator.max_turns - 1 + TIMED, "train.dqn.replay_size": 64}
SMALL_RUN = {
    "train.iterations": 1 + TIMED,
    "train.simulator.max_turns": 2,
    "train.turns_per_iteration": 4,
    "train.dqn.batch_size": 4,
    "train.reply_tokens": 3,
    "train.validation_turns": 1,
}
VALIDATION, SNAPSHOT, REST = "A validation", "A snapshot", "The rest"
PHASES: dict[str, list[tuple[object, str]]] = {
    "Planning": [(rl.Planner, "choose")],
    "Generation": [(rl.Iterations, "collect")],
    "The planner's updates": [(loop, "update_planner")],
    "Scoring the replies": [(loop, "update_responder")],
    "The actor's update": [(rl.Actor, "update")],
    "The critic's update": [(rl.Critic, "update")],
    VALIDATION: [(rl.Rollouts, "validate")],
    SNAPSHOT: [(Snapshots, "save"), (Snapshots, "offer")],
}


class Clock:
    """Gives each second to the innermost phase, except that a validation keeps all of its own."""

    def __init__(self) -> None:
        self.iterations: list[Counter[str]] = [Counter()]
        self.prompt_tokens: list[float] = []
        self._open, self._since = [REST], time.perf_counter()

    @contextmanager
    def watching(self) -> Iterator[None]:
        end, batch = rl.Iterations.end, rl.Actor.batch

        async def ended(*arguments: Any) -> None:
            await end(*arguments)
            self._charge()
            self.iterations.append(Counter())

        def counted(*arguments: Any) -> rl.Replies:
            replies = batch(*arguments)
            self.prompt_tokens.append(fmean(len(span.prompt) for span in replies.spans))
            return replies

        with patch.object(rl.Iterations, "end", ended), patch.object(rl.Actor, "batch", counted), ExitStack() as stack:
            for phase, places in PHASES.items():
                for owner, name in places:
                    stack.enter_context(patch.object(owner, name, self._timed(phase, getattr(owner, name))))
            yield

    def _timed(self, phase: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._within(phase):
                return work(*arguments, **keywords)

        async def wait(*arguments: Any, **keywords: Any) -> Any:
            with self._within(phase):
                return await work(*arguments, **keywords)

        return wait if iscoroutinefunction(work) else call

    @contextmanager
    def _within(self, phase: str) -> Iterator[None]:
        self._charge()
        self._open.append(VALIDATION if VALIDATION in self._open else phase)
        yield
        self._charge()
        self._open.pop()

    def _charge(self) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        now = time.perf_counter()
        self.iterations[-1][self._open[-1]] += now - self._since  # type: ignore[assignment]
        self._since = now


def report(clock: Clock) -> list[str]:
    standard, timed = rl.RolloutOptions(), clock.iterations[:-1][-TIMED:]
    repeats = dict.fromkeys([*PHASES, REST], standard.iterations)
    repeats[VALIDATION] = 1 + standard.iterations // standard.validate_every
    repeats[SNAPSHOT] = standard.iterations // standard.save_every
    seconds = {phase: fmean(each[phase] for each in timed) for phase in repeats}
    seconds |= {phase: timed[-1][phase] for phase in (VALIDATION, SNAPSHOT)}  # only the last iteration has them
    minutes = {phase: seconds[phase] * repeats[phase] / 60 for phase in repeats}
    return [
        "\n| Phase | Seconds | Minutes in a standard run |\n|---|---|---|",
        *(f"| {phase} | {seconds[phase]:.2f} | {minutes[phase]:.1f} |" for phase in repeats),
        f"\nAt {fmean(clock.prompt_tokens[-TIMED:]):.0f} tokens a prompt, {standard.iterations} iterations would "
        f"take {sum(minutes.values()) / 60:.2f} hours, apart from loading, a warm start, the judge and the simulator.",
    ]


def main(
    small: Annotated[bool, typer.Option(help="Shrink the models and the run, so that a CPU can do it.")] = False,
    settings: Annotated[list[str] | None, typer.Option("--set", help="Such as models.rollouts.name=none.")] = None,
    scratch: Annotated[Path | None, typer.Option(help="A folder with 25 GB free for temporary files.")] = None,
) -> None:
    """Time each phase of ToSCA on random weights, project a standard run, and generate beside lm-eval."""
    if not (small or torch.cuda.is_available()):
        raise typer.BadParameter("There is no CUDA device. --small runs the same code on a CPU.")
    silence_loading()
    shapes = {role: shape | SMALL if small else shape for role, shape in tosca.PAPER.items()}
    run = RUN | (SMALL_RUN if small else {}) | assignments(settings or [], "--set")
    with TemporaryDirectory(dir=scratch) as folder:
        with (clock := Clock()).watching():
            console.show(str(tosca.measure(Path(folder), shapes, run)), *report(clock))
        if not find_spec("lm_eval"):
            console.show("Generation is not compared, since lm-eval is not installed.")
            return
        gc.collect()
        torch.cuda.empty_cache()
        work = Workload(str(Path(folder, "responder")), "sample", None, *((8, 3) if small else (24, 128)))
        for row in on_transformers.direct(work):
            console.show(f"{row.work}: {row.ours:.2f} s against {row.theirs:.2f} s for {row.peer} ({row.note}).")


if __name__ == "__main__":
    typer.run(main)
