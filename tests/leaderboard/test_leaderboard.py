import shutil
from pathlib import Path

import harness
from tests.support.scripted import script, verdict


def run(name, text="Strategy: Question\nResponse: What happened?", **flags):
    usual = {"method": "direct", "task": "sample", "judge": "none", "out": f"runs/{name}"}
    return harness.run(model=script(name, text), name=name, **usual | flags)


def names(board):
    return [row["name"] for row in board["rows"]]


def test_runs_are_ranked_among_the_floors(cli):
    run("poor", "Response: zzz")
    run("fair")
    (board,) = cli("leaderboard --json").json["boards"]
    scores = [row["metrics"]["bleu2"]["value"] for row in board["rows"]]
    assert scores == sorted(scores, reverse=True)
    assert names(board)[-1] == "poor"
    assert {row["name"] for row in board["rows"] if row["is_floor"]} == {"constant", "previous"}
    shown = cli("leaderboard runs").out
    assert all(part in shown for part in ("43 turns", "±", "▼0.00", "invalid_strategy 100%", "few_dialogues"))
    assert cli("leaderboard --sort blue2").status == 2


def test_other_turns_or_another_protocol_get_another_board(cli):
    run("usual")
    run("fewer", limit=10)
    run("blind", set={"task.background": "none"})
    boards = cli("leaderboard --json").json["boards"]
    assert sorted(sorted(set(names(board)) - {"constant", "previous"}) for board in boards) == [
        ["blind"],
        ["fewer"],
        ["usual"],
    ]
    assert {"task.background": "none"} in [board["protocol"] for board in boards]


def test_scores_from_different_judges_never_share_a_column(cli):
    run("one", judge=script("kind", verdict(1, 1, 1, 1, 1)))
    run("two", judge=script("harsh", verdict(1, 0, 0, 0, 0)))
    (board,) = cli("leaderboard --json").json["boards"]
    for column in board["columns"]:
        assert len({row["metrics"][column]["signature"] for row in board["rows"] if column in row["metrics"]}) == 1
    assert sum(column.startswith("satisfaction") for column in board["columns"]) == 2


def test_unfinished_damaged_and_newer_runs_are_listed_and_stop_nothing(cli):
    run("good")
    for name in ("unfinished", "damaged", "newer"):
        shutil.copytree("runs/good", f"runs/{name}")
    Path("runs/unfinished/metrics.json").unlink()
    Path("runs/damaged/metrics.json").write_text('{"format": 1')
    Path("runs/newer/config.json").write_text('{"format": 2}')
    found = cli("leaderboard --json").json
    assert "good" in names(found["boards"][0])
    assert sorted(found["skipped"]) == ["runs/damaged", "runs/newer", "runs/unfinished"]
    assert all(Path(folder).name in reason.replace(folder, "") for folder, reason in found["skipped"].items())
