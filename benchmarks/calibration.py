"""Do the intervals cover the truth, and does the paired test keep its level? `python -m benchmarks.calibration`

Two equally good systems answer a population of made-up dialogues, whose own score is the truth. Each trial draws
dialogues from it and goes through the code that `harness run` and `harness compare` use.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated

import numpy as np
import typer

from harness import Sample, Scoring, Statistic
from harness.core import console
from harness.core.settings import Decoding, ScoreOptions
from harness.engine.engine import Engine
from harness.metrics.intervals import combined
from harness.metrics.paired import Measured, leave_one_out, paired_test
from harness.metrics.scorer import SCORERS
from harness.runs.results.schema import Metric
from harness.runs.results.summary import measured, summarise

METRICS = ("accuracy", "bleu2", "rouge_l", "bias")
LABELS = tuple("abcdefgh")
GOLD_SHARES = np.array([20, 6, 8, 9, 16, 16, 7, 18]) / 100
LIKING = np.array([38, 2, 4, 3, 23, 19, 3, 8]) / 100
WORDS = 400
SEED = 0


@dataclass(frozen=True)
class Calibration:
    metric: str
    truth: float
    dialogues: int
    covered: float
    rejected: float
    """The share of trials in which the paired test found a difference at 0.05, though there is none."""


def population(dialogues: int) -> list[Sample]:
    """Each dialogue twice, once per system. It has a difficulty, and each system has its own luck with it."""
    random, samples = np.random.default_rng(SEED), []
    for dialogue in range(dialogues):
        ease = random.beta(2, 6)
        golds = random.choice(LABELS, random.integers(4, 25), p=random.dirichlet(20 * GOLD_SHARES))
        references = [random.zipf(1.3, random.integers(5, 30)) % WORDS for _ in golds]
        for system in "AB":
            skill, liking = random.beta(20 * ease, 20 * (1 - ease)), random.dirichlet(20 * LIKING)
            for turn, (gold, reference) in enumerate(zip(golds, references, strict=True)):
                size = random.integers(5, 25)
                reply = np.where(
                    random.random(size) < skill, np.resize(reference, size), random.zipf(1.3, size) % WORDS
                )
                strategy = gold if random.random() < skill else random.choice(LABELS, p=liking)
                texts = (" ".join(map(str, words)) for words in (reply, reference))
                name = f"{dialogue}{system}"
                samples.append(Sample(f"{name}:{turn}", name, next(texts), next(texts), str(strategy), str(gold)))
    return samples


def calibrate(samples: Sequence[Sample], sizes: Sequence[int], trials: int, resamples: int) -> Iterator[Calibration]:
    starts = [row for row, sample in enumerate(samples) if sample.id.endswith(":0")]
    rows = [np.arange(start, end) for start, end in pairwise([*starts, len(samples)])]
    scoring = Scoring(Engine({}, Decoding(), SEED, use_cache=False), ScoreOptions(tokenizer="spaces"), LABELS, "")
    for metric in METRICS:
        whole: Statistic = SCORERS.get(metric).score(samples, scoring)
        truth = float(combined(whole, whole.counts.sum(axis=0)))
        for size in sizes:
            random, covered, rejected = np.random.default_rng(SEED), 0, 0
            for _ in range(trials):
                # Either answer to a dialogue is as likely to be A's, so the true difference is exactly zero.
                drawn = random.integers(len(rows), size=size)
                (found, a), (_, b) = (
                    _scored(whole, [rows[place] for place in places], resamples) for places in (drawn, drawn ^ 1)
                )
                covered += found.low is not None and found.high is not None and found.low <= truth <= found.high
                rejected += (p := paired_test([a], [b])["p"]) is not None and p < 0.05
            yield Calibration(metric, truth, size, covered / trials, rejected / trials)


def _scored(whole: Statistic, dialogues: Sequence[np.ndarray], resamples: int) -> tuple[Metric, Measured]:
    turns = [turn for place, rows in enumerate(dialogues) for turn in [Sample("", str(place), "", "")] * len(rows)]
    statistic = replace(whole, counts=whole.counts[np.concatenate(dialogues)])
    metric = summarise(statistic, turns, "neither", resamples)
    return metric, measured(metric, leave_one_out(statistic, [turn.dialogue for turn in turns]))


def main(trials: Annotated[int, typer.Option(min=1)] = 2000) -> None:
    """Print how often 95% intervals cover the truth, and how often a true null is rejected."""
    console.show("| Metric | Truth | Dialogues | Covered | Rejected |\n|---|---|---|---|---|")
    for row in calibrate(population(4000), (14, 30, 195), trials, ScoreOptions().resamples):
        console.show(f"| `{row.metric}` | {row.truth:.2f} | {row.dialogues} | {row.covered:.1%} | {row.rejected:.1%} |")


if __name__ == "__main__":
    typer.run(main)
