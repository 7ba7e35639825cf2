"""Small corpora, and the files in which users keep them. The dialogues are model-written."""

import csv
import io
import json
import zipfile
from importlib.resources import files
from pathlib import Path

import pyarrow
from openpyxl import Workbook
from pyarrow import parquet

from tests.support.helpers import load_task, write_lines

HEADER = ["dialogue_id", "speaker", "text", "strategy"]
ROWS = [
    [1, "user", 'My bike is "broken"; can you help, please?', ""],
    [1, "assistant", "What is wrong with it?", "Ask"],
    [1, "user", "The chain came off at the café.", ""],
    [1, "assistant", "Put it back on the small ring.", "Give advice"],
    [2, "user", "I cannot find my keys.", ""],
    [2, "assistant", "Where did you last have them?", "Ask"],
]
EXPECTED = [
    ("1:1", ROWS[0][2], ROWS[1][2], "Ask"),
    ("1:3", ROWS[2][2], ROWS[3][2], "Give advice"),
    ("2:1", ROWS[4][2], ROWS[5][2], "Ask"),
]
U1, A1 = "My bread did not rise and the guests come at six.", "That is a lot of pressure. How much time do you have?"
U2, A2 = "About two hours, and I have no more yeast.", "You could make a flat loaf with baking soda."
U3, A3 = "I can't find my keys.", 'Where did you "last" have them?'
TEXTS = [U1, A1, U2, A2]
BAD, GOAL = "That is your own fault.", "You help in a bakery."
WHOLE = [[U1, A1], TEXTS]
SAMPLE = [
    json.loads(line)["messages"] for line in (files("harness.tasks") / "sample.jsonl").read_text("utf-8").splitlines()
]


def save(name, rows, separator=",", newline="\n", encoding="utf-8"):
    if name.endswith(".xlsx"):
        book = Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator=newline).writerows(rows)
        Path(name).write_bytes(text.getvalue().encode(encoding))
    return name


def turns(name, **options):
    examples = load_task(str(name), **options).examples("test")
    return [(each.turn.id, each.turn.query, each.reference, each.strategy) for each in examples]


def foreign(texts):
    return save("a.csv", [HEADER[:3], *([at // 2, ("user", "bot")[at % 2], text] for at, text in enumerate(texts))])


def chat(*texts, role="role", text="content", names=("user", "assistant")):
    return [{role: names[at % 2], text: each} for at, each in enumerate(texts)]


def read(path, **options):
    """Each turn's history and reference."""
    examples = load_task(str(path), **options).examples("test")
    return [[*(said.text for said in each.turn.history), each.reference] for each in examples]


def jsonl(*records, name="a.jsonl"):
    return write_lines(Path(name), records)


def as_parquet(*records):
    parquet.write_table(pyarrow.Table.from_pylist(list(records)), "a.parquet")
    return "a.parquet"


def as_csv(*records, spell=json.dumps):
    cells = ([value if isinstance(value, str) else spell(value) for value in each.values()] for each in records)
    return save("a.csv", [list(records[0]), *cells])


def caveat(path, **options):
    return load_task(str(path), **options).corpus.caveat


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
