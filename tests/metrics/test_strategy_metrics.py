import random

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from harness import INVALID, Sample
from harness.metrics.strategy import preferences
from tests.support.helpers import measure, statistic_of

LABELS = ("a", "b", "c", "d")


def labelled(pairs):
    return [Sample(str(at), str(at), "", "", predicted, gold) for at, (gold, predicted) in enumerate(pairs)]


def from_confusion(matrix):
    return labelled((LABELS[gold], LABELS[guess]) for (gold, guess), n in np.ndenumerate(matrix) for _ in range(n))


@pytest.mark.parametrize(
    ("matrix", "expected_preferences", "expected_bias", "degenerate"),
    [
        ([[5, 3], [1, 5]], [0.5, 1.5], 0.5, False),
        ([[5, 2, 1], [4, 3, 1], [3, 2, 2]], [1.64, 0.8703, 0.4897], 0.4785, False),
        ([[5, 2, 1, 0], [4, 3, 1, 0], [3, 2, 2, 0], [3, 2, 2, 0]], [2.1866, 1.1604, 0.6529, 0], 0.7991, True),
        (np.eye(4, dtype=int) * 5, [1, 1, 1, 1], 0, False),
        ([[5, 0, 0, 0]] * 4, [4, 0, 0, 0], 1.7321, True),
    ],
)
def test_the_bias_fixtures(matrix, expected_preferences, expected_bias, degenerate):
    assert preferences(np.array(matrix, float)) == pytest.approx(expected_preferences, abs=1e-4)
    samples = from_confusion(matrix)
    assert measure("bias", samples, LABELS).value == pytest.approx(expected_bias, abs=1e-4)
    assert ("degenerate" in statistic_of("bias", samples, LABELS).flags) == degenerate


def test_accuracy_and_f1_equal_scikit_learn_with_invalid_and_unused_labels():
    dice = random.Random(0)
    pairs = [(dice.choice("abc"), dice.choice(["a", "b", "c", INVALID])) for _ in range(200)]
    gold, predicted = zip(*pairs, strict=True)
    samples = labelled([*pairs, (None, "a")])
    assert measure("accuracy", samples, LABELS).value == pytest.approx(100 * accuracy_score(gold, predicted))
    expected = f1_score(gold, predicted, labels=LABELS, average="macro", zero_division=0)
    assert measure("macro_f1", samples, LABELS).value == pytest.approx(100 * expected)
    assert measure("accuracy", samples, LABELS).turns == 200


def test_bias_leaves_out_and_counts_invalid_predictions():
    samples = from_confusion([[5, 3], [1, 5]]) + labelled([("c", INVALID)] * 3 + [(None, "d")])
    assert measure("bias", samples, LABELS).value == pytest.approx(0.5, abs=1e-4)
    assert statistic_of("bias", samples, LABELS).unscored == 3


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "bias"])
def test_not_applicable_is_never_zero(name):
    assert measure(name, labelled([("a", None), ("b", None)]), LABELS).value is None
    assert measure(name, labelled([(None, "a"), (None, "b")]), LABELS).value is None


def test_bias_ranges_up_to_that_of_always_choosing_one_of_the_labels_in_use():
    samples = from_confusion([[5, 0, 0]] * 3)
    assert statistic_of("bias", samples, LABELS).bounds == pytest.approx((0, np.std([3, 0, 0])))


def test_bias_needs_two_labels():
    assert measure("bias", labelled([("a", "a")] * 3), LABELS).value is None


def test_skipping_a_turn_counts_as_wrong():
    assert measure("accuracy", labelled([("a", "a"), ("b", None)]), LABELS).value == 50


def test_bias_near_its_noise_floor_is_flagged():
    assert "near_noise_floor" in statistic_of("bias", from_confusion([[5, 3], [1, 5]]), LABELS).flags
    assert not statistic_of("bias", from_confusion([[50, 90], [30, 50]]), LABELS).flags
