"""What one chat message says: its words, apart from reasoning, attachments and the use of tools."""

import json
import re
from typing import Any

from harness import Row, reply_and_thought, unpack_cell
from harness.tasks.file.fields import Fields, Record, Tally, is_blank, truth

THOUGHTS = "Passages of reasoning left out of replies: {}."
ATTACHMENTS = "Images and other attachments that stand as a word in brackets: {}."
CALL, RESULT = "tool call", "tool response"

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking")
_TOOL_PARTS = {
    **dict.fromkeys(("tool_use", "tool_call", "function_call", "functionCall"), CALL),
    **dict.fromkeys(("tool_result", "function_call_output", "function_response", "functionResponse"), RESULT),
}
_ACTIONS = (*_TOOL_PARTS, *_THOUGHT_PARTS)
_OF_A_TOOL = ("name", "arguments", "args", "input", "content", "output", "response")
_WRITTEN_CALL = re.compile(r"\s*<(?:tool_call|functioncall)>(.*)", re.DOTALL)
_MARKER_IN_PROSE = re.compile(r"\A\s*\w[^<]*[\w,:] [`'\"]?<[^<>\s]+>[`'\",.]? \w")

Tools = list[tuple[str, Any]]


def is_action(record: Record) -> bool:
    """Whether an item among the messages is a bare thought, call or result, as in OpenAI's Responses."""
    return record.values.get("type") in _ACTIONS and not record.all("speaker")


def read_message(fields: Fields, record: Record, *of_table: str) -> list[Row]:
    """What a message says, then its use of tools. `of_table` are the further columns of a row per utterance."""
    cells = _labels(fields, record, of_table)
    content = [dict(record.values)] if is_action(record) else record.take("text")
    text, tools = _split(record.place, content, fields.tally)
    calls = unpack_cell(record.take("tool_calls"))
    tools += [(CALL, each) for each in (calls if isinstance(calls, list) else [calls]) if each]
    if str(record.first("recipient")).startswith("functions."):
        text, tools = "", [(CALL, {"name": record.take("recipient"), "arguments": text})]
    is_thought = record.take("channel", lambda name: name in ("analysis", "final")) == "analysis"
    fields.tally.add(THOUGHTS, is_thought or (not of_table and record.take("reasoning") is not None))
    shared = {column: cells[column] for column in of_table if column in cells}
    rows = [Row(record.place, shared | {"speaker": speaker, "text": _brief(each)}) for speaker, each in tools]
    if is_thought or is_action(record) or (tools and is_blank(text)):
        return rows
    unnamed = {"speaker": ""} if record.has("speaker") else {}  # an empty cell is a slip, not a turn to take
    return [Row(record.place, unnamed | cells | {"text": text}), *rows]


def without_thoughts(reply: str, tally: Tally) -> str:
    """A reference loses what a model's answer would, unless it only speaks of a marker, as in "the <think> tag"."""
    said, thought = reply_and_thought(reply)
    if said == reply or _MARKER_IN_PROSE.search(reply):
        return reply
    tally.add(THOUGHTS, bool(thought))
    return said


def written_call(reply: str) -> str | None:
    """The call of a tool that stands as text in place of a reply."""
    found = _WRITTEN_CALL.match(reply)
    return found[1].strip().removesuffix("</tool_call>") if found else None


def _labels(fields: Fields, record: Record, of_table: tuple[str, ...]) -> dict[str, Any]:
    cells = record.row("speaker", "strategy", "emotion", *of_table).cells
    if isinstance(cells.get("speaker"), dict):
        cells["speaker"] = fields.peek(cells["speaker"]).first("speaker")
    annotation = unpack_cell(record.take("annotation", lambda value: isinstance(unpack_cell(value), list | dict)))
    # Where each sentence has its own annotation, the first label stands, as it does when messages are merged.
    for each in annotation if isinstance(annotation, list) else [annotation]:
        if isinstance(each, dict):
            cells = fields.record(record.place, each).row("strategy", "emotion").cells | cells
    # In a table, a column called `train` is likelier to name a split.
    if truth(record.take("weight")) is False or (not of_table and truth(record.take("trained")) is False):
        cells["weight"] = 0
    # A message's label of 0 or 1 is as often its class.
    if truth(record.take("label", lambda label: "label" in fields.chosen or _is_verdict(label))) is False:
        cells["weight"] = 0
    return cells


def _is_verdict(label: Any) -> bool:
    return truth(label) is not None and str(label).strip().isalpha()


def _split(place: str, content: Any, tally: Tally) -> tuple[Any, Tools]:
    """The words among a message's content parts, and its calls and results of tools."""
    if isinstance(content, str) and isinstance(parts := unpack_cell(content), list):
        has_words = any(isinstance(each, dict) and each.get("type") in _TEXT_PARTS and _words(each) for each in parts)
        content = parts if has_words else content
    if isinstance(content, dict):
        content = content.get("parts") or [content]
    if not isinstance(content, list):
        return content, []
    words: list[str] = []
    tools: Tools = []
    for part in content:
        if not isinstance(part, dict):
            words.append(Row(place, {"text": part}).text("text"))
            continue
        filled = {key: value for key, value in part.items() if value is not None}  # Parquet fills in every key
        kind = str(filled.get("type") or next((key for key in _TOOL_PARTS if key in filled), ""))
        if kind in _THOUGHT_PARTS or filled.get("thought") is True:
            tally.add(THOUGHTS)
        elif kind in _TOOL_PARTS:
            tools.append((_TOOL_PARTS[kind], filled.get(kind, filled)))
        elif (kind in ("", *_TEXT_PARTS) or "text" in filled) and (text := _words(filled)) is not None:
            words.append(text)
        else:
            tally.add(ATTACHMENTS)
            words.append(f"[{(kind or 'attachment').removeprefix('input_').removesuffix('_url')[:20]}]")
    return " ".join(words), tools


def _words(part: dict[str, Any]) -> str | None:
    text = next((part[key] for key in ("text", "value", "content", "refusal") if key in part), None)
    text = text.get("value") if isinstance(text, dict) else text
    return text if isinstance(text, str) else None


def _brief(action: Any) -> str:
    """A tool's name and arguments, or its result."""
    if isinstance(action, dict):
        action = action.get("function") or action
    if not isinstance(action, dict):
        return str(action)
    kept = [action[key] for key in _OF_A_TOOL if not is_blank(action.get(key))]
    return " ".join(
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str) for each in kept
    )
