"""Check that a file of outputs was made for the turns of the task that it is scored on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any

from harness.core.errors import DataError
from harness.core.parsing import label_key, match_label
from harness.core.records import Example
from harness.core.typography import plain_text
from harness.data.dataset import SPLITS, Dataset
from harness.data.outputs.pairs import references_of
from harness.data.reading.packing import unpack_cell
from harness.data.reading.tables import Row
from harness.engine.reasoning import reply_and_thought

SHOWN_CHARACTERS = 200
# The options that change a loaded corpus's turns, which are cheap to try when a file disagrees.
_OTHER_SETTINGS: tuple[dict[str, object], ...] = (
    {"merge": True},
    {"merge": False},
    {"background": "none"},
    {"background": "gold"},
    {"turns": "all"},
    {"turns": "both"},
)


def require_agreement(rows: Sequence[Row], dataset: Dataset, split: str, is_tokenised: bool) -> None:
    """Every field that a row shares with its turn must be the task's."""
    form = _letters if is_tokenised else _words
    if (first := next(_mismatches(rows, dataset, split, form), None)) is None:
        _require_unmerged(rows, dataset, split)
        return
    own = "To score against the file's own references, pass --column id=none." if references_of(rows[0]) else ""
    for other in (other for other in SPLITS if other != split):
        if not any(_mismatches(rows, dataset, other, form)):
            raise DataError(f"{first} The file's turns are in the {other} split: pass --split {other}.")
    for change in _OTHER_SETTINGS:
        if not any(_mismatches(rows, _under(dataset, change), split, form)):
            flags = " ".join(f"--set task.{name}={str(value).lower()}" for name, value in change.items())
            raise DataError(f"{first} The file agrees with the task under {flags}, so pass that.")
    if not any(_mismatches(rows, dataset, split, _letters)):
        raise DataError(
            f"{first} Only case, spaces and punctuation differ. Pass the --set task.* options of the export or, "
            "if the file is tokenised, --set score.tokenizer=spaces."
        )
    raise DataError(f"{first} Pass the --task, --split and --set task.* options of the export. {own}".strip())


def _require_unmerged(rows: Sequence[Row], dataset: Dataset, split: str) -> None:
    """Merged turns keep their first message's id, so a file without references shows them only by the ids it lacks."""
    if dataset.options.merge or any(map(references_of, rows)):
        return
    merged = {example.turn.id for example in _under(dataset, {"merge": True}).examples(split)}
    if {row.text("id") for row in rows} == merged and len(merged) < len(dataset.examples(split)):
        raise DataError(
            f"The file has just the {len(merged):,} turns that remain when a speaker's messages are merged. "
            "Pass the option of its export: --set task.merge=true or, if none were merged, --set task.turns=replies."
        )


def _under(dataset: Dataset, change: dict[str, object]) -> Dataset:
    return replace(dataset, options=dataset.options.model_copy(update=change))


def _mismatches(rows: Sequence[Row], dataset: Dataset, split: str, form: Callable[[str], str]) -> Iterator[str]:
    known = {example.turn.id: example for example in dataset.examples(split)}
    for row in rows:
        if (id := row.text("id")) not in known:
            yield (
                f"{row.place}: '{id}' is not a turn of {dataset.name}'s {split} split, whose ids "
                "`harness data export` lists. In a spreadsheet, format them as text."
            )
            continue
        for field, theirs, ours in _shared_fields(row, known[id], dataset):
            if theirs != ours and form(theirs) != form(ours):
                yield (
                    f"{row.place}: the {field} of turn {id} is {_shown(theirs)} in the file, "
                    f"but {_shown(ours)} in {dataset.name}."
                )


def _shared_fields(row: Row, example: Example, dataset: Dataset) -> Iterator[tuple[str, str, str]]:
    """Each field's name, the file's value and the task's. A file may leave out the answers, to hide them."""
    turn = dataset.for_method(example.turn)
    for reference in references_of(row):
        yield "reference", reply_and_thought(reference).reply, reply_and_thought(example.reference).reply
    if gold := row.text("gold_strategy"):
        yield "gold_strategy", match_label(gold, turn.strategies) or gold, example.strategy or ""
    if row.text("dialogue"):
        yield "dialogue", row.text("dialogue"), turn.dialogue
    for field, ours in (("description", turn.description), ("user_emotion", turn.emotion), ("goal", turn.goal)):
        if field in row.cells:
            yield field, row.text(field), ours or ""
    history = unpack_cell(row.cells.get("history"))
    if _is_exported(history):
        yield "history", f"{len(history)} utterances", f"{len(turn.history)} utterances"
        for theirs, said in zip(history, turn.history, strict=False):
            yield "history", f"{theirs['speaker']}: {theirs['text']}", f"{said.speaker}: {said.text}"


def _is_exported(history: Any) -> bool:
    """In any other form, a history is the prompt of whoever made the file, and may be cut or added to."""
    return isinstance(history, list) and all(
        isinstance(said, dict) and said.keys() >= {"speaker", "text"} for said in history
    )


def _words(text: str) -> str:
    return " ".join(plain_text(text).split())


def _letters(text: str) -> str:
    return label_key(text).replace(" ", "")


def _shown(text: str) -> str:
    return repr(shorten(text, SHOWN_CHARACTERS, placeholder=" ...")) if text else "empty"
