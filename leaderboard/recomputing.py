"""Measure runs again from their samples, where a board cannot rank what they store. No folder is written."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.records import Sample
from harness.engine.concurrency import run_blocking
from harness.leaderboard.entry import Entry
from harness.leaderboard.privacy import public_text
from harness.metrics.statistic import Statistic
from harness.runs.results.caveats import FLAG_NOTES
from harness.runs.results.eligibility import reviewed
from harness.runs.results.replies import Replies
from harness.runs.results.schema import Metric, Settings, family
from harness.runs.results.summary import summarise
from harness.runs.scoring import PLAIN_SUFFIX, free_scorers
from harness.studies.comparing.differences import measure_again

RECOMPUTED, EARLIER = "recomputed", "earlier_definition"


def on_one_definition(entries: Sequence[Entry]) -> list[Entry]:
    """The runs of one board, with one definition of each metric that needs no model, and ready for paired tests."""
    return list(map(_updated, entries, _outdated(entries)))


def _outdated(entries: Sequence[Entry]) -> list[set[str]]:
    """Each run's metrics to compute again. Runs that agree among themselves keep their scores, however old."""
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
        return [set() for _ in entries]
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
    return [old & wanted for old in outdated]


def _definition(signature: str) -> str:
    """The runs of a board share their simulated user."""
    return public_text(re.split(r"\|(?:simulator|environment):", signature)[0])


def _present_definitions(settings: Settings, turns: int, names: Collection[str]) -> dict[str, str]:
    """A signature depends on the number of turns and not on their words."""
    try:
        found = _measure(settings, [Sample("", "", "", "")] * turns, names)
    except HarnessError:  # its options are not this release's
        return {}
    return {name: _definition(statistic.signature) for name, statistic in found.items()}


def _measure(settings: Settings, samples: Sequence[Sample], names: Collection[str]) -> dict[str, Statistic]:
    scorers = [scorer for scorer in free_scorers() if scorer.name in names]
    return run_blocking(measure_again(scorers, samples, settings, settings.score.options()))


def _updated(entry: Entry, outdated: Collection[str]) -> Entry:
    """Without samples, an outdated score is flagged, and one that lacks its leave-one-out shifts goes unranked."""
    if not outdated and entry.result.metrics.keys() <= entry.leave_one_out.metrics.keys():
        return entry
    try:
        return _recomputed(entry, outdated)
    except HarnessError:
        result = entry.result.model_copy(deep=True)
        for scores in (result.metrics, *result.floors.values()):
            for metric in (scores[name] for name in outdated if name in scores):
                metric.flags = list(dict.fromkeys([*metric.flags, EARLIER]))
        return replace(entry, result=result)


def _recomputed(entry: Entry, outdated: Collection[str]) -> Entry:
    run, settings = Replies.open(entry.folder.path), entry.config.settings
    leave_one_out = entry.leave_one_out.model_copy(deep=True)

    def scores(system: Replies) -> dict[str, Metric]:
        known = leave_one_out.floors.get(system.stand_in, {}) if system.stand_in else leave_one_out.metrics
        names = [name for name in system.metrics if name in outdated or name not in known]
        statistics, fresh = _measure(settings, system.samples, names), {}
        for name in names:
            metric, statistic = system.metrics[name], statistics.get(name)
            if statistic and name in outdated:
                fresh[name] = summarise(statistic, system.samples, metric.better, settings.score.options().resamples)
                fresh[name].flags += [] if system.stand_in else [*run.flags(), RECOMPUTED]
            elif not statistic or statistic.signature != metric.signature:
                statistic = system.stored(name)
            if statistic:
                leave_one_out.add(name, statistic, system.samples, system.stand_in)
        return _replaced(system.metrics, fresh)

    replied = run.folder.floor_samples(run.samples)
    floors = {
        floor: scores(run.replaced_by(floor)) if floor in replied else {} if outdated else stored
        for floor, stored in run.floors.items()
    }
    notes = entry.result.notes + [FLAG_NOTES[RECOMPUTED]] * bool(outdated)
    result = entry.result.model_copy(update={"metrics": scores(run), "floors": floors, "notes": notes})
    return replace(entry, result=reviewed(result), leave_one_out=leave_one_out)


def _replaced(stored: Mapping[str, Metric], fresh: Mapping[str, Metric]) -> dict[str, Metric]:
    """A run that was scored again may already hold the fresh score under a longer name."""
    taken = {(family(name), metric.signature) for name, metric in fresh.items()}
    return {
        name: fresh.get(name, metric)
        for name, metric in stored.items()
        if name in fresh or (family(name), metric.signature) not in taken
    }
