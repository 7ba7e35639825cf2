import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import harness
from harness import DataError, Statistic
from harness.metrics.paired import Measured, holm, leave_one_out, paired_test
from tests.support.runs import as_trained_on, run, saying, shown
from tests.support.scripted import script, verdict


def measured(values, margin=None, bounds=(-np.inf, np.inf)):
    """A mean of one value per dialogue."""
    shifts = leave_one_out(Statistic.mean(list(values), "mean"), [f"{place:03}" for place in range(len(values))])
    return Measured(float(np.mean(values)), shifts, margin, bounds)


def test_a_run_against_itself_differs_by_exactly_zero(cli):
    run("a", judge="vowels")
    found = cli("compare runs/a runs/a --json").json
    assert {"accuracy", "bias", "bleu2", "cider", "distinct2", "satisfaction"} <= set(found["metrics"])
    for metric in found["metrics"].values():
        assert [metric[key] for key in ("value", "low", "high", "p", "p_adjusted")] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(("a", "b", "interval"), [(0, 0, (-12, 12)), (100, 100, (-12, 12)), (100, 0, (76, 100))])
def test_shares_at_the_ends_of_their_range_do_not_differ_with_certainty(a, b, interval):
    found = paired_test(*([measured([share] * 30, 12, (0, 100))] for share in (a, b)))
    assert (found["low"], found["high"]) == interval
    assert (found["p"] < 0.05) == (a != b)


def test_differences_are_those_of_the_corpus_metrics_and_are_stored():
    a, b = run("a"), saying("b", "Hello.")
    found, reverse = harness.compare(a, b), harness.compare(b, a)
    for name, metric in found.metrics.items():
        assert metric.value == pytest.approx(a.metrics[name].value - b.metrics[name].value)
        assert (metric.low, metric.p) == pytest.approx((-reverse.metrics[name].high, reverse.metrics[name].p))
        assert metric.p <= metric.p_adjusted <= 1
        assert (metric.p < 0.05) == (metric.low > 0 or metric.high < 0)
    assert json.loads(found.file.read_text()) == found.model_dump(mode="json")
    assert found.file.parent == Path("runs/a/comparisons")


def test_a_mean_gets_the_paired_t_test():
    random = np.random.default_rng(0)
    b = random.normal(0, 5, 20)
    a = b + random.normal(0.3, 1, 20)
    found, expected = paired_test([measured(a)], [measured(b)]), stats.ttest_rel(a, b)
    assert [found["low"], found["high"], found["p"]] == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue], rel=1e-3
    )


def test_a_ratio_gets_the_jackknife():
    """Unlike a mean's, its shifts do not add up to zero."""
    ratio = Statistic(np.array([[1.0, 1], [1, 1], [2, 8]]), lambda sums: sums[..., 0] / sums[..., 1], "ratio")
    shifts, without_each = leave_one_out(ratio, "abc"), np.array([3 / 9, 3 / 9, 2 / 2])
    assert shifts == pytest.approx(0.4 - without_each, rel=1e-5)
    found, pseudo_values = paired_test([Measured(0.4, shifts)], [measured([0] * 3)]), 3 * 0.4 - 2 * without_each
    assert found["high"] - 0.4 == pytest.approx(stats.t.ppf(0.975, 2) * stats.sem(pseudo_values), rel=1e-4)


def test_a_share_that_no_dialogue_moves_still_adds_its_own_error():
    values = np.random.default_rng(0).normal(size=10)
    alone, beside = (paired_test([measured(values)], [measured([0] * 10, margin)]) for margin in (None, 0.5))
    assert beside["high"] - beside["value"] == pytest.approx(np.hypot(alone["high"] - alone["value"], 0.5))


@pytest.mark.parametrize(("stated", "factor"), [(0.5, 1), (1.05, 1), (2, 2)])
def test_a_run_is_never_taken_for_much_surer_than_its_own_interval(stated, factor):
    values = np.random.default_rng(0).normal(size=30)
    margin = stats.t.ppf(0.975, 29) * stats.sem(values)
    found = paired_test([measured(values, stated * margin)], [measured(np.zeros(30))])
    assert found["high"] - found["value"] == pytest.approx(factor * margin, rel=1e-4)


def test_seeds_and_dialogues_add_up_as_in_welchs_test():
    """Beside a side that only its dialogues move, one that only its seeds move is an independent sample."""
    seeds, dialogues = [1.0, 1.5, 3.0], np.random.default_rng(0).normal(size=20)
    found = paired_test([measured([each] * 20) for each in seeds], [measured(dialogues)])
    assert found["p"] == pytest.approx(stats.ttest_ind(seeds, dialogues, equal_var=False).pvalue, rel=1e-4)


def test_seeds_that_disagree_widen_the_interval():
    noise = np.random.default_rng(0).normal(0, 0.1, 50)
    zero = [measured(np.zeros(50))]
    alike = paired_test([measured(noise + 1) for _ in range(3)], zero)
    apart = paired_test([measured(noise + shift) for shift in (-1, 1, 3)], zero)
    assert apart["value"] == pytest.approx(alike["value"])
    assert alike["low"] > 0 > apart["low"]


