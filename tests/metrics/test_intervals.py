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
        ("agg:mean|scale:100", 0, (0, 0)),
        ("paid:sum", 0, (0, 0)),
    ],
)
def test_at_an_end_of_its_range_only_a_share_gets_the_exact_binomial_bound(signature, value, expected):
    found = estimate(Statistic.mean([value] * 10, signature, (0, 100)), list("abcdefghij"), 100)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.01)


def share(hits, dialogues):
    return estimate(Statistic.mean(100.0 * np.ravel(hits), "scale:100", (0, 100)), list(map(str, dialogues)), 1000)


@pytest.mark.parametrize(("hits", "n"), [(1, 30), (2, 30), (9, 30), (29, 30), (3, 5), (124, 130)])
def test_a_few_successes_or_failures_get_the_exact_binomial_interval(hits, n):
    found = share(np.arange(n) < hits, range(n))
    assert (found.low / 100, found.high / 100) == pytest.approx(stats.binomtest(hits, n).proportion_ci())


def test_turns_that_only_repeat_their_dialogues_outcome_do_not_narrow_a_share():
    once, repeated = (share(np.repeat(np.arange(30) < 2, turns), np.repeat(range(30), turns)) for turns in (1, 8))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_a_success_rate_is_covered_whatever_it_is():
    found = [share(np.arange(30) < hits, range(30)) for hits in range(31)]
    for truth in range(1, 100):
        covering = [hits for hits, each in enumerate(found) if each.low <= truth <= each.high]
        assert stats.binom.pmf(covering, 30, truth / 100).sum() > 0.93, truth


def test_a_rare_outcome_of_correlated_turns_is_covered():
    random, names = np.random.default_rng(1), np.repeat(range(14), 12)
    found = [share(random.random((14, 12)) < random.beta(0.3, 9.7, (14, 1)), names) for _ in range(300)]
    assert np.mean([each.low <= 3 <= each.high for each in found]) > 0.93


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
