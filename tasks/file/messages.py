"""The messages in a field: chat messages, pairs, plain texts or a transcript, each as a row."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness import DataError, Row, Speaker, label_key, listed, unpack_cell
from harness.tasks.file.content import is_action, read_message
from harness.tasks.file.fields import Fields, Record, is_blank
from harness.tasks.file.speakers import ROLES, SYSTEM, Part, other
from harness.tasks.file.transcripts import read_transcript

_CUT_LIST = re.compile(r"""\s*\[\s*[\[{('"]""")


def spoken(place: str, part: str, text: Any, **cells: Any) -> Row:
    """A row whose part its layout settles."""
    return Row(place, {"part": part, "text": text, **cells})


def wording(row: Row) -> str:
    return " ".join(str(row.cells.get("text") or "").split())


class Messages:
    """Reads one file's messages. `roles` and `first` are the options that give speakers their parts."""

    def __init__(self, fields: Fields, roles: Mapping[str, Part], first: Speaker | None) -> None:
        self.fields = fields
        self.first = first
        self._names = {label_key(name): part for name, part in roles.items()}
        self._tally = fields.tally

    def last_side(self, said: Sequence[Row]) -> str | None:
        """The part of the last speaker, where the layout or their name tells it."""
        if not said:
            return None
        name = label_key(str(said[-1].cells.get("speaker")))
        return said[-1].cells.get("part") or self._names.get(name) or ROLES.get(name)

    def is_transcript(self, value: Any) -> bool:
        return isinstance(value, str) and len(read_transcript(value, self._names)) > 1

    def is_chat(self, value: Any) -> bool:
        """Whether a value is a message with its speaker, or a list of such."""
        value = unpack_cell(value)
        items = value if isinstance(value, list | tuple) else [value]
        return bool(items) and all(self._is_message(item) and self.fields.peek(item).has("speaker") for item in items)

    def is_structured(self, value: Any) -> bool:
        """Whether a prompt or reply is made of messages. Other JSON in a text may be what was said."""
        inner = self.fields.peek(unpack_cell(value)).first("messages")
        return isinstance(value, list | dict) or self.is_chat(value) or self.is_chat(inner)

    def is_conversation(self, value: Any) -> bool:
        """Whether a value holds one conversation's messages, and is not an id, a label or a list of records."""
        value = unpack_cell(value)
        if isinstance(value, str):
            return "__eou__" in value or len(read_transcript(value, self._names, any_name=True)) > 1
        if isinstance(value, dict):
            inner = self.fields.peek(value)
            return isinstance(inner.first("text"), list) or any(
                map(self.is_conversation, inner.all("messages").values())
            )
        if not isinstance(value, list | tuple):
            return False
        items = [unpack_cell(item) for item in value]
        if len({str(self.fields.peek(item).first("dialogue_id")) for item in items} - {"None"}) > 1:
            return False
        return any(
            isinstance(each, str) or _is_pair(each) or self._is_message(each) or self._is_exchange(each)
            for each in items
        )

    def read(self, place: str, value: Any, beside: Record | None = None) -> list[Row]:
        """A row without a speaker or a part is left for `alternate`. `beside` may list speakers and labels."""
        value = unpack_cell(value)
        if isinstance(value, dict):
            return self._of_mapping(self.fields.record(place, value))
        if isinstance(value, str):
            return self._of_text(place, value)
        if not isinstance(value, list | tuple):
            return [] if is_blank(value) else [Row(place, {"text": value})]
        if all(isinstance(item, str) and not self.is_chat(item) for item in value):
            return self._of_texts(place, value, beside or self.fields.peek({}))
        return [row for at, item in enumerate(value, 1) for row in self._of_item(f"{place}, message {at}", item)]

    def alternate(self, rows: Sequence[Row]) -> list[Row]:
        """Give the parts of unnamed speakers, who take turns up to the next known one, or from the first."""
        filled = list(rows)
        unnamed = [at for at, row in enumerate(rows) if not {"speaker", "part"} & row.cells.keys()]
        after = rows[unnamed[-1] + 1].cells.get("part") if unnamed and unnamed[-1] + 1 < len(rows) else None
        side = self.first or "user"
        if after in ("user", "agent"):
            side = other(after) if len(unnamed) % 2 else after
        elif unnamed and not self.first:
            self._tally.add(
                "Dialogues that name no speakers: {}. They are read as taking turns, and the user begins "
                "unless task.first_speaker=agent."
            )
        for at in unnamed:
            filled[at], side = Row(rows[at].place, rows[at].cells | {"part": side}), other(side)
        return filled

    def _is_message(self, item: Any) -> bool:
        record = self.fields.peek(unpack_cell(item))
        if any(isinstance(each, list) for each in (record.first("speaker"), *record.all("messages").values())):
            return False
        return record.has("text") or record.has("tool_calls") or (record.has("speaker") and not record.has("reply"))

    def _is_exchange(self, item: Any) -> bool:
        record = self.fields.peek(item)
        return (record.has("prompt") or record.has("input")) and not (record.has("speaker") or record.has("messages"))

    def _of_mapping(self, record: Record) -> list[Row]:
        if inner := record.take("messages", self.is_conversation):
            return self.read(record.place, inner)
        texts = record.first("text")
        is_columns = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
        if is_columns and not isinstance(record.first("speaker"), str):
            return self._of_texts(record.place, record.take("text"), record)
        return self._of_item(record.place, record.values)

    def _of_text(self, place: str, text: str) -> list[Row]:
        if _CUT_LIST.match(text):
            raise DataError(f"{place} holds a list that is cut short or is not valid JSON. Export the file again.")
        if lines := read_transcript(text, self._names, any_name=True):
            return _named(place, lines)
        texts = [each for each in text.replace("__eot__", "").split("__eou__") if each.strip()]
        if "__eot__" in text:  # the end of a turn, of which `__eou__` ends each sentence
            texts = [each for each in text.replace("__eou__", "").split("__eot__") if each.strip()]
        elif "__eou__" not in text:
            raise DataError(
                f"{place} has a history whose lines do not say who speaks. Open each with a name and a colon, or give "
                "a list of messages. If it describes the user, set task.columns.description to its heading."
            )
        return self._of_texts(place, texts, self.fields.peek({}))

    def _of_texts(self, place: str, texts: Sequence[str], beside: Record) -> list[Row]:
        columns = {}
        for column in ("speaker", "speakers", "strategy", "emotion"):
            if labels := as_labels(beside.take(column, lambda value: isinstance(as_labels(value), list))):
                if len(labels) != len(texts):
                    raise DataError(
                        f"{place} has {len(texts)} messages, but its {column} list has {len(labels)} entries. "
                        f"Mend the list, or leave it unread with --set task.columns.{column.removesuffix('s')}=none."
                    )
                columns[column.removesuffix("s")] = labels
        named = [read_transcript(text, self._names) for text in texts if "speaker" not in columns]
        if named and all(len(lines) == 1 for lines in named):
            columns["speaker"], texts = [lines[0][0] for lines in named], [lines[0][1] for lines in named]
        return [
            Row(f"{place}, message {at + 1}", {"text": text} | {column: each[at] for column, each in columns.items()})
            for at, text in enumerate(texts)
        ]

    def _of_item(self, place: str, item: Any) -> list[Row]:
        item = unpack_cell(item)
        if _is_pair(item):
            if label_key(item[0] or "") in (*ROLES, SYSTEM, *self._names):
                return [Row(place, {"speaker": item[0], "text": item[1]})]
            return [spoken(place, part, text) for part, text in zip(("user", "agent"), item, strict=True) if text]
        if not isinstance(item, dict):
            raise DataError(f"{place} is neither a JSON object nor a pair of texts.")
        record = self.fields.record(place, item)
        if self._is_exchange(item):
            asked = " ".join(filter(None, map(record.row("prompt", "input").text, ("prompt", "input"))))
            labels = record.row("strategy", "weight").cells
            if not record.has("reply") and record.values.keys() - record.read:
                raise DataError(f"{place} has no reply. Its fields are: {listed(item)}. Set task.columns.reply=FIELD.")
            parts: tuple[tuple[str, Any, dict[str, Any]], ...] = (
                ("instructions", record.take("system"), {}),
                ("user", asked, {}),
                ("agent", record.take("reply"), labels),
            )
            return [spoken(place, part, text, **cells) for part, text, cells in parts if not is_blank(text)]
        for column, way in (("text", ""), ("speaker", ", or task.first_speaker=user if two speakers take turns")):
            if not (
                record.has(column)
                or is_action(record)
                or record.has("tool_calls")
                or (column == "speaker" and self.first)
            ):
                raise DataError(
                    f"{place} has no {column}. Its fields are: {listed(item)}. Set task.columns.{column}=FIELD{way}."
                )
        return read_message(self.fields, record)


def _named(place: str, lines: Sequence[tuple[str, str]]) -> list[Row]:
    return [Row(f"{place}, message {at}", {"speaker": name, "text": text}) for at, (name, text) in enumerate(lines, 1)]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and all(isinstance(each, str | None) for each in item)


def as_labels(value: Any) -> Any:
    """A list of labels, also where a cell holds a list of numbers as text."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[[\d\s,]+\]\s*", value):
        return re.findall(r"\d+", value)
    return unpack_cell(value)
