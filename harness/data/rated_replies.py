"""Read a table of replies that people have rated, for testing a judge against them."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from harness.core.errors import DataError
from harness.core.records import Speaker, Turn, Utterance
from harness.data.reading.packing import unpack_cell
from harness.data.reading.tables import MissingColumn, Row, read_rows

HEADINGS = {
    "response": ("response", "reply"),
    "context": ("context", "history", "query"),
    "rating": ("rating", "score"),
    "set": ("set",),
    "description": ("description", "situation"),
    "emotion": ("emotion", "user_emotion"),
}
MESSAGE = {"role": "role", "speaker": "role", "content": "context", "text": "context"}
SPEAKERS: dict[str, Speaker] = {"user": "user", "assistant": "agent", "agent": "agent"}
NEEDED = ("context", "rating")
MAX_ROWS = 20_000
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_UNRATED = {"", "-", "n/a", "na", "nan", "null", "none"}


@dataclass(frozen=True)
class RatedReply:
    turn: Turn
    """Replies to one context have the same `dialogue`."""
    response: str
    rating: float
    """The mean of its rows."""
    set: str
    """Ratings are comparable only within one."""


def read_rated_replies(path: Path) -> tuple[list[RatedReply], int]:
    """The replies, and how many rows had no rating. Rows that differ only in their rating are one reply's raters."""
    rows = read_rows(path, {each: column for column, names in HEADINGS.items() for each in names}, "response")
    if len(rows) > MAX_ROWS:
        raise DataError(f"{path} has {len(rows):,} rows, and the most is {MAX_ROWS:,}. Probe with a sample of them.")
    for column in NEEDED if rows else ():
        if not any(column in row.cells for row in rows):
            raise MissingColumn(path, column, ", ".join(rows[0].cells), " A row needs a context, response and rating.")
    ratings: defaultdict[tuple[str, Turn, str], list[float]] = defaultdict(list)
    for row in rows:
        if (rating := _rating(row)) is not None:
            context = Turn("", "", _history(row), row.text("description") or None, row.text("emotion") or None)
            ratings[row.text("set").casefold(), context, row.text("response")].append(rating)
    if len(sets := {name for name, _, _ in ratings}) > 1 and "" in sets:
        raise DataError(f"Only some rows of {path} name their set. Fill it in on every row, or on none.")
    dialogues: dict[Turn, int] = {}
    replies = []
    for number, ((name, context, response), given) in enumerate(ratings.items()):
        dialogue = dialogues.setdefault(context, len(dialogues))
        turn = Turn(str(number), str(dialogue), context.history, context.description, context.emotion)
        replies.append(RatedReply(turn, response, fmean(given), name))
    return replies, len(rows) - sum(map(len, ratings.values()))


def _rating(row: Row) -> float | None:
    value = row.cells.get("rating")
    text = repr(value) if isinstance(value, float) else row.text("rating").replace("\N{MINUS SIGN}", "-")
    if text.lower() in _UNRATED:
        return None
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise DataError(f"{row.place}: the comma in the rating {text} could mark thousands or decimals. Use a point.")
    if not (_NUMBER.fullmatch(text) and math.isfinite(number := float(text.replace(",", ".")))):
        raise DataError(f"{row.place}: the rating must be a number, not '{text[:60]}'.")
    return number


def _history(row: Row) -> tuple[Utterance, ...]:
    """The user's message, a list of chat messages, or a list of texts that take turns and end with the user's."""
    value: Any = unpack_cell(row.cells.get("context"))
    items, history = value if isinstance(value, list) else [row.cells.get("context")], []
    for at, item in enumerate(items):
        by_place = {"role": "user" if (len(items) - at) % 2 else "agent", "content": item}
        message = Row.of(row.place, item if isinstance(item, dict) else by_place, MESSAGE)
        if (role := message.text("role").lower()) not in SPEAKERS:
            raise DataError(f"{row.place}: a message's role must be user or assistant, not '{role[:60]}'.")
        history.append(Utterance(SPEAKERS[role], message.text("context")))
    if not (history and history[-1].text):
        raise DataError(f"{row.place}: the context is empty. A judge must see what the reply answers.")
    return tuple(history)
