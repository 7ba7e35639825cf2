import csv
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from openpyxl import load_workbook
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from harness.core.hashing import derive_seed
from harness.metrics.agreement import agreement, correlation
from tests.support.runs import as_trained_on, run, saying, shown
from tests.support.scripted import ratings, script

FIRST_GRADE = 5
SHEET = Path("ratings/sheets/rater-1.csv")


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def save(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def fill(grade):
    """Give every cell of every sheet `grade(rater, row)`, and return the rows."""
    sheets = []
    for rater, path in enumerate(sorted(Path("ratings/sheets").glob("*.csv"))):
        header, *rows = rows_of(path)
        sheets.append([header, *(row[:FIRST_GRADE] + [grade(rater, row)] * 7 for row in rows)])
        save(path, sheets[-1])
    return sheets


def by_chance(rater, row):
    return derive_seed(rater, row[0]) % 5 + 1


def key():
    return json.loads(Path("ratings/key.json").read_text())["items"]


@pytest.fixture
def exported(cli):
    run("a")
    assert cli("rate export runs/a reference --format csv --raters 1 --limit 6").status == 0
    return fill(by_chance)[0]


def test_sheets_are_blind_and_each_has_its_own_order(cli):
    run("mystery-one")
    run("mystery-two", method="coct")
    cli("rate export runs/mystery-one runs/mystery-two reference --format csv --limit all")
    for path in Path("ratings/sheets").iterdir():
        assert not any(name in path.read_text().lower() for name in ("mystery", "coct", "reference", "scripted"))
    assert "5 = no errors" in Path("ratings/sheets/criteria.md").read_text()
    orders = [[row[0] for row in rows_of(f"ratings/sheets/rater-{rater}.csv")[1:]] for rater in (1, 2)]
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == sorted(key())
    items = [key()[code] for code in orders[0]]
    assert len({item["system"] for item in items[::3]}) == 3
    for dialogue in {item["sample"]["dialogue"] for item in items}:
        lengths = [len(item["sample"]["history"]) for item in items if item["sample"]["dialogue"] == dialogue]
        assert lengths == sorted(lengths)


def test_a_limit_spreads_over_the_dialogues(exported):
    assert len({item["sample"]["dialogue"] for item in key().values()}) == 6


@pytest.mark.parametrize("reply", ['=HYPERLINK("x")', "+1 to that", "@you", "#N/A"])
def test_a_reply_stays_text(cli, reply):
    saying("a", reply + "\x07!")
    cli("rate export runs/a --limit 1 --out book")
    cli("rate export runs/a --limit 1 --format csv")
    book = load_workbook("book/sheets/rater-1.xlsx")
    assert (book.active["D2"].value, book.active["D2"].data_type) == (reply + " !", "s")
    assert b"<f>" not in zipfile.ZipFile("book/sheets/rater-1.xlsx").read("xl/worksheets/sheet1.xml")
    assert book["Criteria"]["A2"].value == "Fluency"
    assert rows_of(SHEET)[1][3] == ("" if reply[0] == "#" else "'") + reply + " !"


def test_means_deviations_and_trimmed_means(cli):
    run("a")
    cli("rate export runs/a --format csv --raters 5 --limit 4")
    fill(lambda rater, row: (1, 3, 3, 4, 5)[rater])
    found = cli("rate import ratings --json").json
    mean = found["systems"]["a"]["fluency"]
    assert (mean["value"], mean["trimmed"]) == pytest.approx((3.2, 10 / 3))
    assert mean["std"] == pytest.approx(np.std([1, 3, 3, 4, 5] * 4, ddof=1))
    assert (found["agreement"]["fluency"]["pairs"], found["agreement"]["fluency"]["left_out"]) == (9, 1)
    assert json.loads(Path("ratings/ratings.json").read_text()) == found
    assert "3.33" in cli("rate import ratings").out


def test_kappa_and_spearman_match_their_libraries(cli):
    def taste(reply):
        return len(reply) % 5 + 1

    judge = script("judge", lambda request: ratings(*[taste(shown(request)[0])] * 7))
    as_trained_on(run("a", judge=judge, scorers=["rubric"]).folder, judge)
    cli("rate export runs/a reference --format csv --raters 2")
    sheets = fill(lambda rater, row: max(taste(row[3]), by_chance(rater, row)))
    one, other = ([row[FIRST_GRADE] for row in sorted(sheet[1:])] for sheet in sheets)
    model = [taste(row[3]) for row in sorted(sheets[0][1:])]
    found = cli("rate import ratings --json --judge", judge).json
    assert found["agreement"]["emotion"]["kappa"] == pytest.approx(cohen_kappa_score(one, other))
    (against,) = (each["emotion"] for each in found["models"].values())
    assert (against["rho"], against["p"]) == pytest.approx(tuple(stats.spearmanr(np.add(one, other), model)))
    assert against["flags"] == ["model_rated", "judge_is_reward"]
    (stored,) = (each["emotion"] for each in cli("rate import ratings --json").json["models"].values())
    assert (stored["n"], stored["unscored"]) == (43, 43)


@pytest.mark.parametrize(
    "resave",
    [
        lambda rows: save(SHEET, rows, "cp1252", delimiter=";"),
        lambda rows: save(SHEET, rows, "utf-16", delimiter="\t"),
        lambda rows: save(SHEET, [["My ratings"], [], [name.upper() for name in rows[0]], *rows[1:], [""] * 12]),
        lambda rows: save(SHEET, [rows[0], *(row[:5] + [f"{each},0" for each in row[5:]] for row in rows[:0:-1])]),
        lambda rows: save(SHEET, [["note", *(str(cell).lower() for cell in reversed(row))] for row in rows]),
        lambda rows: save(SHEET, [row[:1] + row[5:] for row in rows]),
        lambda rows: save(SHEET, [rows[0], *([*row, "\x1b[0m" * 50] for row in rows[1:])], "utf-8-sig"),
        lambda rows: save(SHEET, [rows[0], *([*row, "a remark"] for row in rows[1:])]),
        lambda rows: save(SHEET, [["Rater", *rows[0]], ["Rater-1", *rows[1]], *(["", *row] for row in rows[2:])]),
    ],
)
def test_a_sheet_reads_the_same_however_it_is_saved(cli, exported, resave):
    clean = cli("rate import ratings --json").json
    resave(exported)
    assert cli("rate import ratings --json").json == clean


def test_a_workbook_comes_back_with_gaps_counted_and_blank_sheets_left_out(cli):
    run("a")
    cli("rate export runs/a --limit 3")
    book = load_workbook("ratings/sheets/rater-1.xlsx")
    book.active["F2"], book.active["F3"], book.active["F4"] = 4.0, " 2 ", "n/a"
    book.save("ratings/sheets/rater-1.xlsx")
    Path("ratings/sheets/~$rater-1.xlsx").write_text("open")
    found = cli("rate import ratings --json").json
    assert [found["systems"]["a"]["fluency"][part] for part in ("value", "n", "unscored", "trimmed")] == [3, 2, 1, None]
    assert found["systems"]["a"]["emotion"]["value"] is None
    assert sum("holds no ratings" in note for note in found["notes"]) == 2


@pytest.mark.parametrize("typed", ["6", "0", "3.5", "good", "-1"])
def test_a_cell_off_the_scale_is_named(cli, exported, typed):
    exported[3][6] = typed
    save(SHEET, exported)
    refused = cli("rate import ratings")
    assert refused.status == 2
    assert f"rater-1.csv, cell G4 (emotion of {exported[3][0]}) is '{typed}'" in refused.err
    assert not Path("ratings/ratings.json").exists()


def test_sheets_that_would_be_misread_are_refused(cli, exported):
    header, *rows = exported
    half_sorted = [[code, *row[1:]] for code, row in zip(sorted(row[0] for row in rows), rows, strict=True)]
    for damaged, message in (
        ([header, *half_sorted], "another item's reply"),
        ([header, *rows, [*rows[0][:5], *[rows[0][5] % 5 + 1] * 7]], "contradicts"),
        ([header, ["R-XXXXXX", *rows[0][1:]]], "no item of this key"),
        ([[name.replace("fluency", "fluncy") for name in header], *rows], "no column is named 'fluency'"),
        ([header, [*rows[0][:5], "", *rows[0][5:]]], "cell M2 has a grade under no heading"),
    ):
        save(SHEET, damaged)
        assert message in cli("rate import ratings").err


def test_sheets_and_key_suffice_without_the_runs(cli, exported):
    clean = cli("rate import ratings --json").json
    shutil.rmtree("runs")
    SHEET.rename("rater-1.csv")
    assert "--key" in cli("rate import rater-1.csv").err
    assert cli("rate import rater-1.csv --key ratings/key.json --json").json["systems"] == clean["systems"]


def test_an_export_overwrites_nothing_and_needs_the_same_turns(cli, exported):
    before = SHEET.read_text()
    assert cli("rate export runs/a").status == 2
    assert SHEET.read_text() == before
    run("b", limit=5)
    assert "not on the same examples" in cli("rate export runs/a runs/b --out other").err


@pytest.mark.parametrize("rows", [5, None])
def test_a_draft_or_a_copy_of_a_sheet_counts_once(cli, exported, rows):
    clean = cli("rate import ratings --json").json
    save("ratings/sheets/rater-1 (1).csv", exported[:rows])
    found = cli("rate import ratings --json").json
    assert all(found[part] == clean[part] for part in ("raters", "systems", "agreement"))
    assert any(note.startswith("rater-1 (1) is a draft or a copy of rater-1") for note in found["notes"])


def test_a_sheet_that_is_nearly_another_is_pointed_out(cli, exported):
    exported[1][5] = exported[1][5] % 5 + 1
    save("ratings/sheets/rater-1 (1).csv", exported[:5])
    assert "agree in 27 of the 28 cells" in cli("rate import ratings").out


def test_a_rater_who_gave_up_does_not_move_kappa():
    finished = {str(item): item % 5 + 1 for item in range(50)}
    found = agreement([finished, finished, {"0": 3}])
    assert (found.kappa, found.pairs, found.left_out, found.fewest_shared) == (1, 1, 2, 50)


def test_three_replies_in_order_are_no_evidence():
    ranks = {"a": 1, "b": 2, "c": 3}
    assert correlation(ranks, ranks, []).p == pytest.approx(1 / 3)


def test_a_strategy_column_that_gives_a_system_away_is_hidden_unless_asked_for(cli):
    run("a", "Response: Hello.")
    assert "may give them away" in cli("rate export runs/a reference --strategies --format csv --out shown").out
    assert any(row[4] for row in rows_of(Path("shown/sheets/rater-1.csv"))[1:])
    assert "export --strategies` shows it" in cli("rate export runs/a reference --format csv").out
    assert {(row[4], row[10]) for row in rows_of(SHEET)[1:]} == {("", "N/A")}
