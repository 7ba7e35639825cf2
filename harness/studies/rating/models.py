"""A model's ratings of a key's items: those that the runs keep, or a judge's new ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.errors import DataError
from harness.core.settings import ScoreOptions
from harness.engine.backend import Backend
from harness.engine.engine import Engine
from harness.judges.rubric import rate_reply
from harness.metrics.judging import judge_each
from harness.metrics.statistic import Scoring, turn_values
from harness.runs.results.fingerprint import replicate_id
from harness.runs.results.replies import Replies
from harness.studies.rating.reading import Grades
from harness.studies.rating.schema import Key


def stored_ratings(key: Key, folder: Path) -> tuple[dict[str, Grades], list[str]]:
    """What `--scorer rubric` left in the runs, by judge, and notes on the runs that cannot be read."""
    judges: defaultdict[str, Grades] = defaultdict(lambda: defaultdict(dict))
    notes = []
    for name, origin in key.systems.items():
        if origin.replicate is None:
            continue
        items = {
            (each.sample.id, each.sample.response): code for code, each in key.items.items() if each.system == name
        }
        try:
            run = Replies.open(folder / origin.run)
            if replicate_id(run.config) != origin.replicate:
                raise DataError(f"{run.folder.path} now holds another run.")
            for metric, described in run.metrics.items():
                if metric.startswith("rubric/") and (statistic := run.stored(metric)):
                    judge = judges[str(described.judge)]
                    for sample, grade in zip(run.samples, turn_values(statistic) or (), strict=True):
                        if grade is not None and (code := items.get((sample.id, sample.response))):
                            judge[code][metric.split("/")[1]] = grade
        except DataError as error:
            notes.append(f"No model's ratings of {name} were read. {error}")
    return dict(judges), notes


async def new_ratings(
    key: Key, codes: Sequence[str], backends: Mapping[str, Backend], use_cache: bool
) -> dict[str, Grades]:
    samples = [replace(key.items[code].sample, id=code) for code in codes]
    async with Engine(backends, use_cache=use_cache) as engine:
        verdicts = await judge_each(samples, Scoring(engine, ScoreOptions(), (), "the rated replies"), rate_reply)
        return {engine.signature("judge"): {code: each or {} for code, each in zip(codes, verdicts, strict=True)}}
