"""Layouts with a record per conversation or per reply: chat messages, prompts, histories and preference pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from harness import DataError, Row, heading_key, label_key, listed, unpack_cell
from harness.tasks.file.content import read_message
from harness.tasks.file.fields import Record, Tally, is_blank, truth
from harness.tasks.file.messages import Messages, spoken, wording
from harness.tasks.file.speakers import ROLES
from harness.tasks.file.transcripts import read_transcript

MAPPING_ADVICE = (
    "Map its headings with --set task.columns.COLUMN=HEADING: dialogue_id, speaker and text for a row per utterance, "
    "messages for a list or a transcript, or prompt and reply."
)
REPEATED_ROWS = "Rows that repeat a line, as for several annotators, and were read once: {}."


@dataclass(frozen=True)
class Conversation:
    """`head` holds the dialogue's own fields, and each of `utterances` a speaker, a text and their labels."""

    id: str
    head: Row
    utterances: list[Row]
    family: str | None = None
    """The file's name for the conversation, if several records are parts or branches of it."""
    is_preference: bool = False
    is_exchange: bool = False
    """It is a prompt and its reply alone, which the next record of its family may go on from."""
    ends_badly: bool = False
    """A label says that its last reply is not one to imitate."""


def from_records(records: Sequence[Record], messages: Messages) -> list[Conversation]:
    marks_bad = _labels_mark_bad(records, "label" in messages.fields.chosen)
    conversations = []
    for position, record in enumerate(records):
        conversation = _conversation(record, str(position), messages)
        if marks_bad and truth(record.take("label")) is False:
            conversation = replace(conversation, ends_badly=True)
        conversations.append(conversation)
    runs = groupby(_in_turn_order(conversations), lambda each: each.id)
    return _with_own_ids([each for _, run in runs for each in _joined(list(run), messages.fields.tally)])


def _conversation(record: Record, position: str, messages: Messages) -> Conversation:
    place, tally = record.place, messages.fields.tally
    whole = record.take("messages", messages.is_conversation)
    if whole is None and not record.all("reply"):
        whole = record.take("text", lambda value: messages.is_transcript(value) or isinstance(unpack_cell(value), list))
    if whole is None:
        said = _history(record, messages)
        has_history = bool(said)
        said = _answered(record, _extended(said, _prompt(record, messages)), messages)
        is_exchange = not has_history and sum(row.cells.get("part") != "instructions" for row in said) <= 2
    else:
        said, is_exchange = _of_messages(record, whole, messages), False
    if not said and not any(_is_empty_list(value) for value in _lists(record)):
        _refuse(record, messages)
    is_preference = record.take("rejected") is not None
    tally.add("Rejected replies left out of preference pairs: {}.", is_preference)
    for column in ("prompt", "reply") if whole is not None else ():  # copies of a message are not unread
        record.read.update(name for name, value in record.all(column).items() if _repeats(value, said))
    head = {column: record.take(column, _is_plain) for column in ("id", "description", "emotion", "split")}
    if whole is None and (head["id"] is None or is_exchange):  # beside a `session_id`, an `id` is the row's
        head["id"] = next((id for id in (record.take("dialogue_id", _is_plain), head["id"]) if id is not None), None)
    if is_exchange and head["id"] is not None:
        head["turn"] = record.take("turn", _is_plain)
    id = Row(place, head).text("id")
    said = messages.alternate(_instructions(record, said, messages, whole is not None) + said)
    return Conversation(id or position, Row(place, head), said, id or None, is_preference, is_exchange)


def _instructions(record: Record, said: Sequence[Row], messages: Messages, has_messages: bool) -> list[Row]:
    given = record.take("system")
    if given is None and has_messages and not record.all("reply"):
        given = record.take("instruction", _is_plain)
    if isinstance(given, list | dict):  # content parts
        parts = given if isinstance(given, list) else given.get("parts") or given.get("content") or [given]
        given = " ".join(
            map(wording, read_message(messages.fields, messages.fields.peek({"role": "system", "parts": parts})))
        )
    return [] if is_blank(given) or _repeats(given, said) else [spoken(record.place, "instructions", given)]


