import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.leaderboard.boards import assign_standings, build_boards
from harness.leaderboard.entries import find_runs
from harness.leaderboard.schema import Board, BoardRow, compare_rows
from harness.metrics.paired import Measured
from harness.runs.results.schema import Metric
from tests.support.boards import OLD_EXPORTS, cells
from tests.support.helpers import write_lines
from tests.support.runs import run, saying, varied
from tests.support.scripted import script, verdict


def board():
    (only,) = build_boards(find_runs([Path("runs")])[0], None)
    return only


def row(name, values, better="higher"):
    """A mean of one value per dialogue."""
    values = np.array(values, float)
    mean = values.mean()
    metric = Metric(value=mean, low=None, high=None, n=len(values), unscored=0, flags=[], signature="", better=better)
    shifts = list((values - mean) / (len(values) - 1))
    return BoardRow(name=name, metrics={"m": metric}, measured={"m": [Measured(mean, shifts)]})


def standings(*rows):
    made = Board(title="", task="", turns="", examples=1, protocol={}, columns=["m"], rows=list(rows), sort="m")
    assign_standings(made)
    return {each.name: tuple(each.standings["m"].model_dump().values()) for each in made.rows}


def test_pairing_tells_apart_rows_whose_intervals_overlap():
    shared, noise = np.random.default_rng(0).normal(size=(2, 40))
    noise -= noise.mean()
    found = standings(
        row("best", 10 * shared + 0.5), row("close", 10 * shared + noise + 0.45), row("low", 10 * shared - 1)
    )
    assert found == {"best": (1, 1, 2), "close": (1, 1, 2), "low": (3, 3, 3)}


def test_a_row_between_two_that_differ_does_not_join_them():
    noise = np.random.default_rng(0).normal(size=40)
    found = standings(
        row("top", np.full(40, 0.1)), row("noisy", noise - noise.mean()), row("bottom", np.full(40, -0.1))
    )
    assert found == {"top": (1, 1, 2), "noisy": (1, 1, 3), "bottom": (3, 2, 3)}


def test_where_lower_is_better_the_lowest_is_first():
    assert standings(row("high", [2] * 9, "lower"), row("low", [1] * 9, "lower"))["low"][0] == 1


def assert_agree(compared, *names):
    rows = [next(each for each in board().ranked() if each.name == name) for name in names]
    for name, metric in compared.metrics.items():
        tests = compare_rows(rows, name)
        found = [each[0, 1] for each in (tests.difference, tests.low, tests.high, tests.p)]
        expected = np.array([metric.value, metric.low, metric.high, metric.p], float)
        assert found == pytest.approx(expected, nan_ok=True), name


