import numpy as np
import pytest
from scipy import stats

from harness import Statistic
from harness.metrics.intervals import estimate
from tests.support.helpers import measure, text_samples


@pytest.mark.parametrize("n", [2, 14])
def test_a_mean_gets_students_interval_over_dialogues(n):
    means = np.random.default_rng(0).normal(size=n)
    found = estimate(Statistic.mean(np.repeat(means, 10), "mean"), np.repeat(range(n), 10).astype(str), 20_000)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(), rel=0.02)
    assert (found.turns, found.dialogues) == (10 * n, n)


@pytest.mark.parametrize(
    ("signature", "value", "expected"),
    [
        ("scale:100", 0, (0, 30.85)),
        ("scale:100", 100, (69.15, 100)),
        ("scale:100", 50, (50, 50)),
        ("agg:mean|scale:100", 0, (0, 0)),
        ("paid:sum", 0, (0, 0)),
    ],
)
def test_only_a_share_of_none_or_all_gets_the_exact_binomial_bound(signature, value, expected):
    found = estimate(Statistic.mean([value] * 10, signature, (0, 100)), list("abcdefghij"), 100)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.01)


def test_one_dialogue_has_no_interval():
    found = estimate(Statistic.mean([1, 2], "mean"), ["a", "a"], 100)
    assert (found.value, found.low, found.high) == (1.5, None, None)


def test_unscored_turns_are_counted_and_left_out():
    statistic = Statistic.mean([4, None, 2, float("nan")], "mean")
    assert statistic.unscored == 2
    assert estimate(statistic, list("abcd"), 100).value == 3
    assert estimate(Statistic.mean([None], "mean"), ["a"], 100).value is None


@pytest.mark.parametrize("dialogues", [14, 195])
def test_intervals_cover_an_accuracy_whose_turns_are_correlated(dialogues):
    random, covered = np.random.default_rng(1), 0
    names = np.repeat(range(dialogues), 12).astype(str)
    for _ in range(400):
        hits = random.random((dialogues, 12)) < random.beta(3, 7, (dialogues, 1))
        found = estimate(Statistic.mean(hits.ravel().tolist(), "accuracy"), names, 200)
        covered += found.low <= 0.3 <= found.high
    assert 0.92 <= covered / 400 <= 0.98


def test_distinct2_intervals_cover_the_value_expected_at_that_size():
    random = np.random.default_rng(2)

    def draw():
        spreads = np.repeat(random.uniform(1.2, 1.8, 30), 4)
        replies = [" ".join(map(str, random.zipf(spread, 12))) for spread in spreads]
        return measure("distinct2", text_samples(replies, replies, np.repeat(range(30), 4)), tokenizer="spaces")

    estimates = [draw() for _ in range(300)]
    truth = np.mean([found.value for found in estimates])
    assert 0.92 <= np.mean([found.low <= truth <= found.high for found in estimates]) <= 0.99
