"""Tell the layout of a user's corpus, and read it into one shape."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness import DataError, MissingColumn, heading_key, listed, read_records, unpack_cell
from harness.tasks.file.conversations import MAPPING_ADVICE, Conversation, from_records
from harness.tasks.file.fields import HEADINGS, Fields, Record
from harness.tasks.file.messages import Messages, as_labels
from harness.tasks.file.utterance_rows import from_rows

# Where a heading has several meanings, any one will do to find a table's header.
COLUMNS = {name: column for column, names in reversed(HEADINGS.items()) for name in names.replace("|", " ").split()}
WITH_WORDS = ("text", "messages", "reply")
_OF_A_MESSAGE = ("id", "name", "timestamp", "time", "createdat", "toolcallid", "type")


def read_conversations(path: Path, encoding: str, messages: Messages, keep_repeats: bool) -> list[Conversation]:
    try:
        return _read(path, encoding, messages, keep_repeats)
    except RecursionError as error:
        raise DataError(f"{path} is nested too deeply to read.") from error


def _read(path: Path, encoding: str, messages: Messages, keep_repeats: bool) -> list[Conversation]:
    fields = messages.fields
    known = COLUMNS | {"dialogue": "messages"} | {heading: column for column, heading in fields.chosen.items()}
    try:
        found = read_records(path, known, WITH_WORDS, encoding, is_record=partial(_is_record, messages))
    except MissingColumn as error:
        raise DataError(f"{error} {MAPPING_ADVICE}") from error
    if not found:
        raise DataError(f"{path} holds no dialogues.")
    records = []
    for place, value in found:
        if not isinstance(value, dict | list):
            raise DataError(f"{place} is not a JSON object.")
        if isinstance(value, dict) and len(value) == 1 and isinstance(line := next(iter(value.values())), str):
            # The Hub serves a text file of JSON lines as one column of texts.
            value = inner if isinstance(inner := unpack_cell(line), dict) and _is_record(messages, inner) else value
        records.append(fields.record(place, value if isinstance(value, dict) else {"messages": value}))
    _require_chosen(path, fields, lambda: _keys(found))
    headings = listed(name for record in records[:100] for name in record.values)
    if _is_row_per_utterance(records, messages):
        has_ids = _require_columns(path, records, messages, headings)
        conversations = from_rows(records, messages, has_ids, keep_repeats)
    else:
        conversations = from_records(records, messages)
    # A key may also lie inside a field that is never read.
    _require_chosen(path, fields, lambda: [*records[0].values, *fields.headings()])
    return conversations


def _require_chosen(path: Path, fields: Fields, headings: Callable[[], Iterable[Any]]) -> None:
    for column, heading in fields.chosen.items():
        if heading_key(heading) not in map(heading_key, headings()):
            known = listed(headings())
            raise DataError(f"{path} has no '{heading}' for task.columns.{column}. Its headings are: {known}.")


def _keys(value: Any) -> Iterator[Any]:
    """Those of every object within a value, however deep."""
    if isinstance(value := unpack_cell(value), dict):
        yield from value
        value = list(value.values())
    for each in value if isinstance(value, list | tuple) else ():
        yield from _keys(each)


def _is_record(messages: Messages, value: Any) -> bool:
    """Whether a JSON value is one of the corpus's records, and not something that holds them all."""
    if isinstance(value, list):
        return messages.is_chat(value) and not messages.fields.peek(value[0]).has("dialogue_id")
    record = messages.fields.peek(value)
    lists = {name: each for name, each in record.all("messages").items() if isinstance(unpack_cell(each), list | dict)}
    for name, each in lists.items():
        # `data` is also the usual key for a file's records.
        holds_records = heading_key(name) == "data" and isinstance(each, list) and isinstance(each[0], dict)
        if messages.is_conversation(each) and (not holds_records or messages.is_chat(each)):
            return True
    if lists:
        return False
    text, reply = record.first("text"), record.first("reply")
    has_id = isinstance(record.first("id"), str | int)
    return (
        isinstance(reply, str)
        or messages.is_chat(reply)
        or isinstance(text, str)
        or (isinstance(text, list) and (has_id or isinstance(record.first("speaker"), str)))
        or any(map(messages.is_conversation, record.all("messages").values()))
    )


def _is_row_per_utterance(records: Sequence[Record], messages: Messages) -> bool:
    if messages.fields.chosen.keys() & {"messages", "prompt", "reply"}:
        return False
    record = next((record for record in records if record.all("text")), records[0])
    if not record.has("text") or any(isinstance(each, list) for each in record.all("messages").values()):
        return False
    if any(messages.is_chat(each) for each in record.all("messages").values()):
        return False
    if record.has("speaker"):
        return not isinstance(as_labels(record.first("speaker")), list)
    text = record.first("text")
    is_whole = isinstance(unpack_cell(text), list) or messages.is_transcript(text)
    return not (is_whole or record.has("reply") or any(map(messages.is_conversation, record.all("messages").values())))


def _require_columns(path: Path, records: Sequence[Record], messages: Messages, headings: str) -> bool:
    """Whether rows say which dialogue they belong to. A bare list of chat messages need not."""
    fields = messages.fields

    def refusal(column: str, otherwise: str) -> DataError:
        heading = fields.chosen.get(column, column)
        return DataError(
            f"{path} has no '{heading}' column. Its headings are: {headings}. "
            f"Map one with --set task.columns.{column}=HEADING or, {otherwise}."
        )

    if not (messages.first or any(record.has("speaker") for record in records)):
        raise refusal("speaker", "if two speakers take turns, set task.first_speaker=user")
    if any(record.has("dialogue_id") for record in records):
        return True
    of_message = ("speaker", "text", "strategy", "emotion", "weight", "label", "tool_calls", "reasoning")
    named = {name for record in records for column in of_message for _, name in record.layout[column]}
    is_bare = all(name in named or heading_key(name) in _OF_A_MESSAGE for name in fields.headings())
    ids = [str(id) for record in records if (id := record.first("id")) is not None]  # a message's own never repeats
    if "dialogue_id" in fields.ignored or (is_bare and "json" in path.suffix.lower() and len(set(ids)) == len(ids)):
        return False
    raise refusal("dialogue_id", "if the file is one conversation, set task.columns.dialogue_id=none")
