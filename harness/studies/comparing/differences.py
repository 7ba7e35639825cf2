"""A comparison's metrics: each one's difference with both sides measured alike, or what a judge's verdicts say."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import get_args

from harness.core.errors import ConfigError
from harness.core.plugins import Better
from harness.core.records import Sample, clusters
from harness.core.settings import ScoreOptions
from harness.engine.engine import Engine
from harness.metrics.intervals import counted_dialogues
from harness.metrics.paired import Measured, holm, leave_one_out, paired_test
from harness.metrics.scorer import ScorerSpec
from harness.metrics.statistic import Statistic, mean_where, turn_values
from harness.metrics.tokens import Tokeniser
from harness.runs.resolve.lookup import DEFAULT_SCORERS, choose_scorers
from harness.runs.resolve.models import check_scorers
from harness.runs.results.eligibility import FORMAT_FAILURES, takes_a_rank, with_failures
from harness.runs.results.replies import REFERENCE, Replies
from harness.runs.results.schema import Metric, Settings, family
from harness.runs.results.summary import doubts, is_mostly_unscored, measured, stored_leave_one_out, summarise
from harness.runs.scoring import apply_scorer, free_scorers, scoring_of, signed
from harness.studies.comparing.pairwise import Pair
from harness.studies.comparing.schema import Difference, JudgedPair, Outcome
from harness.studies.comparing.sides import Side

WITHOUT_REFERENCES = ("distinct1", "distinct2", "length")
NOT_KEPT = "a run lacks its turns' scores, which `harness score` with the same --judge or --scorer adds"
NOT_ON_BOTH = "not every run was scored this way. `harness score` with one --judge or --scorer on each adds it"
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
PERCENT = (0, 100)
CARRIED_OVER = ("judge_is_reward", "model_rated", FORMAT_FAILURES)


@dataclass(frozen=True)
class Column:
    """One metric on every run, A's and then B's."""

    statistics: Sequence[Statistic]
    better: Better
    flags: Sequence[str] = ()
    judged: bool = False

    @classmethod
    def of(cls, statistics: Sequence[Statistic], stored: Sequence[Metric]) -> "Column":
        flags = [flag for metric in stored for flag in metric.flags if flag in CARRIED_OVER]
        return cls(statistics, stored[0].better, flags, stored[0].judge is not None)


async def differences(
    a: Side, b: Side, named: Sequence[str], options: ScoreOptions
) -> tuple[dict[str, Difference], dict[str, str]]:
    """The differences, and why the runs' other metrics have none. No model is called."""
    runs, columns, left_out = [*a, *b], {}, {}
    whole: dict[str, Difference] = {}
    check_scorers(scorers := _scorers(runs, named), {}, options)
    for scorer in scorers:
        scored = [await measure_again([scorer], run.samples, run.config.settings, options) for run in runs]
        for name in scored[0]:
            statistics = [each[name] for each in scored if name in each]
            if len(statistics) == len(runs) and len({each.signature for each in statistics}) == 1:
                columns[name] = Column(statistics, scorer.better)
            else:
                left_out[name] = NOT_ON_BOTH
    settled = {(family(name), column.statistics[0].signature) for name, column in columns.items()}
    # What a run stores under one of these names may follow an earlier definition, and has just been recomputed.
    recomputed = columns.keys() & {scorer.name for scorer in free_scorers()}
    for run in runs if b[0].stand_in != REFERENCE else ():
        for name, metric in run.metrics.items():
            if name in recomputed and "|code:" not in metric.signature:
                continue
            if metric.value is not None and (key := (family(name), metric.signature)) not in settled:
                settled.add(key)
                name = name if name not in columns | whole | left_out else f"{name}/{metric.judge or len(settled)}"
                if not all(names := _names_of(key, runs)):
                    left_out[name] = NOT_ON_BOTH
                elif column := _stored(runs, names):
                    columns[name] = column
                elif as_stored := _as_stored(runs, names, len(a)):
                    whole[name] = as_stored
                else:
                    left_out[name] = NOT_KEPT
    found = {name: difference(column, a, b, options.resamples) for name, column in columns.items()} | whole
    for side in (a, b):
        flagged = sum((run.flagged_turns() for run in side), Counter[str]())
        found = with_failures(found, flagged, sum(len(run.samples) for run in side))
    for name, adjusted in holm({name: each.p for name, each in found.items() if takes_a_rank(each.flags)}).items():
        found[name].p_adjusted = adjusted
    return found, left_out


