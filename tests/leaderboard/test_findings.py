"""The order by mean win rate, the sentence that opens a board, and tables without marks."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

from harness.leaderboard.cells import model_names
from harness.leaderboard.findings import finding, training_budget
from harness.leaderboard.schema import Board, BoardRow
from harness.leaderboard.standings import _significant_leads, assign_standings
from harness.metrics.paired import Measured, holm
from harness.runs.results.schema import Metric
from tests.support.runs import run

COLUMNS = {"bleu2": "higher", "bias": "lower", "rouge_l": "higher", "bleu4": "higher", "length": "neither"}


def row(name, *values, error=0.001, flags=(), **fields):
    """A score is None where the row lacks it. `error` is each dialogue's shift."""
    scored = {column: value for column, value in zip(COLUMNS, values, strict=False) if value is not None}
    about = {"low": None, "high": None, "n": 40, "unscored": 0, "flags": list(flags)}
    shifts = np.random.default_rng(len(name)).normal(0, error, 40).tolist()
    return BoardRow(
        name=name,
        configuration=name,
        turns=40,
        metrics={
            key: Metric(value=value, signature=key, better=COLUMNS[key], **about) for key, value in scored.items()
        },
        measured={key: [Measured(value, shifts)] for key, value in scored.items()},
        **({"model": "lab/small", "usage": {"calls": 80}} | fields),
    )


def board(*rows, by_win_rate=True):
    made = Board(title="", task="t", turns="", examples=40, protocol={}, columns=list(COLUMNS), rows=list(rows))
    assign_standings(made)
    made.sort, made.by_win_rate = "bleu2", by_win_rate
    return made


FLOOR = {"is_floor": True, "model": None}


def test_a_win_rate_is_the_mean_share_of_rows_beaten_in_the_main_metrics():
    found = board(
        row("wordy", 9, 2, 5, 0, 50),
        row("steady", 8, 1, 7, 9, 10),
        row("unlabelled", 8, None, 6),
        row("narrow", 10),
        row("broken", 99, 0, 99, flags=["format_failures"]),
    )
    assert found.win_rate_columns == ["bleu2", "bias", "rouge_l"]
    rates = {each.name: each.win_rate for each in found.ranked()}
    assert list(rates) == ["steady", "unlabelled", "wordy", "narrow", "broken"]
    by_hand = [100 * (0.5 / 3 + 1 + 1) / 3, 100 * (0.5 / 3 + 0.5) / 2, 100 * (2 / 3) / 3, None, None]
    assert list(rates.values()) == pytest.approx(by_hand)
    assert [each.rank_text("win_rate") for each in found.ranked()] == ["1", "2", "2", "–", "–"]


def test_a_score_that_few_runs_have_reorders_nobody():
    rows = [row("a", 1, 1, 1), row("bb", 2), row("ccc", 3), row("constant", 0, 2, 0, **FLOOR)]
    assert [(each.name, each.win_rate_metrics) for each in board(*rows).ranked()[:2]] == [("ccc", 1), ("bb", 1)]


def test_a_floor_that_wins_on_the_shared_metrics_is_named_though_its_rate_is_lower():
    rows = [row("a", 5, 1, 5), row("bb", 7, 3, 1), row("ccc", 7, 3, 2), row("dddd", 1, 4, 7), row("eeeee", 1, 2, 7)]
    said = finding(board(*rows, row("previous", 5.5, None, 5, **FLOOR)))
    assert said.startswith("a leads,") and "though the floor previous is better in 1 of the 2 that they share" in said


def test_holms_method_over_all_pairs_is_that_of_one_comparison():
    p = np.random.default_rng(0).choice([0.001, 0.012, 0.02, 0.04, 0.3, np.nan], (5, 9, 9))
    found = _significant_leads(np.ones_like(p), p)
    for i, j in np.ndindex(9, 9):
        adjusted = holm(dict(enumerate(p[:, i, j])))
        assert found[:, i, j].tolist() == [adjusted.get(at, 1) < 0.05 for at in range(5)]


