"""Outputs made elsewhere, and the files in which they are published. The texts are model-written."""

import csv
import json
from pathlib import Path

import pyarrow
from pyarrow.parquet import write_table

from harness.data.outputs.pairs import OutputFiles
from harness.data.outputs.predictions import read_predictions
from tests.support.helpers import write_lines

POSTS = ["My bread did not rise and the guests come at six.", "About two hours, and I have no more yeast."]
SAID = ["How long do you have?", "Try a loaf with baking soda."]
GOLD = ["That is a lot of pressure. How much time do you have?", "You could make a flat loaf with baking soda."]
ALSO = ["Oh no. How long have you got?", "Try soda bread, which needs no yeast."]
PAIRS = list(zip(SAID, GOLD, strict=True))


def records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def save(name, content):
    path = Path(name)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    elif path.suffix == ".json":
        path.write_text(json.dumps(content, indent=1))
    elif path.suffix == ".parquet":
        write_table(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([content[0], *(row.values() for row in content)])
    else:
        write_lines(path, content)
    return path


def read(files, **columns):
    path, *references = (save(*file) for file in files.items())
    return read_predictions(OutputFiles(path, references, columns=columns), None, "test", False)


def pairs(found):
    return [(each.reply.response, each.example.reference, *each.other_references) for each in found.items]