async def measure_again(
    scorers: Sequence[ScorerSpec], samples: Sequence[Sample], settings: Settings, options: ScoreOptions
) -> dict[str, Statistic]:
    """A stored run's statistics under scorers that need no model, with the signatures that a new run would store."""
    found: dict[str, Statistic] = {}
    async with Engine({}) as engine:
        for scorer in scorers:
            found |= await apply_scorer(scorer, samples, scoring_of(settings, engine, options))
    return {name: replace(each, signature=signed(each.signature, settings)) for name, each in found.items()}


def share_dialogues(runs: Sequence[Replies]) -> bool:
    """Files that were scored against their own references may group the same turns differently."""
    return len({frozenset(sample.dialogue for sample in run.samples) for run in runs}) == 1


def _scorers(runs: Sequence[Replies], named: Sequence[str]) -> list[ScorerSpec]:
    """Those that need no model: the built-in ones that every run has, and any that the user names."""
    shared = [scorer.name for scorer in free_scorers() if all(scorer.name in run.metrics for run in runs)]
    settings = runs[0].config.settings
    scorers = choose_scorers(*shared, *named, simulated=settings.is_simulated, environment=settings.environment)
    # A default that a run was made without stays out, as on the site, since it would change Holm's correction.
    lacking = set(DEFAULT_SCORERS) - {*shared, *map(str.lower, named)}
    scorers = [scorer for scorer in scorers if scorer.name not in lacking or runs[-1].stand_in == REFERENCE]
    if costly := next((scorer for scorer in scorers if scorer.roles or scorer.reads_corpus), None):
        raise ConfigError(
            f"'{costly.name}' {'calls a model' if costly.roles else 'reads the corpus'}. "
            "Add it to both runs with `harness score`, then compare without --scorer."
        )
    if runs[-1].stand_in == REFERENCE:  # which would score perfectly against itself
        usual = {"meteor", *(scorer.name for scorer in choose_scorers())} - set(WITHOUT_REFERENCES)
        return [scorer for scorer in scorers if scorer.name not in usual]
    return scorers


def _names_of(key: tuple[str, str], runs: Sequence[Replies]) -> list[str]:
    """What each run calls the metric of this family and signature. Empty for a run that lacks it."""
    return [
        next((name for name, each in run.metrics.items() if (family(name), each.signature) == key), "") for run in runs
    ]


def _stored(runs: Sequence[Replies], names: Sequence[str]) -> Column | None:
    """A judge's or a plugin's scores, if every run keeps those of its turns."""
    statistics = [kept for run, name in zip(runs, names, strict=True) if (kept := run.stored(name))]
    metrics = [run.metrics[name] for run, name in zip(runs, names, strict=True)]
    return Column.of(statistics, metrics) if len(statistics) == len(runs) else None


def _as_stored(runs: Sequence[Replies], names: Sequence[str], of_a: int) -> Difference | None:
    """A metric that is no mean, such as perplexity, is compared whole, and so only if no turn is unscored."""
    metrics, scores = [run.metrics[name] for run, name in zip(runs, names, strict=True)], []
    for run, name, metric in zip(runs, names, metrics, strict=True):
        stored = stored_leave_one_out(run.folder)
        shifts = (stored.floors.get(run.stand_in, {}) if run.stand_in else stored.metrics).get(name, [])
        is_comparable = len(shifts) == len(set(clusters(run.samples))) and share_dialogues(runs)
        if metric.n and (metric.unscored or not is_comparable):
            return None
        scores.append(measured(metric, shifts))
    flags = list(dict.fromkeys(flag for metric in metrics for flag in metric.flags))
    about = metrics[0].model_dump(include={"n", "unscored", "signature", "better"})
    return Difference.model_validate(paired_test(scores[:of_a], scores[of_a:]) | about | {"flags": flags})


def difference(column: Column, a: Side, b: Side, resamples: int) -> Difference:
    runs = [*a, *b]
    statistics, unscored = _on_common_ground(column.statistics, runs)
    can_pair, scores, counted = share_dialogues(runs), [], set[str]()
    for statistic, run in zip(statistics, runs, strict=True):
        dialogues = clusters(run.samples)
        shifts = leave_one_out(statistic, dialogues) if can_pair else []
        scores.append(measured(summarise(statistic, run.samples, column.better, resamples), shifts))
        counted.update(counted_dialogues(statistic, dialogues))
    found = paired_test(scores[: len(a)], scores[len(a) :])
    turns = min(int(statistic.counted.sum()) for statistic in statistics)
    if column.judged and is_mostly_unscored(turns, unscored):
        found = dict.fromkeys(found)
    flags = [
        *(flag for statistic in statistics for flag in statistic.flags),
        *doubts(found["value"], len(counted), turns, unscored),
        *(flag for run in runs for flag in run.flags()),
        *column.flags,
    ]
    return Difference(
        **found,
        n=turns,
        unscored=unscored,
        flags=list(dict.fromkeys(flags)),
        signature=statistics[0].signature,
        better=column.better,
    )


