"""One row for the seeds of a configuration."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev

from harness.leaderboard.schema import Aggregate, BoardRow
from harness.metrics.intervals import Error
from harness.runs.results.eligibility import FORMAT_FAILURES, with_failures
from harness.runs.results.schema import Metric
from harness.runs.results.summary import doubts

COUNTED_ANEW = (FORMAT_FAILURES, "many_unscored")
"""They depend on a share of the turns, which here are those of all the seeds."""


def aggregate(seeds: Sequence[BoardRow], dialogues: int) -> Aggregate:
    names = dict.fromkeys(name for row in seeds for name in row.metrics)
    columns = {name: [row.metrics[name] for row in seeds if name in row.metrics] for name in names}
    values = {name: [each.value for each in column if each.value is not None] for name, column in columns.items()}
    flagged, turns = sum((Counter(row.flagged_turns) for row in seeds), Counter()), sum(row.turns for row in seeds)
    return Aggregate(
        name=seeds[0].name if len({row.name for row in seeds}) == 1 else ", ".join(row.name for row in seeds),
        metrics=with_failures({name: _mean(columns[name], values[name], dialogues) for name in names}, flagged, turns),
        model=seeds[0].model,
        flagged_turns=flagged,
        turns=turns,
        variant=seeds[0].variant,
        configuration=seeds[0].configuration,
        family=seeds[0].family,
        usage={count: sum(row.usage.get(count, 0) for row in seeds) for count in seeds[0].usage},
        measured={
            name: [each for row in seeds for each in row.measured.get(name, []) if each.value is not None]
            for name in names
        },
        folders=[row.folder for row in seeds if row.folder],
        deviations={name: stdev(each) for name, each in values.items() if len(each) > 1},
        partial={name: len(each) for name, each in values.items() if 0 < len(each) < len(seeds)},
    )


def _mean(metrics: Sequence[Metric], values: Sequence[float], dialogues: int) -> Metric:
    """The seeds share their dialogues, so that error does not shrink with more of them. Their spread adds to it."""
    value, low, high = fmean(values) if values else None, None, None
    widest = max(metrics, key=lambda metric: metric.bounds[1])  # bias's range grows with the strategies in use
    margins = [margin for metric in metrics if (margin := metric.margin) is not None]
    if value is not None and margins:
        margin = (Error.behind(fmean(margins), dialogues) + Error.of_seeds(values)).margin
        lowest, highest = widest.bounds
        low, high = max(lowest, value - margin), min(highest, value + margin)
    n, unscored = sum(metric.n for metric in metrics), sum(metric.unscored for metric in metrics)
    flags = [flag for metric in metrics for flag in metric.flags if flag not in COUNTED_ANEW]
    flags = list(dict.fromkeys([*flags, *doubts(value, dialogues, n, unscored)]))
    update = {"value": value, "low": low, "high": high, "n": n, "unscored": unscored, "flags": flags}
    return widest.model_copy(update=update)
