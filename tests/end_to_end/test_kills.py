"""SIGKILL at seeded moments. For a longer trial, set HARNESS_TEST_KILLS to the number for each kind of work."""

import json
import os
import random
import shutil
from itertools import count

import pytest

from harness.core.yaml_text import dump_yaml
from tests.support import trained
from tests.support.helpers import RUNS_SLOW, read_lines
from tests.support.killing import run_until
from tests.support.runs import run

KILLS = int(os.environ.get("HARNESS_TEST_KILLS", 5 if RUNS_SLOW else 1))
TRANSCRIPT = ("id", "strategy", "response", "answer", "details", "ending")


def saved(path, settings):
    path.write_text(dump_yaml(settings))
    return path


def entry(method, tiny, **flags):
    settings = trained.arguments(method, tiny, **flags)
    return {key: value for key, value in settings.items() if key != "out"}


def generation(tiny, start):
    settings = {"method": "fsm", "task": "sample", "model": str(tiny), "judge": "none", "set": trained.COMMON}
    return ["run", "--config", saved(start / "run.yaml", settings), "--limit=8", "--set=models.responder.batch_size=4"]


def training(tiny, start):
    return ["run", "--config", saved(start / "run.yaml", entry("tosca", tiny)), "--set=train.iterations=3"]


def judging(tiny, start):
    run("a", out=start / "runs/a")
    return ["compare", "runs/a", "reference", "--judge", "dawdling"]


def suite(tiny, start):
    talk = {"task.simulate": True, "task.simulator.max_turns": 3}
    goal = {"task.environment": "emotional-support", "task.simulator.max_turns": 2, "task.simulator.persona": "mixed"}
    goal |= {"environment.probabilities": False}  # whose last digits depend on the batch
    runs = [
        entry("sft", tiny, judge="dawdling"),
        {"name": "talk", "task": "sample", "checkpoint_from": "sft", "judge": "none", "limit": 3, "set": talk},
        {"name": "goal", "task": "sample", "checkpoint_from": "sft", "limit": 2, "set": goal, "simulator": str(tiny)},
        {"method": "direct", "task": "sample", "model": str(tiny), "judge": "none", "limit": 6, "set": trained.COMMON},
    ]
    return ["suite", saved(start / "suite.yaml", {"runs": runs, "compare": [{"a": "sft", "b": "direct"}]})]


def results_in(folder):
    """All that a user would report. Timings, and the last digits of a planner's scores, may differ."""
    found = {}
    for path in sorted((folder / "runs").rglob("*.json*")):
        name = str(path.relative_to(folder))
        if path.name == "samples.jsonl" or path.parent.name == "floors":
            found[name] = [[line[key] for key in TRANSCRIPT] for line in read_lines(path)]
        elif path.suffix == ".jsonl":
            found[name] = sorted(str(line | {"turns_per_second": 0}) for line in read_lines(path))
        elif path.name not in ("config.json", "adapter_config.json"):
            found[name] = json.loads(path.read_text())
    return found


@pytest.mark.parametrize("work", [generation, training, judging, suite])
def test_killed_work_resumes_to_the_result_of_an_uninterrupted_run(tiny, tmp_path, work):
    (start := tmp_path / "start").mkdir()
    arguments = work(tiny, start)
    folders = (shutil.copytree(start, tmp_path / str(number)) for number in count())
    seconds = run_until(uninterrupted := next(folders), arguments)
    expected = results_in(uninterrupted)
    assert any(name.endswith("metrics.json") for name in expected)

    chance, kills, folder = random.Random(0), 0, next(folders)
    while kills < KILLS:
        took = run_until(folder, arguments, chance.uniform(0, seconds))
        kills += took is None
        if took or kills == KILLS:
            assert took or run_until(folder, arguments)
            assert results_in(folder) == expected
            folder = next(folders)