def _on_common_ground(statistics: Sequence[Statistic], runs: Sequence[Replies]) -> tuple[Sequence[Statistic], int]:
    """A mean keeps only what every run has a score for, or a side could gain from its failures.

    Simulated conversations share nothing but their openings, so those are matched whole.
    """
    if any(turn_values(statistic) is None for statistic in statistics):
        return statistics, max(statistic.unscored for statistic in statistics)
    simulated = runs[0].config.settings.is_simulated
    keys = [[sample.dialogue if simulated else sample.id for sample in run.samples] for run in runs]
    scored = [
        {key for key, counted in zip(own, statistic.counted, strict=True) if counted}
        for own, statistic in zip(keys, statistics, strict=True)
    ]
    common = set.intersection(*scored)
    if not all(scored):  # the metric does not apply to a side, and the other keeps its value
        return statistics, max(statistic.unscored for statistic in statistics)
    kept = [statistic.where([key in common for key in own]) for own, statistic in zip(keys, statistics, strict=True)]
    lost = (
        each.unscored + int(each.counted.sum() - rest.counted.sum())
        for each, rest in zip(statistics, kept, strict=True)
    )
    return kept, max(lost)


def judged_metrics(
    pairs: Sequence[Pair], judged: Sequence[JudgedPair], signature: str, words: Tokeniser, resamples: int
) -> dict[str, Difference]:
    """Shares are of the pairs that have both verdicts."""
    lengths = {pair.id: [fmean(len(words.split(reply)) for reply in side) for side in pair.replies] for pair in pairs}
    opening_of = {pair.id: pair.opening for pair in pairs}
    openings = [opening_of[pair.id] for pair in judged]
    unscored = sum(pair.outcome is None for pair in judged)
    has_value = not is_mostly_unscored(len(judged) - unscored, unscored)

    def share(holds: Callable[[JudgedPair], float | None]) -> Statistic:
        values = [holds(pair) if pair.outcome else None for pair in judged]
        applies = [value is not None and has_value for value in values]
        statistic = mean_where([value and 100 * value for value in values], applies, f"{signature}|scale:100", PERCENT)
        return replace(statistic, unscored=unscored)

    def longer_won(pair: JudgedPair) -> bool | None:
        a, b = lengths[pair.id]
        return None if pair.outcome == "tie" or a == b else (a > b) == (pair.outcome == "win")

    def chose_first(pair: JudgedPair) -> float | None:
        orders = ((pair.a_first, "win"), (pair.b_first, "lose"))
        choices = [verdict.outcome == first for verdict, first in orders if verdict.outcome != "tie"]
        return fmean(choices) if choices else None

    def reported(statistic: Statistic, better: Better = "neither") -> Difference:
        return Difference(**summarise(statistic, openings, better, resamples).model_dump())

    def tested(statistic: Statistic) -> Measured:
        own, shifts = reported(statistic), leave_one_out(statistic, clusters(openings))
        # Both sides come from the same pairs, so a side's own interval counts only if no dialogue moves it.
        return Measured(own.value, shifts, None if any(shifts) else own.margin, statistic.bounds)

    def contrast(a: Statistic, b: Statistic, better: Better) -> Difference:
        return reported(a, better).model_copy(update=paired_test([tested(a)], [tested(b)]))

    win, tie, lose = (share(lambda pair, wanted=wanted: pair.outcome == wanted) for wanted in OUTCOMES)  # type: ignore[misc]
    length_a, length_b = (
        Statistic.mean([lengths[pair.id][side] for pair in judged], f"{words.signature}|agg:mean") for side in (0, 1)
    )
    margin = contrast(win, lose, "higher")
    return {
        "win": reported(win, "higher"),
        "tie": reported(tie),
        "lose": reported(lose, "lower"),
        "margin": margin.model_copy(update={"p_adjusted": margin.p}),
        "flip_rate": reported(share(lambda pair: pair.a_first.outcome != pair.b_first.outcome)),
        "first_chosen": reported(share(chose_first)),
        "longer_wins": reported(share(longer_won)),
        "length": contrast(length_a, length_b, "neither").model_copy(update={"p": None}),
    }


def outcomes_by_cluster(pairs: Sequence[Pair], judged: Sequence[JudgedPair]) -> dict[str, tuple[int, int, int]]:
    cluster_of = dict(zip((pair.id for pair in pairs), clusters(pair.opening for pair in pairs), strict=True))
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair in judged:
        if pair.outcome:
            counts[cluster_of[pair.id]][pair.outcome] += 1
    return {cluster: (each["win"], each["tie"], each["lose"]) for cluster, each in counts.items()}
