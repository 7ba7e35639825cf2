import asyncio
import json
import os
from pathlib import Path

import pytest

from harness import Sample
from harness.core.settings import Decoding, ScoreOptions
from harness.data.dataset import Dataset
from harness.engine.engine import Engine
from harness.metrics.intervals import estimate
from harness.metrics.scorer import SCORERS
from harness.metrics.statistic import Scoring
from harness.runs.resolve.lookup import find_task
from harness.runs.resolve.request import Request

ROOT = Path(__file__).parents[2]
RUNS_SLOW = bool(os.environ.get("HARNESS_TEST_SLOW"))


def slow_but(cases, *quick):
    """Parameters for a test that takes seconds each time. The `quick` ones stand for the rest in an ordinary run."""
    assert set(quick) <= set(cases)
    return [
        case if case in quick else pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.slow)
        for case in cases
    ]


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def load_task(name, data_dir=None, **options):
    task = find_task(Request(task=name))
    return Dataset.load(task, task.options(**options), data_dir)


def text_samples(responses, references, dialogues=None):
    dialogues = range(len(responses)) if dialogues is None else dialogues
    rows = zip(dialogues, responses, references, strict=True)
    return [
        Sample(str(at), str(dialogue), response, reference) for at, (dialogue, response, reference) in enumerate(rows)
    ]


def statistic_of(name, samples, strategies=(), **options):
    scoring = Scoring(Engine({}, Decoding(), 0, False), ScoreOptions(**options), strategies, "test")
    outcome = SCORERS.get(name).score(samples, scoring)
    return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome


def measure(name, samples, strategies=(), resamples=200, **options):
    return estimate(statistic_of(name, samples, strategies, **options), [each.dialogue for each in samples], resamples)
