"""A stored score is never ranked with one from a changed definition, unless it is recomputed."""

import shutil
from pathlib import Path

import pytest

import harness
from tests.support.boards import cells, editing, files_of, only_board, ranks
from tests.support.helpers import ROOT
from tests.support.runs import run, saying
from tests.support.scripted import script, verdict

FORMER_BLEU = 99.0


def as_stored_earlier(result):
    """With the signatures that 1ca7567 wrote, and a BLEU-2 that no other run reaches."""
    with editing(result.folder / "metrics.json") as stored:
        for scores in (stored["metrics"], *stored["floors"].values()):
            for metric in scores.values():
                metric["signature"] = metric["signature"].replace("|text:plain", "")
        stored["metrics"]["bleu2"] |= {"value": FORMER_BLEU, "low": 98.0, "high": 100.0}
    return result


def values(board, column):
    return {row["name"]: row["metrics"][column]["value"] for row in board["rows"] if column in row["metrics"]}


def test_beside_a_new_run_an_old_one_is_recomputed_and_its_folder_is_untouched(cli):
    true = as_stored_earlier(saying("old", "I am sorry.")).metrics["bleu2"].value
    assert values(only_board(cli), "bleu2")["old"] == FORMER_BLEU
    run("new")
    before, board = files_of("runs"), only_board(cli)
    assert (values(board, "bleu2")["old"], board["namesakes"]) == (pytest.approx(true), {})
    assert ranks(board, "bleu2")["new"] < ranks(board, "bleu2")["old"]
    assert "recomputed from the samples" in cli("leaderboard --format md").out
    assert files_of("runs") == before
    compared = harness.compare("runs/old", "runs/new")
    assert (compared.metrics["bleu2"].a, compared.left_out) == (pytest.approx(true), {})


def test_the_stored_format_1_runs_share_one_column_with_a_new_run(cli):
    shutil.copytree(ROOT / "tests/stored/format-1/runs", "runs")
    shutil.copytree("runs/tosca", "runs/again")
    assert cli("score runs/again").status == 0
    board = only_board(cli)
    assert [column for column in board["columns"] if column.startswith("bleu2")] == ["bleu2", "bleu2/sentence"]
    assert {"text:plain" in row["metrics"]["bleu2"]["signature"] for row in board["rows"]} == {True}


def test_without_samples_the_old_scores_are_ranked_in_a_column_of_their_own(cli):
    (as_stored_earlier(run("old")).folder / "samples.jsonl").unlink()
    saying("new", "I am sorry.")
    board = only_board(cli)
    assert (list(ranks(board, "bleu2")), ranks(board, "bleu2/earlier")) == (["new"], {"old": 1})
    assert set(ranks(board, "accuracy")) == {"old", "new"}
    assert cells(cli, "bleu2/earlier", "--metric", "b-2")["old"]["metric"]["value"] == FORMER_BLEU
    for output in (cli("leaderboard").out, cli("leaderboard --format md").out):
        assert "B-2 (earlier)" in output and "ranked only among themselves" in " ".join(output.split())


def test_a_run_that_was_scored_again_has_one_column(cli):
    true = as_stored_earlier(run("old")).metrics["bleu2"].value
    assert cli("score runs/old").status == 0
    board = only_board(cli)
    assert [column for column in board["columns"] if column.startswith("bleu2")] == ["bleu2", "bleu2/sentence"]
    assert values(board, "bleu2")["old"] == pytest.approx(true)


def test_an_old_run_without_its_leave_one_out_file_or_analyses_is_still_ranked_and_analysed(cli):
    folder = as_stored_earlier(run("old")).folder
    for name in ("influence.json", "analyses.json"):
        (folder / name).unlink()
    assert ranks(only_board(cli), "bleu2")["old"]
    assert "bleu2" in cli("analyse runs/old --json").json["by_gold_strategy"]["Question"]["metrics"]


def test_another_judges_column_is_named_after_it(cli):
    run("a", judge=script("kind", verdict(1, 1, 1, 1, 1)))
    run("b", judge=script("harsh", verdict(1, 0, 0, 0, 0)))
    board = only_board(cli)
    assert board["namesakes"] == {"satisfaction/scripted:harsh": "satisfaction"}
    assert cli("leaderboard --html out").status == 0
    assert "by another judge than Sat" in Path("out/index.html").read_text()
