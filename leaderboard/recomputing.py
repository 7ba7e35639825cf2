"""Bring the runs of one board to the present definition of each metric that needs no model. No folder is written."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.records import Sample
from harness.core.settings import ScoreOptions
from harness.engine.concurrency import run_blocking
from harness.engine.engine import Engine
from harness.leaderboard.entry import Entry
from harness.leaderboard.privacy import public_text
from harness.metrics.statistic import Statistic
from harness.runs.results.caveats import FLAG_NOTES
from harness.runs.results.eligibility import reviewed
from harness.runs.results.replies import Replies
from harness.runs.results.schema import Metric, Settings, family
from harness.runs.results.summary import summarise
from harness.runs.scoring import PLAIN_SUFFIX, apply_scorer, free_scorers, scoring_of, signed

RECOMPUTED, EARLIER = "recomputed", "earlier_definition"


def on_one_definition(entries: Sequence[Entry]) -> list[Entry]:
    """Runs that agree among themselves keep their stored scores, however old.

    Beside a score of the present definition, an older one is recomputed or, without its samples, flagged.
    """
    free = {scorer.name for scorer in free_scorers()}
    stored = [
        {name: each for name, each in entry.result.metrics.items() if name in free and "|code:" not in each.signature}
        for entry in entries
    ]
    mixed = {name for name in free if len({_definition(own[name].signature) for own in stored if name in own}) > 1}
    # The statistics for paired tests can be made again only under the present definition.
    untestable = {
        name
        for entry, own in zip(entries, stored, strict=True)
        for name in own.keys() - entry.leave_one_out.metrics.keys()
        if entry.folder.samples_file.exists()
    }
    held_twice = {name for name in free for entry in entries if name + PLAIN_SUFFIX in entry.result.metrics}
    if not (doubtful := mixed | untestable | held_twice):
        return list(entries)
    known: dict[str, dict[str, str]] = {}
    outdated = []
    for entry, own in zip(entries, stored, strict=True):
        settings, turns = entry.config.settings, entry.result.examples
        key = digest([settings.score.options().model_dump(), settings.task.language, settings.strategies, turns])
        known[key] = present = known.get(key) or _present_definitions(settings, turns, doubtful)
        outdated.append(
            {name for name in own.keys() & present.keys() if _definition(own[name].signature) != present[name]}
        )
    wanted = untestable.union(
        held_twice, *(mixed & own.keys() - old for own, old in zip(stored, outdated, strict=True))
    )
    return [
        _updated(entry, old & wanted) if old & wanted else entry for entry, old in zip(entries, outdated, strict=True)
    ]


def _definition(signature: str) -> str:
    """The runs of a board share their simulated user."""
    return public_text(signature.partition("|simulator:")[0])


def _present_definitions(settings: Settings, turns: int, names: Collection[str]) -> dict[str, str]:
    """A signature depends on the number of turns and not on their words."""
    try:
        found = run_blocking(_measure(settings, [Sample("", "", "", "")] * turns, names))
    except HarnessError:  # its options are not this release's
        return {}
    return {name: statistic.signature for name, statistic in found.items()}


async def _measure(settings: Settings, samples: Sequence[Sample], names: Collection[str]) -> dict[str, Statistic]:
    found: dict[str, Statistic] = {}
    async with Engine({}) as engine:
        scoring = scoring_of(settings, engine, _options(settings))
        for scorer in (scorer for scorer in free_scorers() if scorer.name in names):
            found |= await apply_scorer(scorer, samples, scoring)
    return found


def _options(settings: Settings) -> ScoreOptions:
    return settings.score.options()


def _updated(entry: Entry, names: Collection[str]) -> Entry:
    try:
        return _recomputed(entry, names)
    except HarnessError:
        result = entry.result.model_copy(deep=True)
        for scores in (result.metrics, *result.floors.values()):
            for metric in (scores[name] for name in names if name in scores):
                metric.flags = list(dict.fromkeys([*metric.flags, EARLIER]))
        return replace(entry, result=result)


def _recomputed(entry: Entry, names: Collection[str]) -> Entry:
    run, settings, leave_one_out = (
        Replies.open(entry.folder.path),
        entry.config.settings,
        entry.leave_one_out.model_copy(deep=True),
    )

    def scores(system: Replies) -> dict[str, Metric]:
        fresh = {}
        for name, statistic in run_blocking(_measure(settings, system.samples, system.metrics.keys() & names)).items():
            fresh[name] = metric = summarise(
                statistic, system.samples, system.metrics[name].better, _options(settings).resamples
            )
            metric.signature = signed(metric.signature, settings)
            metric.flags += [] if system.stand_in else [*run.flags(), RECOMPUTED]
            leave_one_out.add(name, statistic, system.samples, system.stand_in)
        return _replaced(system.metrics, fresh)

    floors = run.floors.keys() & run.folder.floor_samples(run.samples).keys()
    update = {
        "metrics": scores(run),
        "floors": {name: scores(run.replaced_by(name)) if name in floors else {} for name in run.floors},
        "notes": [*entry.result.notes, FLAG_NOTES[RECOMPUTED]],
    }
    return replace(entry, result=reviewed(entry.result.model_copy(update=update)), leave_one_out=leave_one_out)


def _replaced(stored: Mapping[str, Metric], fresh: Mapping[str, Metric]) -> dict[str, Metric]:
    """A run that was scored again may already hold the fresh score under a longer name."""
    taken = {(family(name), metric.signature) for name, metric in fresh.items()}
    return {
        name: fresh.get(name, metric)
        for name, metric in stored.items()
        if name in fresh or (family(name), metric.signature) not in taken
    }
