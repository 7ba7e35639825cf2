"""The layouts of a user's corpus, read into one shape. Nothing is interpreted here."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from unicodedata import normalize

from harness import DataError, Row, read_json, read_rows


def _headings(**columns: str) -> dict[str, str]:
    return {heading: column for column, others in columns.items() for heading in (column, *others.split())}


UTTERANCE = _headings(speaker="role from", text="content utterance message value", strategy="", emotion="")
MESSAGE = UTTERANCE | {"annotation": "annotation"}
DIALOGUE = _headings(
    id="dialogue_id dialog_id conversation_id",
    messages="dialog conversations",
    description="situation",
    emotion="emotion_type",
    split="",
)
TABLE = {heading: column for heading, column in UTTERANCE.items() if heading not in ("from", "value")} | _headings(
    dialogue_id="dialog_id conversation_id conv_id dialogue",
    turn="turn_id turn_index",
    description="situation",
    split="",
)


@dataclass(frozen=True)
class Conversation:
    """`head` holds the dialogue's own fields, and each of `utterances` a speaker, a text and their labels."""

    id: str
    head: Row
    utterances: list[Row]


def read_conversations(path: Path, encoding: str) -> list[Conversation]:
    is_json = "json" in path.suffix.lower()
    conversations = _from_json(path, encoding) if is_json else _from_table(path, encoding)
    if not conversations:
        raise DataError(f"{path} holds no dialogues.")
    first_seen: dict[str, Conversation] = {}
    for each in conversations:
        if (first := first_seen.setdefault(each.id, each)) is not each:
            advice = "" if is_json else ", and keep its rows together"
            raise DataError(
                f"{each.head.place} repeats the dialogue id '{each.id}' of {first.head.place}. "
                f"Give each dialogue its own id{advice}."
            )
    return conversations


def _from_json(path: Path, encoding: str) -> list[Conversation]:
    conversations = []
    for position, (place, record) in enumerate(read_json(path, encoding)):
        head = Row.of(place, record, DIALOGUE)
        messages = head.cells.get("messages")
        if not messages or not isinstance(messages, list):
            raise DataError(f"{place} has no list of 'messages' (or 'dialog', in ESConv's layout).")
        said = [_message(f"{place}, message {number}", message) for number, message in enumerate(messages, 1)]
        conversations.append(Conversation(head.text("id") or str(position), head, said))
    return conversations


def _message(place: str, record: Any) -> Row:
    cells = Row.of(place, record, MESSAGE).cells
    if annotation := cells.get("annotation"):
        cells = Row.of(place, annotation, UTTERANCE).cells | cells
    parts = cells.get("text")
    if isinstance(parts, list) and all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        cells["text"] = " ".join(part["text"] for part in parts)  # OpenAI's content parts
    return Row(place, cells)


def _from_table(path: Path, encoding: str) -> list[Conversation]:
    rows = read_rows(path, TABLE, "text", encoding)
    for column in ("dialogue_id", "speaker"):
        if rows and not any(column in row.cells for row in rows):
            accepted = ", ".join(heading for heading in TABLE if TABLE[heading] == column)
            raise DataError(f"{path} has no '{column}' column. Head it with one of: {accepted}.")
    groups: list[tuple[str, list[Row]]] = []
    for row in rows:
        id = row.text("dialogue_id")
        if id and (not groups or normalize("NFKC", id) != normalize("NFKC", groups[-1][0])):
            groups.append((id, []))
        elif not groups:  # further down, an empty or merged cell goes on with the dialogue above
            raise DataError(f"{row.place} has no dialogue_id.")
        groups[-1][1].append(row)
    for _, said in groups:
        numbered = [row for row in said if str(row.cells.get("turn")).strip().removesuffix(".0").isdecimal()]
        for before, row in pairwise(numbered):
            if float(row.text("turn")) < float(before.text("turn")):
                raise DataError(f"{row.place} is an earlier turn than the row above. Sort by dialogue, then turn.")
    return [Conversation(id, _head(id, said), said) for id, said in groups]


def _head(id: str, rows: list[Row]) -> Row:
    """A dialogue's description and split may stand on any of its rows, or on all."""
    cells: dict[str, str] = {}
    for row in rows:
        for column in ("description", "split"):
            if (value := row.text(column)) and cells.setdefault(column, value).casefold() != value.casefold():
                raise DataError(f"{row.place} gives the dialogue '{id}' another {column} than an earlier row.")
    return Row(rows[0].place, cells)
