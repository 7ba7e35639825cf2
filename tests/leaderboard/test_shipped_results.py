"""The runs in results/, and the tables that the README and the manual print from them."""

import re

import pytest

from tests.support.helpers import ROOT

USUAL = {"Task": "ESConv", "Turns": "150", "Model": "135M"}
COLUMNS = {"Acc": "accuracy", "B-2": "bleu2", "R-L": "rouge_l", "D-2": "distinct2", "Sat": "satisfaction"}


def printed_rows(page):
    """The rows of every table of scores. Unless it says otherwise, one is of 150 ESConv turns and the 135M model."""
    for table in re.findall(r"(?m)^\|.* Method \| Acc \|.*(?:\n\|.*)+", (ROOT / page).read_text()):
        head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
        yield from (USUAL | dict(zip(head, row, strict=True)) for row in rows)


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_a_printed_table_gives_the_stored_scores(cli, page):
    found = cli("leaderboard --json", ROOT / "results").json
    boards = {(board["task"], board["examples"]): board for board in found["boards"]}
    rows = list(printed_rows(page))
    assert rows and not found["skipped"]
    for row in rows:
        name, board = re.search("`(.+)`", row["Method"])[1], boards[row["Task"].lower(), int(row["Turns"])]
        pooled = {folder for each in board["aggregates"] for folder in each["folders"]}
        (stored,) = (
            each["metrics"]
            for each in board["rows"] + board["aggregates"]
            if each["name"] == name
            and each["folder"] not in pooled
            and (each["is_floor"] or row["Model"] in each["model"])
        )
        for heading, metric in COLUMNS.items():
            value = stored.get(metric, {}).get("value")
            expected = "N/A" if value is None else f"{value:.2f}"
            assert re.match(r"N/A|[\d.]+", row[heading])[0] == expected, (row["Task"], name, heading)


def test_the_shipped_runs_hold_no_samples():
    assert not [*(ROOT / "results").rglob("samples.jsonl"), *(ROOT / "evidence").rglob("samples.jsonl")]
