"""The regression that separates a gain in satisfaction from a change of style."""

import numpy as np
import pytest

from benchmarks.style import gain_apart_from_style, style


@pytest.mark.parametrize("own", [0, 0.5])
def test_it_recovers_the_gain_that_style_does_not_explain(own):
    dice = np.random.default_rng(0)
    changes = dice.normal(1, 1, (200, 3))
    gains = own + changes @ [0.3, 0.4, 0.2] + dice.normal(0, 0.1, 200)
    value, low, high = gain_apart_from_style(gains, changes, [str(turn // 2) for turn in range(200)])
    assert value == pytest.approx(own, abs=0.04) and low < own < high < low + 0.1


def test_style_is_length_a_question_and_a_word_for_a_feeling():
    assert style("Are you Worried?") == [pytest.approx(np.log(4)), True, True]
    assert style("Try a walk.")[1:] == [False, False]
