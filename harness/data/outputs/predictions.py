"""Turn outputs that were made elsewhere into turns and replies, for `harness score`."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.errors import DataError
from harness.core.parsing import label_key, match_label
from harness.core.records import INVALID, Example, Label, Reply, Turn
from harness.data.dataset import Dataset
from harness.data.outputs.agreement import require_agreement
from harness.data.outputs.columns import Table
from harness.data.outputs.pairs import OutputFiles, read_pairs, references_of
from harness.data.reading.headings import listed
from harness.data.reading.tables import Row
from harness.engine.reasoning import reply_and_thought

MIN_LABELS = 20
"""Fewer strategies may all be right by skill or chance."""
# Those that only a decoded sequence holds. BART and GPT-2 begin or pad with the token that elsewhere ends a turn.
_SPECIAL_TOKENS = re.compile(
    r"\A(?:</s>(?=<s>)|<\|endoftext\|>|<\|begin_of_text\|>|<bos>)+|\[(?:CLS|SEP|PAD)\]|__(?:start|end|null)__"
)


@dataclass(frozen=True)
class Prediction:
    example: Example
    reply: Reply
    thought: str = ""
    other_references: tuple[str, ...] = ()


@dataclass(frozen=True)
class Predictions:
    items: list[Prediction]
    strategies: tuple[Label, ...]
    from_task: bool
    """The references and histories are the task's, not the file's."""
    has_dialogues: bool
    notes: list[str]
    """How the files were read, and whatever was left out."""


def read_predictions(files: OutputFiles, dataset: Dataset | None, split: str, is_tokenised: bool) -> Predictions:
    """Match rows to a task's turns by id or, failing that, take the files' own references."""
    rows, tables = read_pairs(files, dataset.corpus.strategies if dataset else ())
    if not rows:
        raise DataError(f"{files.path} has no rows to score.")
    for row in rows:
        if row.cells.get("response") is None:
            raise DataError(f"{row.place} has no response. For an empty reply, give an empty text.")
    strategies = dataset.corpus.strategies if dataset else _labels_in(rows)
    _require_names(rows, strategies)
    from_task = dataset is not None and any(row.text("id") for row in rows)
    if dataset and from_task:
        require_agreement(rows, dataset, split, is_tokenised)
        by_id = {row.text("id"): row for row in rows}
        items = [_prediction(by_id[each.turn.id], each) for each in dataset.examples(split) if each.turn.id in by_id]
    else:
        _require_references(tables)
        items = _against_own_references(rows, strategies)
    notes = [*_reading_notes(tables, len(rows)), *_content_notes(items, len(rows))]
    unknown = [row.text("strategy") for row in rows if _predicted(row, strategies) == INVALID]
    if unknown and not dataset:
        notes.append(
            f"{len(unknown):,} predicted strategies are none of the gold ones, and count as invalid: "
            f"{listed(unknown)}. With --task, the list of strategies is the task's."
        )
    return Predictions(items, strategies, from_task, from_task or any(row.text("dialogue") for row in rows), notes)


def _require_references(tables: Sequence[Table]) -> None:
    if any("reference" in table.read for table in tables):
        return
    path, heading, unread = tables[0].path, tables[0].heading("response"), listed(tables[0].unread)
    ways = "Name a parallel file of them with --references, or give each row an id and pass --task."
    if unread:
        ways += (
            f" If the file holds them, among {heading}, {unread}, name both sides: "
            "--column response=HEADING for what the model wrote, and --column reference=HEADING for the gold reply."
        )
    raise DataError(f"{path} has no references. {ways}")


def _against_own_references(rows: Sequence[Row], strategies: tuple[Label, ...]) -> list[Prediction]:
    has_dialogues = any(row.text("dialogue") for row in rows)
    has_ids = all(row.text("id") for row in rows)
    items = []
    for number, row in enumerate(rows):
        if "reference" not in row.cells:
            raise DataError(f"{row.place} has no reference. Add it, or give an empty text to leave the row out.")
        if has_dialogues and not row.text("dialogue"):
            raise DataError(f"{row.place} has no dialogue, though other rows have one.")
        gold = _label(row.text("gold_strategy"), strategies)
        if row.text("gold_strategy") and gold is None:
            raise DataError(
                f"{row.place}: the gold strategy '{row.text('gold_strategy')}' is not among {listed(strategies)}."
            )
        turn = Turn(
            id=row.text("id") if has_ids else str(number),
            dialogue=unicodedata.normalize("NFKC", row.text("dialogue")) or str(number),
            history=(),
            strategies=strategies,
        )
        if references := [text for each in references_of(row) if (text := _split(each)[0])]:
            items.append(_prediction(row, Example(turn, references[0], gold), references[1:]))
    if not items:
        raise DataError(
            f"{rows[0].place} has no reference, nor has any other row. "
            "Fill them in, or give each row its id from `harness data export` and pass --task."
        )
    return items


def _prediction(row: Row, example: Example, other_references: Sequence[str] = ()) -> Prediction:
    response, thought = _split(row.text("response"))
    return Prediction(example, Reply(response, _predicted(row, example.turn.strategies)), thought, (*other_references,))


def _split(text: str) -> tuple[str, str]:
    """What the user would read, and the thoughts before it."""
    reply, thought = reply_and_thought(_SPECIAL_TOKENS.sub("", text))
    return reply.strip(), thought


def _labels_in(rows: Sequence[Row]) -> tuple[Label, ...]:
    """The gold labels, so that whatever else a model wrote cannot become a class."""
    column = "gold_strategy" if any(row.text("gold_strategy") for row in rows) else "strategy"
    names = {label_key(row.text(column)): row.text(column) for row in rows}
    return tuple(Label(_unbracketed(names[key])) for key in sorted(names) if key not in ("", INVALID))


def _unbracketed(name: str) -> str:
    return name[1:-1].strip() if name.startswith("[") and name.endswith("]") else name


def _predicted(row: Row, strategies: tuple[Label, ...]) -> str | None:
    return (_label(named, strategies) or INVALID) if (named := row.text("strategy")) else None


def _label(named: str, strategies: tuple[Label, ...]) -> Label | None:
    # Class ids may count from 0 or from 1, and in any order, so a number is no option number here.
    is_class_id = label_key(named).isdigit() and label_key(named) not in map(label_key, strategies)
    return None if is_class_id else match_label(named, strategies)


def _require_names(rows: Sequence[Row], strategies: tuple[Label, ...]) -> None:
    """A stray number is an invalid prediction, but a column of them is in another notation."""
    named = [row for row in rows if row.text("strategy")]
    numbered = [row for row in named if row.text("strategy").isdigit()]
    if 2 * len(numbered) > len(named) and strategies and not any(map(str.isdigit, strategies)):
        raise DataError(
            f"{numbered[0].place}: the strategy '{numbered[0].text('strategy')}' is a number. "
            f"Write its name: {', '.join(strategies)}."
        )


def _reading_notes(tables: Sequence[Table], count: int) -> list[str]:
    notes = []
    for table in tables:
        renamed = [
            f"the {column} is '{heading}'"
            for column in table.read
            if (heading := table.heading(column)) and label_key(heading) != label_key(column)
        ]
        if renamed:
            notes.append(f"In {table.path.name}, {'; '.join(renamed)}.")
        if table.unread:
            notes.append(f"These columns of {table.path.name} were not read: {listed(table.unread)}.")
    if tables[0].echoes:
        notes.append(f"{tables[0].echoes:,} replies came after a copy of their prompt, which is not scored.")
    if tables[0].repeats:
        notes.append(f"{tables[0].repeats:,} rows repeat an earlier row in every column. Each is scored.")
    if spare := max(len(table.rows) for table in tables) - count:
        notes.append(
            f"{spare:,} entries are wholly empty, or are references to which no reply belongs, and are left out."
        )
    return notes


def _content_notes(items: Sequence[Prediction], count: int) -> list[str]:
    thoughts, several = sum(bool(each.thought) for each in items), sum(bool(each.other_references) for each in items)
    copies = all(each.reply.response == each.example.reference for each in items)
    labelled = [each for each in items if each.example.strategy]
    gold_labels = len(labelled) >= MIN_LABELS and all(each.reply.strategy == each.example.strategy for each in labelled)
    notes = {
        f"{count - len(items):,} of the {count:,} rows have an empty reference, and are left out.": count > len(items),
        f"{thoughts:,} replies came with a model's thoughts, which are not scored.": thoughts,
        f"{several:,} turns have several references, which raises overlap scores.": several,
        "Every reply equals its reference. If these are the gold replies, name the model's with --column.": copies,
        "Every strategy equals the gold one. If these are the gold labels, pass --column strategy=none.": gold_labels,
    }
    return [note for note, applies in notes.items() if applies]
