"""The runs in results/, and the tables that the README and the manual print from them."""

import re

import pytest

from tests.support.helpers import ROOT

COLUMNS = {"Acc": "accuracy", "B-2": "bleu2", "R-L": "rouge_l", "D-2": "distinct2", "Sat": "satisfaction"}


def printed_rows(page):
    table = re.search(r"(?m)^\| Method \| Acc \|.*(\n\|.*)+", (ROOT / page).read_text())[0]
    head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return [dict(zip(head, row, strict=True)) for row in rows]


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_a_printed_table_gives_the_stored_scores(cli, page):
    found = cli("leaderboard --json --task esconv", ROOT / "results").json
    (board,) = (each for each in found["boards"] if each["examples"] == 150)
    stored = {row["name"]: row["metrics"] for row in board["rows"]}
    assert not found["skipped"]
    for row in printed_rows(page):
        metrics = stored[re.search("`(.+)`", row["Method"])[1]]
        for heading, name in COLUMNS.items():
            expected = f"{metrics[name]['value']:.2f}" if metrics.get(name, {}).get("value") is not None else "N/A"
            assert re.match(r"N/A|[\d.]+", row[heading])[0] == expected, (row["Method"], heading)


def test_the_shipped_runs_hold_no_samples():
    assert not [*(ROOT / "results").rglob("samples.jsonl"), *(ROOT / "evidence").rglob("samples.jsonl")]