def test_holm():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.6, "untested": None}) == pytest.approx(
        {"a": 0.04, "b": 0.09, "c": 0.09, "d": 0.6}
    )
    assert holm({"a": 0.6, "b": 0.7, "untested": np.nan}) == {"a": 1, "b": 1}


def test_different_examples_are_refused(cli):
    run("a")
    run("b", limit=10)
    refused = cli("compare runs/a runs/b")
    assert refused.status == 2
    assert "43 turns, against sample, test split: 10 of 43 turns" in refused.err
    assert not Path("runs/a/comparisons").exists()


def test_seeds_aggregate_and_a_copy_counts_once():
    seeds = [run("a", seed=seed, out=f"runs/seeds/{seed}") for seed in range(3)]
    shutil.copytree("runs/seeds/0", "runs/seeds/copy")
    by_folder, beside = harness.compare("runs/seeds", "constant"), harness.compare(seeds[0], "constant", seeds=True)
    assert len(by_folder.a.runs) == 3
    assert by_folder.metrics["bleu2"].a == pytest.approx(np.mean([each.metrics["bleu2"].value for each in seeds]))
    assert beside.metrics == by_folder.metrics
    saying("other", "Hello.", out="runs/seeds/other")
    with pytest.raises(DataError, match="one configuration"):
        harness.compare("runs/seeds", "constant")


def test_the_reference_is_not_compared_on_overlap(cli):
    run("a")
    assert set(cli("compare runs/a reference --json").json["metrics"]) == {"distinct1", "distinct2", "length"}


def test_a_turn_that_one_side_lacks_leaves_both():
    def judge(request):
        return "no idea" if "sorry" in shown(request)[0] else verdict(1, 1, 1, 0, 0)

    a, b = run("a", judge=script("judge", judge)), saying("b", "Hello.", judge="scripted:judge")
    metric = harness.compare(a, b).metrics["satisfaction"]
    assert (metric.n, metric.unscored) == (a.metrics["satisfaction"].n, a.metrics["satisfaction"].unscored)
    assert 0 < metric.unscored < 43


def test_other_judges_scores_are_not_subtracted():
    a, b = run("a", judge="vowels"), run("b", judge=script("judge", verdict(1, 1, 1, 1, 1)))
    found = harness.compare(a, b)
    assert "satisfaction" in found.left_out
    assert not any(name.startswith("satisfaction") for name in found.metrics)


def test_a_judge_that_was_the_reward_is_marked_wherever_its_score_appears(cli):
    def judge(request):
        return "JUDGE: [[C]]" if len(shown(request)) == 2 else verdict(1, 1, 1, 0, 0)

    as_trained_on(run("a").folder, script("judge", judge))
    run("b", judge="scripted:judge")
    commands = (
        "score runs/a --judge scripted:judge",
        "compare runs/a runs/b",
        "compare runs/b runs/a",
        "compare runs/b runs/a --judge scripted:judge",
        "analyse runs/a",
        "leaderboard",
    )
    for command in commands:
        out = cli(command).out
        assert out.count("‡") > 1, command
        assert "also the training reward" in out, command
        assert "judge_is_reward" in cli(command, "--json").out, command
    assert "‡" not in cli("compare runs/b constant").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("runs/a runs/nothing", "no run folder"),
        ("reference runs/a", "Put the run first"),
        ("runs/a runs/a --limit 5", "no effect without --judge"),
        ("runs/a runs/a --scorer rubric", "calls a model"),
        ("runs/a runs/a --judge vowels --criterion strategy", "only rates"),
        ("runs/a runs/a --judge vowels --criterion length", "Bad value"),
    ],
)
def test_bad_requests_are_explained(cli, words, message):
    run("a")
    refused = cli(f"compare {words}")
    assert (refused.status, message in refused.err) == (2, True), refused.err


def test_a_few_dialogues_that_differ_alike_give_no_interval():
    few, many = (paired_test([measured([1] * size)], [measured([0] * size)]) for size in (4, 30))
    assert (few["value"], few["low"], few["p"]) == (1, None, 0.125)
    assert (many["low"], many["high"], many["p"] < 0.05) == (1, 1, True)


def test_a_difference_stays_within_what_the_metric_allows():
    a, b = (measured(each, bounds=(0, 100)) for each in ([100, 100, 0], [0, 0, 100]))
    found = paired_test([a], [b])
    assert (found["low"], found["high"]) == (-100, 100)


def test_a_side_that_fell_back_is_named():
    notes = harness.compare(run("a"), run("b", "")).notes
    assert [note for note in notes if "fell back" in note] == ["B fell back on 43 of 43 turns, with 43 empty."]


def test_an_accuracy_of_zero_is_not_certain():
    accuracy = run("a", "").metrics["accuracy"]
    assert (accuracy.value, accuracy.high) == (0, pytest.approx(100 * stats.binomtest(0, 10).proportion_ci().high))
