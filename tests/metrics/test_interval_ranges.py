"""Intervals stay inside a metric's range, and agree with the ranks."""

import math

import pytest
from scipy import stats

from harness import Statistic
from harness.leaderboard.boards import aggregate
from harness.leaderboard.cells import beats, full_name, margin_text, number, with_interval
from harness.leaderboard.schema import BoardRow
from harness.runs.results.schema import Metric
from harness.runs.results.summary import doubts, summarise
from tests.support.boards import OLD_EXPORTS, cells, only_board, ranks, scored
from tests.support.helpers import text_samples

BIAS = "labels:8#38f2dc18|bradley-terry|sweeps:20|invalid:left-out|scale:mean-1"
OVERLAPS = ("bleu2", "bleu2/sentence", "rouge_l", "cider")


def metric(value, margin=0.0, signature=BIAS, better="lower"):
    interval = {"value": value, "low": value - margin, "high": value + margin}
    return Metric(**interval, n=150, unscored=0, flags=[], signature=signature, better=better)


@pytest.mark.parametrize("reply", ["", "zzz qqq"])
def test_replies_that_share_no_word_with_any_reference_score_a_certain_zero(cli, reply):
    scored(cli, "none", lambda at: {"response": reply})
    (row,) = (row for row in only_board(cli)["rows"] if row["name"] == "none")
    assert {(row["metrics"][name]["low"], row["metrics"][name]["high"]) for name in OVERLAPS} == {(0, 0)}


def test_the_stored_intervals_are_narrowed_and_a_tie_with_the_floor_is_marked(cli):
    flags = ("--task", "esconv", OLD_EXPORTS)
    coct = next(row for row in only_board(cli, *flags)["rows"] if row["name"] == "coct")["metrics"]
    assert {coct[name]["high"] for name in (*OVERLAPS, "macro_f1")} == {0}
    bias = cells(cli, "bias", *flags)
    assert 0 < bias["constant"]["metric"]["value"] - bias["coct-distill"]["metric"]["value"] < 1e-7
    assert bias["coct-distill"]["behind_a_floor"]
    assert bias["coct-distill"]["rank"] == bias["constant"]["rank"]


def test_only_a_real_lead_beats_a_floor():
    assert not beats(metric(0.1 + 0.2, better="higher"), metric(0.3, better="higher"))
    assert beats(metric(0.0004, better="higher"), metric(0.0003, better="higher"))


def test_a_share_at_its_end_is_not_ranked_above_one_inside_its_interval(cli):
    scored(cli, "right")
    scored(cli, "nearly", lambda at: {"strategy": "xyz"[(at + 1) % 3]} if at % 12 == 0 else {})
    found = {name: cell["metric"] for name, cell in cells(cli, "accuracy").items()}
    assert found["right"]["low"] < found["nearly"]["value"] < found["right"]["value"] == 100
    assert ranks(only_board(cli), "accuracy") == {"right": 1, "nearly": 1}


@pytest.mark.parametrize(
    ("signature", "values", "bounds"),
    [
        (BIAS, (0.1, 2.5), (0, math.sqrt(7))),
        ("tok:whitespace|agg:mean", (1, 30), (0, pytest.approx(199.7, abs=0.1))),
        ("tok:nltk-words|variant:cider-d|agg:mean|scale:100", (100, 900), (0, 1000)),
    ],
)
def test_a_mean_of_stored_seeds_stays_in_range(signature, values, bounds):
    seeds = [BoardRow(name="a", metrics={"m": metric(value, 0.1, signature)}) for value in values]
    mean = aggregate(seeds, 30).metrics["m"]
    assert (mean.low, mean.high) == bounds


def test_the_interval_of_a_mean_of_seeds_is_welchs():
    values, dialogues = [10, 11, 15], [1, 9, 4, 12, 7]
    margin = stats.ttest_1samp(dialogues, 6.6).confidence_interval().high - 6.6
    pooled = aggregate([BoardRow(name="a", metrics={"m": metric(each, margin, "mine")}) for each in values], 5)
    low, high = stats.ttest_ind(values, dialogues, equal_var=False).confidence_interval()
    assert (pooled.metrics["m"].low, pooled.metrics["m"].high) == pytest.approx((low + 6.6, high + 6.6))


def test_a_seed_without_a_value_is_left_out_and_the_row_says_so():
    lacking = metric(0).model_copy(update={"value": None, "low": None, "high": None})
    scores = [{"all": metric(1), "one": metric(1), "none": lacking}, {"all": metric(2), "one": lacking}]
    pooled = aggregate([BoardRow(name="a", metrics=each) for each in scores], 30)
    assert {name: each.value for name, each in pooled.metrics.items()} == {"all": 1.5, "one": 1, "none": None}
    assert (pooled.partial, pooled.deviations) == ({"one": 1}, {"all": pytest.approx(0.5**0.5)})


def test_doubts_begin_below_30_dialogues_and_above_a_fifth_unscored():
    assert doubts(1, dialogues=30, scored=80, unscored=20) == []
    assert doubts(1, dialogues=29, scored=79, unscored=21) == ["few_dialogues", "many_unscored"]
    assert doubts(None, dialogues=0, scored=0, unscored=0) == []


@pytest.mark.parametrize(("unscored", "judged", "value"), [(2, True, 3), (3, True, None), (3, False, 3)])
def test_only_a_judges_score_is_withheld_if_most_turns_lack_it(unscored, judged, value):
    values = [2, 4, *[None] * unscored]
    samples = text_samples(["reply"] * len(values), ["reference"] * len(values))
    assert summarise(Statistic.mean(values, "mine"), samples, "higher", 100, judged).value == value


def test_a_plugins_own_range_holds_for_its_seeds_and_in_print():
    samples = text_samples("abcd", "abcd")
    statistics = [Statistic.mean(values, "mine", (-1, 1)) for values in ([0.9, 1, 0.8, 1], [0.2, 0.1, 0, 0.3])]
    seeds = [BoardRow(name="a", metrics={"m": summarise(each, samples, "higher", 100)}) for each in statistics]
    mean = aggregate(seeds, 4).metrics["m"]
    assert (mean.low, mean.high, margin_text(mean)) == (-1, 1, "+0.46/-1.54")


def test_a_small_score_keeps_its_digits_and_a_rounding_error_does_not():
    values = (0.00123, -0.000045, 0.0123, 0, 1e-16)
    assert [number(value) for value in values] == ["0.0012", "-0.000045", "0.012", "0.00", "0.00"]
    assert with_interval(0.034, 0.021, 0.047) == "0.034 [0.021, 0.047]"
    assert with_interval(0.5, 0.047, 0.953) == "0.50 [0.05, 0.95]"


def test_a_judges_reward_is_not_taken_for_the_heading_of_an_environments():
    assert full_name("reward") == "reward"


def test_an_arm_that_is_only_the_error_of_a_fit_shows_as_zero():
    assert (number(3.1e-8, beside=2.65), number(3.1e-8, beside=2e-7)) == ("0.00", "0.000000031")
