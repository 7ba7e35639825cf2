"""The analyses that need no model. Every scoring of a run brings them up to date."""

from collections import Counter
from collections.abc import Mapping, Sequence

from harness.core.errors import DataError
from harness.core.records import INVALID
from harness.core.storage import read_file
from harness.metrics.diversity import distinct2
from harness.metrics.statistic import PER_CONVERSATION, Scoring, Statistic, turn_values
from harness.runs.analysis.schema import Analyses, Group
from harness.runs.analysis.strategies import confusion, per_strategy
from harness.runs.analysis.transitions import tag_statistics, transitions
from harness.runs.results.eligibility import FORMAT_FAILURES
from harness.runs.results.folder import RunFolder
from harness.runs.results.replies import Replies
from harness.runs.results.schema import Metric, family
from harness.runs.results.summary import summarise

RESAMPLES = 200  # there are many groups, and every run pays for them
OF_THE_WHOLE = ("few_dialogues", "many_unscored", FORMAT_FAILURES)


def stored_analyses(folder: RunFolder) -> Analyses:
    try:
        return read_file(folder.analyses_file, Analyses) if folder.analyses_file.exists() else Analyses()
    except DataError as error:
        raise DataError(f"{error} Without that file, the analyses are made anew.") from error


def analyse(run: Replies, statistics: Mapping[str, Statistic], scoring: Scoring) -> Analyses:
    """`statistics` are those just computed. The groups keep the other metrics that they had."""
    samples, labels, earlier = run.samples, run.config.settings.strategies, stored_analyses(run.folder)
    divisible = {name: each for name, each in statistics.items() if _is_divisible(name, each)}

    def groups(keys: Sequence[str | None], order: Sequence[str], known: Mapping[str, Group]) -> dict[str, Group]:
        found = {}
        for key in filter(set(keys).__contains__, order):
            members = [own == key for own in keys]
            metrics = {name: _within(run, name, each, members, scoring) for name, each in divisible.items()}
            found[key] = Group(turns=sum(members), metrics=(known[key].metrics if key in known else {}) | metrics)
        return found

    matrix, tags = confusion(samples, labels), tag_statistics(samples)
    rounds = _rounds(run)
    return Analyses(
        confusion=matrix,
        strategies=per_strategy(matrix) if matrix else {},
        by_gold_strategy=groups([each.gold_strategy for each in samples], labels, earlier.by_gold_strategy),
        by_predicted_strategy=groups(
            [each.strategy for each in samples], [*labels, INVALID], earlier.by_predicted_strategy
        ),
        by_round=groups(rounds, list(dict.fromkeys(rounds)), earlier.by_round),
        transitions=transitions(samples, labels, tags),
        tags=tags,
        values=earlier.values,
    )


def _is_divisible(name: str, statistic: Statistic) -> bool:
    """Whether a metric means the same on some of the turns."""
    is_pooled = family(name) in ("bleu2", "distinct2")
    is_mean = turn_values(statistic) is not None and PER_CONVERSATION not in statistic.signature
    return bool(statistic.counted.any()) and (is_pooled or is_mean)


def _within(run: Replies, name: str, statistic: Statistic, members: Sequence[bool], scoring: Scoring) -> Metric:
    whole, samples = run.metrics[name], run.samples
    if family(name) == "distinct2":  # a bigram is distinct only within its own set
        samples = [sample for sample, is_member in zip(samples, members, strict=True) if is_member]
        part = distinct2(samples, scoring)
    else:
        part = statistic.where(members)
    metric = summarise(part, samples, whole.better, RESAMPLES, whole.judge is not None)
    metric.flags = list(dict.fromkeys([*metric.flags, *(flag for flag in whole.flags if flag not in OF_THE_WHOLE)]))
    return metric


def _rounds(run: Replies) -> list[str]:
    """Each simulated reply's number within its conversation."""
    seen: Counter[str] = Counter()
    numbers = []
    for sample in run.samples if run.config.settings.is_simulated else ():
        seen[sample.dialogue] += 1
        numbers.append(str(seen[sample.dialogue]))
    return numbers
