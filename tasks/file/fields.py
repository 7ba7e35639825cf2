"""Which of a record's fields is the text, the speaker and so on, and a tally of what was not read."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness import DataError, Row, heading_key, listed

NO_COLUMN = "none"
PROSE_WORDS = 6

# The headings of each column. Those before a bar go first, and those between two bars must agree.
HEADINGS = {
    "dialogue_id": "dialogue_id dialog_id conversation_id | conv_id dialogue | message_tree_id | chat_id session_id",
    "turn": "turn turn_id turn_index | turn_idx | turn_number | utterance_id | utterance_idx | utterance_index",
    "timestamp": "timestamp | created_at | sent_at",
    "speaker": "speaker role | from | author | sender",
    "text": "text content utterance message | value | parts",
    "strategy": "strategy",
    "emotion": "emotion | emotion_type",
    "description": "description situation",
    "split": "split",
    "annotator": "annotator | annotator_id | rater | rater_id | coder | coder_id",
    "weight": "weight | loss",
    "message_id": "message_id | id",
    "parent_id": "parent_id | reply_to",
    "messages": "messages dialog conversations | conversation | dialogue | turns | utterances | chat | transcript "
    "| log | contents | data",
    "history": "history | chat_history | conversation_history | dialogue_history | dialog_history",
    "context": "context",
    "system": "system | system_prompt | system_message | system_instruction | instructions",
    "prompt": "prompt instruction question query | user human user_message user_input",
    "input": "input | inputs",
    "reply": "chosen | preferred_output | chosen_response | completion output response answer reply reference "
    "| assistant bot gpt assistant_message assistant_response bot_response | target | targets",
    "rejected": "rejected | non_preferred_output | rejected_response",
    "label": "kto_tag | label",
}
# Fields that are read, but that nobody needs to map.
_FIXED = {
    "id": "dialogue_id | dialog_id | conversation_id | id",
    "instruction": "instruction",
    "annotation": "annotation",
    "trained": "train | training",
    "tool_calls": "tool_calls | function_call",
    "reasoning": "reasoning_content | reasoning | thinking",
    "channel": "channel",
    "recipient": "recipient",
    "speakers": "speakers | roles",
    "gold_strategy": "gold_strategy",
}
_TRUTHS = {
    **dict.fromkeys(("true", "1", "good", "desirable"), True),
    **dict.fromkeys(("false", "0", "bad", "undesirable"), False),
}


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value != value or (isinstance(value, list | tuple | dict) and not value)


class Tally:
    """What was left out or repeated, so that runs can say so."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, what: str, count: int = 1) -> None:
        """`what` is a sentence, with {} where the count goes."""
        self._counts[what] += count

    def sentences(self) -> list[str]:
        return [what.replace("{}", f"{count:,}") for what, count in self._counts.items() if count]


class Fields:
    """The headings that a file's records use, given the user's `task.columns`."""

    def __init__(self, chosen: Mapping[str, str | None]) -> None:
        self.chosen = {column: name for column, name in chosen.items() if name and name.lower() != NO_COLUMN}
        self.ignored = chosen.keys() - self.chosen.keys()
        taken = set(map(heading_key, self.chosen.values()))
        self._ranks: dict[str, dict[str, int]] = {}
        for column, headings in (HEADINGS | _FIXED).items():
            mapped = {"id": "dialogue_id", "speakers": "speaker"}.get(column, column)
            ranked = {heading_key(name): at for at, rank in enumerate(headings.split("|")) for name in rank.split()}
            self._ranks[column] = {key: rank for key, rank in ranked.items() if key not in taken}
            if mapped in chosen:
                self._ranks[column] = {heading_key(self.chosen[mapped]): 0} if mapped in self.chosen else {}
        self._layouts: dict[tuple[Any, ...], dict[str, list[tuple[int, Any]]]] = {}
        self._is_prose: dict[str, bool] = {}
        self._read: set[str] = set()
        self.tally = Tally()

    def record(self, place: str, values: Mapping[Any, Any]) -> "Record":
        """A record to read. Whatever is never taken from it counts as unread."""
        for name, value in values.items():
            if name not in self._read and not self._is_prose.get(name) and not is_blank(value):
                texts = value if isinstance(value, list) else [value]
                self._is_prose[name] = any(isinstance(each, str) and each.count(" ") >= PROSE_WORDS for each in texts)
        return Record(place, values, self._layout(tuple(values)), self._read)

    def peek(self, values: Any) -> "Record":
        """A value to look at, in order to tell what it is."""
        values = values if isinstance(values, dict) else {}
        return Record("", values, self._layout(tuple(values)))

    def headings(self) -> list[str]:
        return list(self._is_prose)

    def unread(self, prose: bool | None = None) -> list[str]:
        return [name for name, found in self._is_prose.items() if name not in self._read and prose in (None, found)]

    def _layout(self, names: tuple[Any, ...]) -> dict[str, list[tuple[int, Any]]]:
        if names not in self._layouts:
            keys = {name: heading_key(name) for name in names}
            self._layouts[names] = {
                column: sorted(((ranks[key], name) for name, key in keys.items() if key in ranks), key=lambda x: x[0])
                for column, ranks in self._ranks.items()
            }
        return self._layouts[names]


@dataclass(frozen=True)
class Record:
    """A JSON object or a table's row. `place` names its file and line."""

    place: str
    values: Mapping[Any, Any]
    layout: Mapping[str, list[tuple[int, Any]]]
    read: set[str] = field(default_factory=set)

    def has(self, column: str) -> bool:
        """Whether it has the heading, even over an empty cell."""
        return bool(self.layout[column])

    def all(self, column: str) -> dict[Any, Any]:
        """Every filled field that could be the column, by heading. None of them counts as read."""
        return {name: self.values[name] for _, name in self.layout[column] if not is_blank(self.values[name])}

    def first(self, column: str) -> Any:
        return next(iter(self.all(column).values()), None) if self.layout[column] else None

    def take(self, column: str, fits: Callable[[Any], bool] | None = None) -> Any:
        """The column's value, or None. Only a value that `fits` is considered."""
        taken, best = None, (0, None)
        for rank, name in self.layout[column]:
            value = self.values[name]
            if taken is not None and rank > best[0]:
                break
            if is_blank(value) or (fits and not fits(value)):
                continue
            if taken is None:
                taken, best = value, (rank, name)
            elif value != taken:
                first, second = listed([best[1]]), listed([name])
                choice = f"Choose one, as in --set {shlex.quote(f'task.columns.{column}={best[1]}')}."
                advice = "Rename one." if heading_key(best[1]) == heading_key(name) else choice
                raise DataError(f"{self.place}: both '{first}' and '{second}' could be the {column}. {advice}")
            self.read.add(name)
        return taken

    def row(self, *columns: str) -> Row:
        present = filter(self.layout.get, columns)
        return Row(self.place, {column: value for column in present if (value := self.take(column)) is not None})


def truth(value: Any) -> bool | None:
    """What a flag says, as JSON, a spreadsheet or pandas writes it."""
    return None if value is None else _TRUTHS.get(str(value).strip().lower().removesuffix(".0"))
