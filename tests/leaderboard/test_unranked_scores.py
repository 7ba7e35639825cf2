"""A score that rests on format failures, or on the run's own reward, is shown and takes no rank."""

import re
from itertools import cycle
from pathlib import Path

import pytest

import harness
from harness.leaderboard.ratings import fit_ratings
from harness.runs.results.eligibility import rests_on_failures
from tests.support.boards import OLD_EXPORTS, cells, editing, judged, only_board, ranks, scored
from tests.support.runs import as_trained_on, prefers_longer, run, varied
from tests.support.scripted import prompt_of, script, verdict

REASON = "rests on format failures"


def biased(at):
    return {"strategy": "x", "response": "sorry"} if at % 4 == 0 else {}


@pytest.mark.parametrize("counted", [True, False])
def test_a_run_that_mostly_names_no_strategy_is_not_first_on_bias(cli, counted):
    assert REASON in scored(cli, "silent", lambda at: {"strategy": None} if at >= 6 else {}).out
    scored(cli, "honest", biased)
    if not counted:  # as 1ca7567 stored it
        with editing("runs/silent/metrics.json") as result:
            result["flags"] = {}
            for metric in result["metrics"].values():
                metric["flags"] = [flag for flag in metric["flags"] if flag != "format_failures"]
    board = only_board(cli)
    for column in ("bias", "accuracy", "macro_f1"):
        assert ranks(board, column) == {"silent": None, "honest": 1}, column
    assert ranks(board, "bleu2") == {"silent": 1, "honest": 2}, "its replies are whole"
    bias = cells(cli, "bias")
    assert bias["silent"]["metric"]["value"] < bias["honest"]["metric"]["value"]
    assert (bias["silent"]["place"], bias["honest"]["place"]) == (None, 1)
    shown = cli("leaderboard --sort bias").out
    assert shown.index("1. honest") < shown.index("–. silent") < shown.index(REASON)
    compared = harness.compare("runs/silent", "runs/honest").metrics
    assert (compared["accuracy"].p_adjusted, compared["bleu2"].p_adjusted < 0.05) == (None, True)


def test_stored_runs_without_samples_lose_the_marks_that_rest_on_failures_or_their_reward(cli):
    flags = ("--task", "esconv", "--baseline", "direct", OLD_EXPORTS)
    table = {row["name"]: row["boards"][0]["cells"] for row in cli("leaderboard --format json", *flags).json["rows"]}
    for column, unranked, best in (("distinct2", "ecot", "tosca"), ("satisfaction", "tosca", "emofsm")):
        cell, first = table[unranked][column], table[best][column]
        assert cell["metric"]["value"] > first["metric"]["value"]
        assert (cell["rank"], cell["place"], cell["p_adjusted"], first["place"]) == (None, None, None, 1)
    assert table["tosca"]["bleu2"]["rank"] is not None
    markdown, latex = (cli(f"leaderboard --format {format}", *flags).out for format in ("md", "latex"))
    assert all(part in markdown for part in ("| 61.32§▼", "| 3.76‡ ", REASON, "training reward"))
    assert all(part in latex for part in (r"& 61.32$^{\S", r"& 3.76$^{\ddagger}", REASON))


@pytest.mark.parametrize(
    ("flagged", "replies", "strategies"),
    [
        ({"fallback": 20, "no_votes": 20}, False, False),
        ({"fallback": 21, "no_votes": 21}, True, True),
        ({"fallback": 90, "invalid_strategy": 90, "cut_off": 80, "format_1_prompt": 100}, False, True),
        ({"fallback": 90, "empty_response": 90}, True, False),
        ({"fallback": 90, "invalid_strategy": 90, "no_response_marker": 90}, True, True),
        ({"fallback": 90, "invalid_strategy": 90, "no_strategy_tag": 90}, False, True),
        ({"fallback": 5, "invalid_strategy": 5, "copied_example": 90}, False, False),
    ],
)
def test_a_score_answers_for_the_failures_that_it_rests_on(flagged, replies, strategies):
    assert [rests_on_failures(kind, flagged, 100) for kind in ("tok:", "labels:")] == [replies, strategies]