def _of_messages(record: Record, whole: Any, messages: Messages) -> list[Row]:
    """Beside a list of messages, `prompt` and `response` may be copies of some, or may go on from them."""
    history = record.take("history", messages.is_conversation)
    said = _extended(messages.read(record.place, history), messages.read(record.place, whole, record))
    reply, prompt = record.first("reply"), record.first("prompt")
    if not said or reply is None or _repeats(reply, said[-1:]):
        return said
    side = messages.last_side(said)
    if side == "agent" and _repeats(record.first("rejected"), said[-1:]):
        said = said[:-1]
    elif side == "agent" and isinstance(prompt, str) and not _repeats(prompt, said):
        said += _prompt(record, messages)
    elif (
        side != "user"
        and "speaker" in said[-1].cells
        and not (record.all("rejected") or "reply" in messages.fields.chosen)
    ):
        return said  # nothing is left to reply to, so the field is something else, and is reported as unread
    return _answered(record, said, messages)


def _history(record: Record, messages: Messages) -> list[Row]:
    history = record.take("history")
    if history is None:
        history = record.take("context", lambda value: _is_history(value, messages))
    return messages.read(record.place, history)


def _is_history(context: Any, messages: Messages) -> bool:
    return isinstance(unpack_cell(context), list) or "__eou__" in str(context) or messages.is_transcript(context)


def _prompt(record: Record, messages: Messages) -> list[Row]:
    """What the user asks. Alpaca's `input` and Dolly's `context` go on from the instruction."""
    values = [record.take("prompt"), record.take("input")]
    if not any(values) and record.all("reply"):
        values.append(record.take("text"))
    values.append(record.take("context", lambda value: not _is_history(value, messages)))
    rows: list[Row] = []
    texts: list[str] = []
    for value in (value for value in values if value is not None):
        lines = read_transcript(value) if isinstance(value, str) else []
        # "Doctor: is it serious?" addresses the agent, and is not its line.
        if messages.is_structured(value) or len(lines) > 1 or (lines and ROLES.get(label_key(lines[0][0])) == "user"):
            rows = _extended(rows, messages.read(record.place, value))
        elif (text := Row(record.place, {"prompt": value}).text("prompt")) not in texts:
            texts.append(text)
    if not texts:
        return rows
    if messages.last_side(rows) == "user":  # the texts say what to do with the conversation that another field holds
        return [spoken(record.place, "instructions", " ".join(texts)), *rows]
    return [*rows, spoken(record.place, "user", " ".join(texts))]


def _answered(record: Record, said: list[Row], messages: Messages) -> list[Row]:
    """`said` and the record's reply, whose field may hold the whole conversation again."""
    value, tally = record.take("reply"), messages.fields.tally
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        if len(value) > 1:
            raise DataError(f"{record.place} has {len(value)} replies, and a turn has one. Give each its own record.")
        value = value[0]
    if value is None:
        tally.add("Records without a reply: {}.", record.has("reply"))
        return said
    rows = messages.read(record.place, value) if messages.is_structured(value) or messages.is_transcript(value) else []
    if not messages.is_structured(value) and not (rows and (not said or _repeats(wording(rows[0]), said))):
        rows = [spoken(record.place, "agent", _unsigned(value))]  # even if what it says is a dialogue
    if strategy := record.take("gold_strategy") or record.take("strategy", _is_plain):
        rows[-1:] = [Row(row.place, row.cells | {"strategy": strategy}) for row in rows[-1:]]
    if len(rows) > 1:
        return _extended(said, rows)
    if messages.last_side(said) == "agent" and rows and wording(rows[0]) == wording(said[-1]):
        return said[:-1] + rows
    tally.add("Replies that follow no message of the user's: {}.", not said or messages.last_side(said) == "agent")
    return said + rows


def _unsigned(reply: Any) -> Any:
    """A reply without the `Assistant:` with which it goes on from a transcript."""
    lines = read_transcript(reply) if isinstance(reply, str) else []
    return lines[0][1] if len(lines) == 1 and ROLES.get(label_key(lines[0][0])) == "agent" else reply


def _extended(said: list[Row], more: list[Row]) -> list[Row]:
    """Fields overlap: `chosen` may repeat the `prompt`, and a `history` may end in it."""
    before, after = list(map(wording, said)), list(map(wording, more))
    if len(after) > 1 and any(after[at : at + len(before)] == before for at in range(len(after) - len(before) + 1)):
        return more
    if len(after) == 1 and said and said[-1].cells.get("part") == "agent":  # "Hello." may answer "Hello."
        return said + more
    sizes = range(min(len(before), len(after)), 0, -1)
    shared = next((size for size in sizes if before[-size:] == after[:size]), 0)
    return said + more[shared:]