def test_the_board_and_compare_give_a_pair_the_same_test(cli):
    words = ["I", "you", "feel", "that", "hard", "is", "so", "how", "what", "sorry", "to", "hear", "talk", "friend"]
    random = np.random.default_rng(0)

    def sentence():
        return " ".join(random.choice(words, 8))

    references = [
        {"reference": sentence(), "dialogue": str(at // 4), "gold_strategy": "xyz"[at % 3]} for at in range(240)
    ]
    for name in "ab":
        lines = [each | {"response": sentence(), "strategy": random.choice(list("xyz"))} for each in references]
        assert cli("score", write_lines(Path(f"{name}.jsonl"), lines), "--out", f"runs/{name}").status == 0
    compared = harness.compare("runs/a", "runs/b")
    assert {"accuracy", "bias", "bleu2", "cider", "distinct2"} <= {
        name for name, each in compared.metrics.items() if each.p
    }
    assert_agree(compared, "a", "b")
    assert cells(cli, "bias", "--baseline", "b")["a"]["p"] == pytest.approx(compared.metrics["bias"].p)


def test_so_they_do_for_seeds_against_a_floor():
    for seed in range(3):
        run(f"s{seed}", model=script("one", varied), seed=seed, name="s")
    compared = harness.compare("runs", "constant")
    assert len(compared.a.runs) == 3
    assert_agree(compared, "s", "constant")


@pytest.mark.parametrize(
    "harm",
    [
        Path.unlink,
        lambda path: path.write_text("{"),
        lambda path: path.write_text('{"format": 1, "metrics": {"bleu2": [1]}}'),
    ],
)
def test_a_run_without_its_leave_one_out_file_is_ranked_from_its_samples_and_left_as_it_is(harm):
    run("a", judge=script("judge", lambda request: verdict(1, 1, len(str(request)) % 2, 0, 0)))
    (stored,) = find_runs([Path("runs")])[0]
    harm(stored.folder.leave_one_out_file)
    before = {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()}
    assert find_runs([Path("runs")])[0][0].leave_one_out == stored.leave_one_out
    assert stored.leave_one_out.metrics["satisfaction"]
    assert before == {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()}


def test_a_run_with_neither_is_shown_without_a_rank(cli):
    saying("whole", "How do you feel?")
    saying("bare", "Tell me more.")
    for name in ("influence.json", "samples.jsonl"):
        Path("runs/bare", name).unlink()
    assert {each.name for each in board().rows if not each.standings} == {"bare"}
    assert "–. bare" in cli("leaderboard").out
    assert "lacks the statistics" in cli("leaderboard --baseline whole").out


def test_a_run_without_its_floors_replies_is_still_ranked():
    saying("a", "Hello.")
    for name in ("influence.json", "floors.json"):
        Path("runs/a", name).unlink()
    assert {each.name for each in board().rows if each.standings} == {"a"}


def test_runs_that_group_the_same_turns_differently_are_not_paired(cli):
    lines = [{"reference": f"I think that it is {at}", "response": "I think that it is 1"} for at in range(8)]
    for name, extra in (("a", "dialogue"), ("b", "dialogue"), ("loose", "other")):
        path = write_lines(Path(f"{name}.jsonl"), [each | {extra: str(at // 2)} for at, each in enumerate(lines)])
        assert (outcome := cli("score", path, "--out", f"runs/{name}")).status == 0, outcome.err
    assert {each.name for each in board().rows if not each.standings} == {"loose"}
    compared = harness.compare("runs/a", "runs/loose")
    assert (compared.metrics["bleu2"].value, compared.metrics["bleu2"].p) == (0, None)
    assert "no paired test" in compared.notes[0]


def test_each_further_board_says_why_it_stands_apart(cli):
    run("usual")
    run("also")
    run("fewer", limit=10)
    run("blind", set={"task.background": "none"})
    reasons = [each["apart"] for each in cli("leaderboard --json").json["boards"]]
    assert reasons[0] == ""
    assert "The protocol differs: task.background is none, not gold." in reasons
    assert any("other examples" in reason for reason in reasons)


def test_an_export_ranks_alike_and_holds_no_text(cli):
    run("a", judge=script("judge", verdict(1, 1, 1, 0, 0)))
    run("b", "<a secret tag> Quite private words.", method="coct")
    harness.compare("runs/a", "runs/b", judge=script("picks", "A private reason.\nJUDGE: [[A]]"))
    assert cli("leaderboard runs --export shared").status == 0

    def boards(folder):
        (found,) = cli("leaderboard --json", folder).json["boards"]
        rows = sorted(json.dumps(each | {"folder": None}, sort_keys=True) for each in found["rows"])
        return rows, [each | {"file": None} for each in found["comparisons"]]

    assert boards("shared") == boards("runs")
    text = "".join(path.read_text() for path in Path("shared").rglob("*") if path.is_file())
    samples = find_runs([Path("runs")])[0][0].folder.samples()
    quoted = ["secret", "private", *(each.reference for each in samples), *(each.response for each in samples)]
    assert not [words for words in quoted if words in text]

    shutil.rmtree("runs/b")
    assert cli("leaderboard runs --export shared").status == 0
    assert len(list(Path("shared").glob("*/config.json"))) == 2, "an export may be a run's only copy"
    assert cli("leaderboard runs shared").out.count(". a:") == 1
    assert "holds some of these runs" in cli("leaderboard shared --export shared").err


def test_stored_exports_are_ranked_without_their_samples(cli):
    found = cli("leaderboard --json --task esconv", OLD_EXPORTS).json
    (esconv,) = found["boards"]
    assert (found["skipped"], esconv["examples"], len(esconv["rows"])) == ({}, 150, 22)
    unranked = {each["name"] for each in esconv["rows"] if "bleu2" not in each["standings"]}
    assert unranked == {"coct", "csim", "ecot", "fsm", "ps", "tot"}
    assert not list(OLD_EXPORTS.rglob("samples.jsonl"))