def test_the_sentence_says_who_leads_how_surely_and_at_what_cost():
    trained = row("tosca", 9, 1, 7, budget="training on 640 rewarded turns")
    rows = [trained, row("direct", 8, 2, 7.00001), row("constant", 1, 3, 8, **FLOOR), row("previous", 0, 4, 0, **FLOOR)]
    assert finding(board(*rows)) == (
        "tosca leads, with a mean win rate of 83% over 3 metrics: it is significantly ahead of the runner-up, direct, "
        "in B-2 and bias; it is significantly ahead of the best floor, constant, in B-2 and bias but behind in R-L; "
        "and it ran on small with 2 calls a turn, after training on 640 rewarded turns."
    )
    rows = [row("a", 9, error=5), row("bb", 8, error=5), row("constant", 9.5, error=5, **FLOOR)]
    assert finding(board(*rows, by_win_rate=False)) == (
        "a leads among the methods, with 9.00 in B-2, though the floor constant does better: it cannot be "
        "told from the runner-up, bb; it cannot be told from the best floor, constant; "
        "and it ran on small with 2 calls a turn and no training."
    )
    rows = [row("a", 9, 1, 1), row("previous", 8, 0, 0, **FLOOR), row("constant", 0, 3, 5, **FLOOR)]
    assert "the other floor, constant, in B-2 and bias but behind in R-L" in finding(board(*rows))
    assert finding(board(row("a", 1), row("bb", 1))).startswith("a shares the lead")
    assert finding(board(row("a", 1, flags=["judge_is_reward"]), by_win_rate=False)).startswith("No method has")


@pytest.mark.parametrize(
    ("train", "was_taught"),
    [
        ({"sft": {}, "archer": {}, "start": "auto"}, True),
        ({"sft": {}, "archer": {}, "start": "none"}, False),
        ({"sft": {}, "start": "none"}, True),
        ({"start": "auto"}, False),
    ],
)
def test_a_budget_names_a_supervised_start_only_if_there_was_one(train, was_taught):
    checkpoint = SimpleNamespace(train=train | {"iterations": 2, "turns_per_iteration": 8})
    config = SimpleNamespace(
        settings=SimpleNamespace(train=None, checkpoint=checkpoint), provenance=SimpleNamespace(notes=[])
    )
    assert training_budget(config) == "a supervised start and " * was_taught + "at most 16 rewarded turns"


def test_a_model_is_called_by_as_little_as_tells_it_apart():
    served = ["openai:qwen3:8b@http://127.0.0.1:1/v1", "vllm:meta/Llama-3@http://127.0.0.1:2/v1", "org/small", None]
    assert list(model_names(served).values()) == ["qwen3:8b", "Llama-3", "small"]
    twins = ["openai:m@http://127.0.0.1:1/v1", "openai:m@http://127.0.0.1:2/v1", "a/n", "b/n"]
    assert list(model_names(twins).values()) == twins


def test_a_plain_table_has_only_values_and_its_warnings_go_beside_it(cli):
    found = run("a", name="=a_b", judge="vowels")
    run("b", "No form at all.", set={"method.examples": True})
    value = f"{found.metrics['bleu4'].value:.2f}"
    words = "leaderboard --plain --metric bleu4 --metric satisfaction --format"
    table = list(csv.reader(cli(f"{words} csv").out.splitlines()))
    assert table[0] == ["Model", "Method", "B-4", "Sat"] and ["scripted:a", "'=a_b", value] in [
        row[:3] for row in table
    ]
    assert rf"| scripted:a | =a\_b | {value} |" in cli(f"{words} md").out
    latex = cli(f"{words} latex").out
    assert rf"{{scripted:a}} & =a\_b & {value} &" in latex
    assert not [mark for mark in ("pm", "dagger", "textbf", "underline", "triangle") if mark in latex]
    assert "no effect" in cli("leaderboard --plain --baseline b").err
    assert "b, Acc: Over a fifth of the turns were format failures" in cli("leaderboard --plain --metric accuracy").err
