"""How much of a gain in satisfaction is only a change of style? `python -m benchmarks.style TRAINED START`

Each turn's gain is regressed on the changes in its reply's style. The intercept is the gain at an unchanged style.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer

from harness.core import console
from harness.core.errors import DataError
from harness.core.settings import ScoreOptions
from harness.core.storage import complete_lines
from harness.metrics.statistic import Array
from harness.runs.results.folder import RunFolder

FEELING = re.compile(
    r"\b(feel|felt|sad|anxi|stress|worr|upset|frustrat|overwhelm|lonel|ang(ry|er)|scared|afraid|depress|hurt|emotion)",
    re.IGNORECASE,
)


def style(reply: str) -> list[float]:
    return [np.log1p(len(reply.split())), "?" in reply, bool(FEELING.search(reply))]


def gain_apart_from_style(gains: Array, changes: Array, dialogues: Sequence[str]) -> tuple[float, float, float]:
    """The intercept, and its 95% interval from resampling whole dialogues."""
    design = np.column_stack([np.ones(len(gains)), changes])
    names, places = np.unique(dialogues, return_inverse=True)

    def intercept(copies: Array) -> float:
        weights = np.sqrt(copies[places])
        return float(np.linalg.lstsq(design * weights[:, None], gains * weights)[0][0])

    shares = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), shares, ScoreOptions().resamples).astype(np.float64)
    low, high = np.quantile([intercept(copies) for copies in draws], [0.025, 0.975])
    return intercept(np.ones(len(names))), float(low), float(high)


def _scored(folder: RunFolder) -> dict[tuple[str, str], Array]:
    """Each scored turn's satisfaction and then its style, by dialogue and turn."""
    scores = {line["id"]: line["score"] for _, line in complete_lines(folder.scores_file("satisfaction"))}
    return {
        (sample.dialogue, sample.id): np.array([score, *style(sample.response)])
        for sample in folder.samples()
        if (score := scores.get(sample.id)) is not None
    }


def main(trained: Path, start: Path) -> None:
    """Print the gain of one run over another apart from length, questions and words for feelings."""
    after, before = _scored(RunFolder(trained)), _scored(RunFolder(start))
    if not (turns := sorted(after.keys() & before.keys())):
        raise DataError("No turn has a satisfaction in both runs.")
    moved = np.array([after[turn] - before[turn] for turn in turns])
    found = gain_apart_from_style(moved[:, 0], moved[:, 1:], [dialogue for dialogue, _ in turns])
    console.show(
        f"On {len(turns)} turns, the gain is {moved[:, 0].mean():.2f}.",
        "Apart from style, it is {:.2f} [{:.2f}, {:.2f}].".format(*found),
    )


if __name__ == "__main__":
    typer.run(main)
