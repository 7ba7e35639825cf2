"""Read outputs that were made elsewhere, for `harness score`."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from harness.data.dataset import Dataset
from harness.errors import DataError
from harness.parsing import label_key, match_label
from harness.reading.tables import Row, read_rows
from harness.records import INVALID, Example, Label, Reply, Turn

COLUMNS = {
    **{name: name for name in ("response", "id", "reference", "strategy", "gold_strategy", "dialogue")},
    "hypothesis": "response",
    "prediction": "response",
    "dialogue_id": "dialogue",
}


@dataclass(frozen=True)
class Predictions:
    examples: list[Example]
    replies: list[Reply]
    strategies: tuple[Label, ...]
    from_task: bool
    """The references and histories are the task's, not the file's."""
    has_dialogues: bool = True


def read_predictions(path: Path, dataset: Dataset | None, split: str, encoding: str) -> Predictions:
    """Match rows to a task's turns by id or, failing that, take the file's own references."""
    rows = read_rows(path, COLUMNS, "response", encoding)
    if not rows:
        raise DataError(f"{path} has no rows to score.")
    seen: dict[str, str] = {}
    for row in rows:
        if row.cells.get("response") is None:
            raise DataError(f"{row.place} has no response. For an empty reply, give an empty text.")
        id = row.text("id")
        if id and seen.setdefault(id, row.place) != row.place:
            raise DataError(f"{row.place} repeats the id '{id}' of {seen[id]}.")
    if dataset and seen:
        return _against_task(rows, dataset, split)
    return _against_own_references(rows, dataset)


def _against_task(rows: list[Row], dataset: Dataset, split: str) -> Predictions:
    known = {example.turn.id: example for example in dataset.examples(split)}
    replies = {}
    for row in rows:
        id = row.text("id")
        if id not in known:
            raise DataError(
                f"{row.place}: '{id}' is not a turn of {dataset.name}'s {split} split. "
                f"`harness data export {dataset.name}` lists the ids. In a spreadsheet, format them as text."
            )
        replies[id] = _reply(row, dataset.corpus.strategies)
    ids = [id for id in known if id in replies]
    return Predictions([known[id] for id in ids], [replies[id] for id in ids], dataset.corpus.strategies, True)


def _against_own_references(rows: list[Row], dataset: Dataset | None) -> Predictions:
    strategies = dataset.corpus.strategies if dataset else _labels_in(rows)
    has_dialogues = any(row.text("dialogue") for row in rows)
    has_ids = all(row.text("id") for row in rows)
    examples = []
    for number, row in enumerate(rows):
        if not row.text("reference"):
            raise DataError(f"{row.place} has no reference. Add one, or give each row an id and pass --task.")
        if has_dialogues and not row.text("dialogue"):
            raise DataError(f"{row.place} has no dialogue, though other rows have one.")
        gold = _label(row, "gold_strategy", strategies)
        if row.text("gold_strategy") and gold is None:
            raise DataError(f"{row.place}: the gold strategy '{row.text('gold_strategy')}' is not a known one.")
        turn = Turn(
            id=row.text("id") if has_ids else str(number),
            dialogue=unicodedata.normalize("NFKC", row.text("dialogue")) or str(number),
            history=(),
            strategies=strategies,
        )
        examples.append(Example(turn, row.text("reference"), gold))
    return Predictions(examples, [_reply(row, strategies) for row in rows], strategies, False, has_dialogues)


def _labels_in(rows: list[Row]) -> tuple[Label, ...]:
    names = {label_key(row.text(column)): row.text(column) for column in ("strategy", "gold_strategy") for row in rows}
    return tuple(Label(names[key]) for key in sorted(names) if key not in ("", INVALID))


def _reply(row: Row, strategies: tuple[Label, ...]) -> Reply:
    strategy = (_label(row, "strategy", strategies) or INVALID) if row.text("strategy") else None
    return Reply(row.text("response"), strategy)


def _label(row: Row, column: str, strategies: tuple[Label, ...]) -> Label | None:
    named = row.text(column)
    if named.isdigit() and strategies and named not in strategies:
        # Class ids may count from 0 or from 1, and in any order.
        raise DataError(f"{row.place}: the {column} '{named}' is a number. Write its name: {', '.join(strategies)}.")
    return match_label(named, strategies)
