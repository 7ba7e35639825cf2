"""ToSCA's iterations at the paper's model sizes, on random weights, so that nothing is downloaded.

A random model never ends a reply, so each runs to the limit. The reward costs nothing, and the user is replayed.
"""

import json
import random
import resource
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import harmonic_mean
from typing import Annotated, Any

import torch
import typer

from benchmarks.random_weights import SHAPES, save_random_model
from benchmarks.workload import load_task
from harness import Backend, RateRequest, backend
from harness.core import console
from harness.core.hashing import derive_seed
from harness.core.options import assignments
from harness.core.storage import complete_lines
from harness.engine.concurrency import run_blocking
from harness.nn import Team
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import merge_request
from harness.runs.runner import Places, Run

DIALOGUES, EXCHANGES = {"train": 320, "validation": 40, "test": 40}, 10
PAPER = {"responder": SHAPES["llama-3.1-8b"], "planner": SHAPES["llama-3.2-1b"]}


def noise(reply: str) -> float:
    """A reward that varies with the reply and means nothing."""
    return derive_seed(reply) % 6


@backend("noise")
class Noise(Backend):
    capabilities = frozenset({"rate"})

    async def rate(self, request: RateRequest) -> dict[str, float]:
        return {"noise": noise(request.response)}


def write_dialogues(path: Path, texts: Sequence[str]) -> None:
    """The sample's utterances at random, in dialogues long enough for whole episodes, with eight strategies."""
    dice = random.Random(0)

    def exchange() -> list[dict[str, str]]:
        user, reply = ({"role": role, "content": dice.choice(texts)} for role in ("user", "assistant"))
        return [user, reply | {"strategy": f"Strategy {dice.randrange(8)}"}]

    splits = [split for split, count in DIALOGUES.items() for _ in range(count)]
    dialogues = [
        {"split": name, "messages": [said for _ in range(EXCHANGES) for said in exchange()]} for name in splits
    ]
    path.write_text("\n".join(map(json.dumps, dialogues)))


@dataclass(frozen=True)
class Measured:
    profile: str
    turns_per_second: float
    """After the first iteration."""
    peak_gigabytes: float
    expected_gigabytes: float | None
    sampler: str

    def __str__(self) -> str:
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
        return (
            f"{self.profile}, {Team().size} × {device}, sampling on {self.sampler}: "
            f"{self.turns_per_second:.2f} turns a second, {self.peak_gigabytes:.1f} GB at the peak "
            f"(--dry-run expects {self.expected_gigabytes} on a GPU, apart from spare memory that is spent on speed)."
        )


def measure(folder: Path, shapes: Mapping[str, Mapping[str, Any]], settings: Mapping[str, Any]) -> Measured:
    team, task = Team(), folder / "dialogues.jsonl"
    texts = [said.text for dialogue in load_task("sample", None).dialogues("train") for said in dialogue.utterances]
    if team.is_main:
        folder.mkdir(parents=True, exist_ok=True)
        write_dialogues(task, texts)
    for role, shape in shapes.items():
        if team.is_main and not (folder / role).exists():
            save_random_model(shape, texts, folder / role)
    team.wait()
    flags = {"method": "tosca", "task": str(task), "reward": "noise", "simulator": "replay", "judge": "none"}
    models = {"roles": {role: str(folder / role) for role in shapes}}
    plan = make_plan(
        merge_request(None, {"train.iterations": 3, "train.start": "none"} | dict(settings), flags | models)
    )
    run = Run(plan, Places(None, folder / f"run-{plan.profile}-{team.size}", use_cache=False))
    if run.folder.path.exists():
        raise typer.BadParameter(f"{run.folder.path} is from an earlier measurement. Delete it.")
    team.wait()  # or the first could make that folder before another has looked
    needs = run.estimate_training()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    run_blocking(run.train())

    log = complete_lines(run.folder.path / "train" / "log.jsonl")
    speeds = [line["turns_per_second"] for _, line in log if line["step"]]
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = max(team.gather([torch.cuda.max_memory_reserved() if torch.cuda.is_available() else on_host]))
    expected = needs.gpu_gigabytes.get(team.size) if needs else None
    sampler = "vLLM" if "rollouts" in plan.backends else "transformers"
    return Measured(plan.profile, harmonic_mean(speeds[1:] or speeds), peak / 1e9, expected, sampler)


def main(
    folder: Annotated[Path, typer.Argument(help="For the models, which take 19 GB, and the run.")],
    settings: Annotated[list[str] | None, typer.Option("--set", help="Such as profile=tosca-paper.")] = None,
) -> None:
    """Give turns per second, after the first iteration, and the peak memory of any process."""
    outcome = measure(folder, PAPER, assignments(settings or [], "--set"))
    if Team().is_main:
        console.show(str(outcome))


if __name__ == "__main__":
    typer.run(main)