def _repeats(value: Any, said: Sequence[Row]) -> bool:
    return isinstance(value, str) and " ".join(value.split()) in map(wording, said)


def _is_plain(value: Any) -> bool:
    return not isinstance(unpack_cell(value), list | dict)


def _lists(record: Record) -> list[Any]:
    return [record.values[name] for column in ("messages", "prompt") for _, name in record.layout[column]]


def _is_empty_list(value: Any) -> bool:
    return is_blank(unpack_cell(value))


def _refuse(record: Record, messages: Messages) -> None:
    for value in record.all("messages").values():
        if isinstance(value, list) or str(value).lstrip().startswith("["):
            messages.read(record.place, value)  # which names the message at fault
    raise DataError(f"{record.place} holds no conversation. Its fields are: {listed(record.values)}. {MAPPING_ADVICE}")


def _labels_mark_bad(records: Sequence[Record], is_chosen: bool) -> bool:
    """Whether `label` says which replies are good, as in KTO, and is not the class of a dialogue."""
    labelled = [(record, *next(iter(record.all("label").items()))) for record in records if record.all("label")]
    if odd := next((each for each in labelled if truth(each[2]) is None), None):
        if is_chosen:
            raise DataError(f"{odd[0].place}: the label '{str(odd[2])[:40]}' is not true, false, 1 or 0.")
        return False
    for record, name, value in labelled:
        if not is_chosen and heading_key(name) == "label" and str(value).strip().startswith("0"):
            raise DataError(
                f"{record.place} has the label 0. If that marks a bad reply, set task.columns.label={name}, and it is "
                "left out. If it means anything else, set task.columns.label=none."
            )
    return True


def _in_turn_order(conversations: list[Conversation]) -> list[Conversation]:
    """Exchanges that are numbered may lie anywhere in the file."""
    turns = [each.head.text("turn").removesuffix(".0") for each in conversations]
    if not all(turn.isdecimal() for turn in turns):
        return conversations
    ids = {id: at for at, id in enumerate(dict.fromkeys(each.id for each in conversations))}
    ranked = sorted(zip(conversations, turns, strict=True), key=lambda pair: (ids[pair[0].id], int(pair[1])))
    return [each for each, _ in ranked]


def _joined(run: list[Conversation], tally: Tally) -> list[Conversation]:
    """Exchanges under one id follow each other, unless they are several answers to one prompt."""
    if not all(each.is_exchange and each.utterances for each in run):
        return run
    asked = [[wording(row) for row in each.utterances if row.cells.get("part") != "agent"] for each in run]
    if all(each == asked[0] for each in asked):
        return run
    said: list[Row] = []
    told: set[str] = set()
    turns = [each.head.text("turn") for each in run]
    for at, each in enumerate(run):
        if at and asked[at] == asked[at - 1] and turns[at] and turns[at] == turns[at - 1]:
            if list(map(wording, each.utterances)) != list(map(wording, run[at - 1].utterances)):
                raise DataError(f"{each.head.place} gives turn {turns[at]} of '{each.id}' a second reply. Keep one.")
            tally.add(REPEATED_ROWS)
            continue
        rows = [row for row in each.utterances if row.cells.get("part") != "instructions" or wording(row) not in told]
        told.update(wording(row) for row in rows if row.cells.get("part") == "instructions")
        said += [Row(row.place, row.cells | {"weight": 0}) for row in rows] if each.ends_badly else rows
    return [replace(run[0], utterances=said, is_exchange=False, ends_badly=False)]


def _with_own_ids(conversations: list[Conversation]) -> list[Conversation]:
    """Records that share an id and a message belong to one conversation, and are numbered within it."""
    texts: dict[str, set[str]] = {}
    firsts: dict[str, list[Conversation]] = {}
    numbered = []
    for each in conversations:
        earlier, said = firsts.setdefault(each.id, []), set(map(wording, each.utterances))
        if earlier and texts[each.id].isdisjoint(said):
            raise DataError(
                f"{each.head.place} repeats the dialogue id '{each.id}' of {earlier[0].head.place}. Give each dialogue "
                "its own id and keep its rows together. If each record is a whole dialogue, with no history in "
                "another, number them with --set task.columns.dialogue_id=none."
            )
        earlier.append(each)
        texts.setdefault(each.id, set()).update(said)
        numbered.append(each if len(earlier) == 1 else replace(each, id=f"{each.id}/{len(earlier)}"))
    return numbered
