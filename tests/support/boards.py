"""Read what the leaderboard writes, and make stored runs that differ from what this release would write."""

import base64
import json
import re
import zlib
from contextlib import contextmanager
from pathlib import Path

from harness.studies.comparing.schema import Comparison, Difference, System
from tests.support.helpers import ROOT, write_lines

OLD_EXPORTS = ROOT / "tests/stored/format-1-exports"
WORDS = ("sorry", "hard", "work", "sleep", "friend", "talk", "feel", "help", "today", "family", "worry")


def scored(cli, name, change=lambda at: {}, turns=60):
    """A run from a file whose replies and strategies are all right, but for what `change` gives."""
    lines = []
    for at in range(turns):
        text, label = " ".join(WORDS[(at * step + step) % len(WORDS)] for step in range(1, 6)), "xyz"[at % 3]
        right = {"reference": text, "response": text, "gold_strategy": label, "strategy": label}
        lines.append(right | {"dialogue": str(at // 2)} | change(at))
    outcome = cli(
        "score", write_lines(Path(f"{name}.jsonl"), lines), "--out", f"runs/{name}", "--set", "task.language=en"
    )
    assert outcome.status == 0, outcome.err
    return outcome


def only_board(cli, *arguments):
    (board,) = cli("leaderboard --json", *arguments).json["boards"]
    return board


def ranks(board, column):
    """Of the runs with a value there, by name. None is no rank."""
    rows = (row for row in board["rows"] if not row["is_floor"] and column in row["metrics"])
    return {row["name"]: row["standings"].get(column, {}).get("rank") for row in rows}


def cells(cli, column, *arguments):
    rows = cli("leaderboard --format json", *arguments).json["rows"]
    return {row["name"]: found[column] for row in rows if column in (found := row["boards"][0]["cells"])}


@contextmanager
def editing(path):
    contents = json.loads(Path(path).read_text())
    yield contents
    Path(path).write_text(json.dumps(contents))


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def all_text(folder):
    """The files' names and contents, with a site's compressed data unpacked."""
    text = "".join(f"{path.relative_to(folder)}\n{data.decode()}" for path, data in files_of(folder).items())
    packed = re.findall(r'Harness\.receive\("[^"]+", "([^"]+)"\)', text)
    return text + "".join(zlib.decompress(base64.b64decode(each)).decode() for each in packed)


def judged(a, b, outcomes, judge="judge:x"):
    sides = {side: System(name=name, configuration=name, runs=[name]) for side, name in (("a", a), ("b", b))}
    win = Difference(value=50, low=None, high=None, n=1, unscored=0, flags=[], signature=judge, better="higher")
    counts = {"examples": len(outcomes), "dialogues": len(outcomes)}
    by_dialogue = {str(place): each for place, each in enumerate(outcomes)}
    return Comparison(**sides, **counts, turns="t", metrics={"win": win}, judge=judge, outcomes=by_dialogue)
