"""`harness probe`: can a judge tell real replies from bad ones?"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import numpy as np
from scipy.stats import rankdata

from harness.core.errors import ConfigError
from harness.core.records import Example, Reply
from harness.core.settings import Decoding, ScoreOptions
from harness.data.dataset import Dataset
from harness.engine.engine import Engine
from harness.judges.bad_replies import bad_replies
from harness.metrics.intervals import estimate
from harness.metrics.satisfaction import JUDGE, satisfaction
from harness.metrics.statistic import Scoring, Statistic
from harness.runs.generation import make_sample
from harness.runs.resolve.lookup import find_task, load_plugins
from harness.runs.resolve.models import check_backends, create_backends, require_language, require_probabilities
from harness.runs.resolve.request import Request
from harness.runs.runner import Places

DEFAULTS = {"split": "validation", "limit": 300, "task.turns_per_dialogue": 3}


@dataclass(frozen=True)
class Separation:
    """How one kind of bad reply fares. An AUC of 0.5 is chance."""

    auc: float | None
    low: float | None
    high: float | None
    mean: float | None
    n: int
    unscored: int


@dataclass(frozen=True)
class Probe:
    judge: str
    task: str
    split: str
    examples: int
    real_mean: float | None
    real_std: float | None
    real_unscored: int
    kinds: dict[str, Separation]


async def probe(request: Request, places: Places) -> Probe:
    request.require_only("probing", "task", "split", "limit", "seed", "models", "plugins", "score")
    options = request.read(ScoreOptions, "score")
    if unused := {key for key in request.options if key.startswith("score.")} - {"score.probabilities"}:
        raise ConfigError(f"The setting '{min(unused)}' does not apply to probing.")
    load_plugins(request)
    request = request.over({"split": DEFAULTS["split"]} if "limit" in request.options else DEFAULTS)
    task, work = find_task(request), request.selection()
    backends = create_backends({"judge": JUDGE}, request)
    if options.probabilities:
        require_probabilities(backends["judge"], "score.probabilities")
    dataset = Dataset.load(task, request.read(task.options, "task"), places.data_dir)
    require_language(backends, dataset.options.language)
    examples = dataset.select(work.split, work.limit, dataset.options.turns_per_dialogue)
    check_backends(backends)

    async with Engine(backends, Decoding(), work.seed, places.use_cache) as engine:

        async def rate(kind: str, replies: Sequence[str | None]) -> dict[str, float | None]:
            samples = [
                make_sample(each, Reply(text, each.strategy))
                for each, text in zip(examples, replies, strict=True)
                if text
            ]
            if not samples:
                return {}
            verdicts = (await satisfaction(samples, Scoring(engine, options, (), kind))).details
            return {
                sample.id: sum(found.values()) if found else None
                for sample, found in zip(samples, verdicts, strict=True)
            }

        real = await rate("real", [example.reference for example in examples])
        bad = {kind: await rate(kind, replies) for kind, replies in bad_replies(examples, work.seed).items()}

    scored = [score for score in real.values() if score is not None]
    return Probe(
        judge=backends["judge"].label,
        task=dataset.name,
        split=work.split,
        examples=len(examples),
        real_mean=fmean(scored) if scored else None,
        real_std=pstdev(scored) if scored else None,
        real_unscored=len(real) - len(scored),
        kinds={kind: _separation(examples, real, scores) for kind, scores in bad.items()},
    )


def _separation(examples: Sequence[Example], real: dict[str, float | None], bad: dict[str, float | None]) -> Separation:
    """Compare on the turns where both replies have a score."""
    turns = [each.turn for each in examples if real.get(each.turn.id) is not None and bad.get(each.turn.id) is not None]
    unscored = len(bad) - len(turns)
    if not turns:
        return Separation(None, None, None, None, 0, unscored)
    good, poor = (np.array([scores[turn.id] for turn in turns], np.float64) for scores in (real, bad))
    # Each turn's share of the AUC, by its real reply and by its bad one (DeLong et al., 1988).
    ranks = rankdata(np.concatenate([good, poor]))
    beats = (ranks[: len(turns)] - rankdata(good)) / len(turns)
    beaten = 1 - (ranks[len(turns) :] - rankdata(poor)) / len(turns)
    shares = Statistic.mean((beats + beaten - beats.mean()).tolist(), "auc", (0, 1))
    found = estimate(shares, [turn.dialogue for turn in turns], ScoreOptions().resamples)
    return Separation(found.value, found.low, found.high, float(poor.mean()), len(turns), unscored)
