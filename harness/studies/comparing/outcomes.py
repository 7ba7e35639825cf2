"""What a judge's verdicts say of two systems, and of the judge."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import get_args

from harness.core.plugins import Better
from harness.metrics.paired import Measured, leave_one_out, paired_test
from harness.metrics.statistic import Statistic, mean_where
from harness.metrics.tokens import Tokeniser
from harness.runs.results.summary import is_mostly_unscored, summarise
from harness.studies.comparing.pairwise import Pair
from harness.studies.comparing.schema import Difference, JudgedPair, Outcome

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
PERCENT = (0, 100)


def judged_metrics(
    pairs: Sequence[Pair], judged: Sequence[JudgedPair], signature: str, words: Tokeniser, resamples: int
) -> dict[str, Difference]:
    """Shares are of the pairs that have both verdicts."""
    lengths = {pair.id: [fmean(len(words.split(reply)) for reply in side) for side in pair.replies] for pair in pairs}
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
        return Difference(**summarise(statistic, judged, better, resamples).model_dump())

    def contrast(a: Statistic, b: Statistic, better: Better) -> Difference:
        dialogues = [pair.dialogue for pair in judged]
        # Both come from the same pairs, so neither one's own interval is a limit to the test.
        sides = ([Measured(reported(each).value, leave_one_out(each, dialogues), None, each.bounds)] for each in (a, b))
        return reported(a, better).model_copy(update=paired_test(*sides))

    win, tie, lose = (share(lambda pair, wanted=wanted: pair.outcome == wanted) for wanted in OUTCOMES)  # type: ignore[misc]
    length_a, length_b = (
        Statistic.mean([lengths[pair.id][side] for pair in judged], f"{words.signature}|agg:mean") for side in (0, 1)
    )
    wins, losses, margin = reported(win, "higher"), reported(lose, "lower"), contrast(win, lose, "higher")
    # Where no dialogue differs from another, the shares bound it.
    if not margin.margin and margin.p is not None and margin.value is not None:
        reach = (wins.margin or 0) + (losses.margin or 0)
        margin.low, margin.high = max(-100, margin.value - reach), min(100, margin.value + reach)
    return {
        "win": wins,
        "tie": reported(tie),
        "lose": losses,
        "margin": margin.model_copy(update={"p_adjusted": margin.p}),
        "flip_rate": reported(share(lambda pair: pair.a_first.outcome != pair.b_first.outcome)),
        "first_chosen": reported(share(chose_first)),
        "longer_wins": reported(share(longer_won)),
        "length": contrast(length_a, length_b, "neither").model_copy(update={"p": None}),
    }


def outcomes_by_dialogue(judged: Sequence[JudgedPair]) -> dict[str, tuple[int, int, int]]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair in judged:
        if pair.outcome:
            counts[pair.dialogue][pair.outcome] += 1
    return {dialogue: (each["win"], each["tie"], each["lose"]) for dialogue, each in counts.items()}
