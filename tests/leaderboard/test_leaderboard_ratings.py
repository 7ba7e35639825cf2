import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import harness
from harness.leaderboard.ratings import fit_ratings
from harness.metrics.bradley_terry import strengths
from tests.support.boards import judged
from tests.support.runs import prefers_longer, run, saying
from tests.support.scripted import script


def test_strengths_are_those_of_a_logistic_regression():
    wins = np.random.default_rng(0).integers(1, 30, (5, 5)) * (1 - np.eye(5))
    winners, losers = np.nonzero(wins)
    design = np.eye(5)[winners] - np.eye(5)[losers]
    model = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-10).fit(
        np.vstack([design, -design]), [1] * 20 + [0] * 20, np.tile(wins[winners, losers], 2)
    )
    assert strengths(wins) == pytest.approx(model.coef_[0] - model.coef_.mean(), abs=1e-4)


def test_odds_of_ten_to_one_are_400_points_and_a_tie_is_half_a_win():
    """With the one tie that is added, a has 20 wins and b has 2."""
    (league,) = fit_ratings([judged("b", "a", [(1, 0, 9), (0, 1, 10)])])
    assert {each.system.name: each.rating.value for each in league} == pytest.approx({"a": 1200, "b": 800})
    assert all(each.rating.low < each.rating.value < each.rating.high for each in league)
    assert league[0].rating.flags == ["few_dialogues"]


@pytest.mark.parametrize("outcomes", [[(0, 2, 0)] * 40, [(3, 0, 1)]])
def test_nothing_but_ties_or_a_single_dialogue_gives_no_interval(outcomes):
    ((first, _),) = fit_ratings([judged("a", "b", outcomes)])
    assert first.rating.low is None


def test_one_pair_that_depends_on_order_flags_every_rating_and_one_without_a_share_is_left_out():
    pairs = [judged(a, b, [(2, 1, 0), (1, 0, 1)]) for a, b in ("ab", "bc", "cd", "ee")]
    pairs[0].metrics["win"].flags, pairs[2].metrics["win"].value = ["order_dependent"], None
    (league,) = fit_ratings(pairs)
    assert [each.system.name for each in league if "order_dependent" in each.rating.flags] == ["a", "b", "c"]
    assert len(league) == 3


def test_intervals_cover_the_true_ratings():
    random, truth, covered = np.random.default_rng(0), {"x": 1087, "y": 1000, "z": 913}, []
    for _ in range(100):
        pairs = []
        for a, b in ("xy", "yz", "xz"):
            chance = 1 / (1 + 10 ** ((truth[b] - truth[a]) / 400))
            won = random.binomial(6, random.beta(4 * chance, 4 * (1 - chance), 40))
            pairs.append(judged(a, b, [(each, 0, 6 - each) for each in won]))
        (league,) = fit_ratings(pairs)
        covered += [e.rating.low <= truth[e.system.name] <= e.rating.high for e in league]
    assert 0.92 <= np.mean(covered) <= 0.98


def test_only_systems_that_one_judge_links_are_rated_together():
    mixed = [(2, 1, 0), (1, 0, 1)]
    pairs = [
        judged("a", "b", mixed),
        judged("b", "c", mixed),
        judged("d", "e", mixed),
        judged("a", "d", mixed, "other"),
    ]
    leagues = [[each.system.name for each in league] for league in fit_ratings(pairs)]
    assert leagues == [["a", "b", "c"], ["d", "e"], ["a", "d"]]


def test_an_unbeaten_system_gets_no_interval():
    ((first, _),) = fit_ratings([judged("a", "b", [(3, 0, 0)] * 40)])
    assert (first.system.name, first.rating.low, first.rating.flags) == ("a", None, ["unbeaten"])


def test_the_leaderboard_finds_verdicts_and_counts_each_pair_once(cli):
    a, b, judge = run("a"), saying("b", "Hi."), script("judge", prefers_longer)
    for first, second in ((a, b), (b, a), (a, "reference"), (b, "reference")):
        harness.compare(first, second, judge=judge)
    harness.compare(a, b)
    (a.folder / "comparisons/damaged.json").write_text("{")
    found = cli("leaderboard --json").json
    (board,) = found["boards"]
    assert len(board["comparisons"]) == 3
    assert [(each["system"]["name"], each["rating"]["n"]) for each in board["ratings"][0]] == [
        ("reference", 86),
        ("a", 86),
        ("b", 86),
    ]
    assert list(found["skipped"]) == ["runs/a/comparisons/damaged.json"]
    assert all(part in cli("leaderboard").out for part in ("against reference", "bradley-terry"))


def test_seeds_of_one_configuration_share_a_row(cli):
    seeds = [run("a", seed=seed, out=f"runs/{seed}").metrics["bleu2"] for seed in range(3)]
    shutil.copytree("runs/0", "runs/copy")
    run("b")
    (board,) = cli("leaderboard --json").json["boards"]
    (pooled,) = board["aggregates"]
    values, mean = [seed.value for seed in seeds], pooled["metrics"]["bleu2"]
    assert (mean["value"], pooled["deviations"]["bleu2"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert mean["high"] - mean["value"] > 0.9 * np.mean([seed.margin for seed in seeds])
    assert "3 seeds" in cli("leaderboard").out


def test_verdicts_on_replies_that_are_gone_are_skipped(cli):
    harness.compare(run("a"), saying("b", "Hi."), judge=script("judge", prefers_longer))
    shutil.rmtree("runs/b")
    assert len(cli("leaderboard --json").json["boards"][0]["comparisons"]) == 1
    saying("b", "Other words.", cache=False)
    found = cli("leaderboard --json").json
    assert found["boards"][0]["comparisons"] == []
    assert list(found["skipped"].values()) == ["It judged other replies than b now has. Delete it, and compare again."]