def test_a_flag_that_is_no_fallback_costs_no_rank_beside_invalid_strategies(cli):
    for seed in (1, 2):
        strategies = cycle(["Question", "Hugging"])
        model = script("terse", lambda request, of=strategies: f"Strategy name: {next(of)}\nResponse: Why?")
        result = run(f"ecot{seed}", method="ecot", model=model, limit=8, seed=seed, cache=False)
    assert (result.flags["fallback"], result.flags["no_cause"], "no_cause" in result.remarks) == (4, 8, True)
    (row,) = (row for row in cli("leaderboard --format json").json["rows"] if "ecot" in row["name"])
    shown = {name: cell["metric"]["flags"] for name, cell in row["boards"][0]["cells"].items() if cell}
    compared = {name: each.flags for name, each in harness.compare("runs/ecot1", "constant").metrics.items()}
    for flags in (shown, compared):
        assert ("format_failures" in flags["bleu2"], "format_failures" in flags["accuracy"]) == (False, True)


def test_a_judge_that_left_many_unscored_or_was_the_reward_gives_no_rank(cli):
    seen = {}

    def grade(request):
        if "Odd." not in prompt_of(request):
            return verdict(1, 1, 1, int("Kind." in prompt_of(request)), 0)
        question = prompt_of(request)
        return "No idea." if seen.setdefault(question, len(seen)) % 3 == 0 else verdict(1, 1, 1, 1, 1)

    judge = script("judge", grade)
    for name, text in (("plain", "Hello."), ("odd", "Odd."), ("trained", "Kind.")):
        model = script("one", f"Strategy: Question\nResponse: {text}")
        run(name, model=model, judge=judge, limit=9, cache=False)
    as_trained_on(Path("runs/trained"), judge)
    assert cli("score runs/trained --judge", judge).status == 0
    found = cells(cli, "satisfaction", "--baseline", "plain")
    assert [found[name]["metric"]["value"] for name in ("odd", "trained", "plain")] == [5, 4, 3]
    assert {name: (found[name]["rank"], found[name]["place"], found[name]["p"]) for name in ("odd", "trained")} == {
        "odd": (None, None, None),
        "trained": (None, None, None),
    }
    assert (found["plain"]["rank"], found["plain"]["place"]) == (1, 1)
    assert "nothing is tested against it" in cli("leaderboard --baseline trained").out


@pytest.mark.parametrize(("failures", "is_ranked"), [(14, True), (20, False)])
def test_a_mean_of_seeds_counts_the_turns_of_them_all(cli, failures, is_ranked):
    for seed in range(2):
        run("a", seed=seed, out=f"runs/{seed}")
    with editing("runs/0/metrics.json") as result:
        result["flags"] = {"fallback": failures, "empty_response": failures}
    (pooled,) = only_board(cli)["aggregates"]
    assert ("bleu2" in pooled["standings"]) == is_ranked


def test_the_site_and_the_figures_say_why(cli):
    run("broken", "I am sorry to hear that. How do you feel about that?", limit=8)
    run("sound", varied, limit=8)
    harness.compare("runs/broken", "runs/sound", judge=script("judge", prefers_longer))
    assert cli("leaderboard --html out --figures figures").status == 0
    page = Path("out/index.html").read_text()
    broken = next(row for row in page.split("<tr ") if ">broken</a>" in row).partition("</tr>")[0]
    assert "data-rank" not in broken and "§" in broken and REASON in page
    assert page.index(">sound</a>") < page.index(">broken</a>")
    for figure in ("1-sample-bleu2.svg", "1-sample-verdicts-1.svg"):
        assert re.search(f"§ The score {REASON}", Path("figures", figure).read_text())
    ((first, last),) = only_board(cli)["ratings"]
    assert (first["system"]["name"], first["rating"]["value"]) == ("sound", pytest.approx(1000))
    assert last["rating"]["value"] > 1000 and "format_failures" in last["rating"]["flags"]


def test_a_favoured_system_moves_no_other_rating():
    even, favoured = judged("a", "b", [(3, 1, 1), (1, 1, 1)]), judged("trained", "a", [(5, 0, 1), (4, 1, 0)])
    favoured.a.flags = ["judge_is_reward"]
    (alone,), (joined,) = fit_ratings([even]), fit_ratings([even, favoured])
    assert [each.system.name for each in joined] == ["a", "b", "trained"]
    assert [each.rating.value for each in joined[:2]] == pytest.approx([each.rating.value for each in alone])
    assert ["judge_is_reward" in each.rating.flags for each in joined] == [False, False, True]
