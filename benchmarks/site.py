"""How long does the site take for many large runs, and how much memory?

The runs hold real ESConv turns with Direct's prompts. Their replies are other turns' references, so no model is needed.
"""

import asyncio
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import psutil
import typer

from harness import Reply
from harness.core import console
from harness.core.records import Call
from harness.core.settings import Decoding, ScoreOptions, TaskOptions
from harness.core.storage import write_file
from harness.data.dataset import Dataset
from harness.data.task import TASKS
from harness.methods import direct
from harness.runs.generation import answer_with_floors, make_sample
from harness.runs.identity.recording import describe_task, describe_turns
from harness.runs.resolve.lookup import choose_scorers
from harness.runs.results.folder import RunFolder
from harness.runs.results.samples import write_samples
from harness.runs.results.schema import ModelSection, NamedSection, RunConfig, Section, Settings
from harness.runs.scoring import Panel, score_folder

DISTINCT_RUNS = 4
"""The others are copies under other settings, since scoring them all would take longer than the benchmark."""


async def write_run(folder: RunFolder, dataset: Dataset, turns: int, seed: int) -> None:
    examples = dataset.select("train", turns, None)
    samples = []
    for example, other in zip(examples, random.Random(seed).sample(examples, len(examples)), strict=True):
        prompt = tuple(direct.prompt(example.turn))
        call = Call("responder", prompt, other.reference, len(str(prompt)) // 4, len(other.reference) // 4)
        samples.append(replace(make_sample(example, Reply(other.reference, other.strategy)), calls=(call,)))
    settings = Settings(
        method=NamedSection(name="direct"),
        task=describe_task(dataset),
        split="train",
        turns=describe_turns(examples, len(dataset.examples("train"))),
        strategies=list(dataset.corpus.strategies),
        profile="standard",
        seed=0,
        decoding=Section(**Decoding().model_dump()),
    )
    with folder.claim(RunConfig(name="direct", settings=settings)):
        write_samples(folder.samples_file, samples)
        write_file(folder.floors_file, await answer_with_floors(examples, dataset))
        await score_folder(folder, Panel(choose_scorers(), ScoreOptions(), {}, use_cache=False))


def size(*paths: Path) -> float:
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def peak_gigabytes(command: list[str | Path]) -> float:
    """Run a command, and return the most memory that it and its workers held together."""
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e9


def main(
    scratch: Path,
    runs: int = 200,
    turns: int = 3000,
    task: str = "esconv",
    data_dir: Annotated[Path | None, typer.Option(envvar="HARNESS_DATA")] = None,
) -> None:
    """Write runs under SCRATCH, then time `harness leaderboard --html` on them against copying them."""
    options = TASKS.get(task).options()
    assert isinstance(options, TaskOptions)
    dataset = Dataset.load(TASKS.get(task), options, data_dir)
    originals = [RunFolder(scratch / "originals" / str(seed)) for seed in range(min(runs, DISTINCT_RUNS))]
    for seed, folder in enumerate(originals):
        asyncio.run(write_run(folder, dataset, turns, seed))
    started = time.perf_counter()
    for number in range(runs):
        copy = RunFolder(scratch / "runs" / str(number))
        shutil.copytree(originals[number % len(originals)].path, copy.path, dirs_exist_ok=True)
        config = copy.config()
        config.name, config.settings.models = f"direct {number}", {"responder": ModelSection(name=f"model-{number}")}
        write_file(copy.config_file, config)
    copying, started = time.perf_counter() - started, time.perf_counter()
    site = scratch / "site"
    peak = peak_gigabytes(
        [sys.executable, "-m", "harness", "leaderboard", scratch / "runs", "--html", site, "--samples"]
    )
    building = time.perf_counter() - started
    console.show(
        f"{runs} runs of {turns:,} turns, {size(scratch / 'runs'):,.0f} MB: built in {building:.1f} s, which is "
        f"{building / copying:.1f} times as long as copying them, and {peak:.2f} GB.",
        f"The site is {size(site):,.0f} MB. The front page and all assets are "
        f"{size(site / 'index.html', site / 'assets'):.2f} MB.",
    )


if __name__ == "__main__":
    typer.run(main)
