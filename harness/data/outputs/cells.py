"""Take replies and references out of cells that hold more: lists, words, chat messages or a copy of the prompt."""

import re
import shlex
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from harness.core.errors import DataError
from harness.data.outputs.files import LINE
from harness.data.reading.headings import listed
from harness.data.reading.packing import unpack_cell
from harness.data.reading.tables import Row

MAX_WORD_BYTES = 12
"""Texts without spaces are words if most are this short, and otherwise sentences in a script such as Chinese."""
PROMPTS = ("prompt", "input", "inputs", "input_text", "instruction", "context", "query", "question", "source", "post")

# Chat templates, with their special tokens and without.
_OPENS_AS_PROMPT = re.compile(
    r"\s*(?:<[^<>\s]+>\s*)*(?:\[INST\]|<\|(?:system|user)\|>|(?:system|user)(?:\n|<\|end_header_id\|>)"
    r"|Below is an instruction|### Instruction:)"
)
_UP_TO_THE_REPLY = re.compile(
    r".*(?:\[/INST\]|<\|assistant\|>|[>\n](?:assistant|model)(?:\n|<\|end_header_id\|>)|\Sassistant\n\n|### Response:)",
    re.DOTALL,
)


def nested(value: Any, path: str) -> Any:
    """What a heading such as `choices.0.message.content` leads to."""
    if "." not in path:
        return None
    for step in path.split("."):
        value = unpack_cell(value)
        if isinstance(value, list):
            value = {str(at): each for at, each in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value


def unpack_texts(rows: Sequence[Row], column: str, slots: Sequence[str], heading: str) -> None:
    """Make each row's references a list of texts, and its response one text. `heading` is the file's own."""
    cells = [[row.cells.pop(slot, None) for slot in slots] for row in rows]
    # A table holds a list as text. Where only some replies look like one, a model wrote them so.
    written = [cell for row in cells for cell in row if isinstance(cell, str) and cell.strip()]
    if column == "reference" or all(isinstance(unpack_cell(cell), list) for cell in written):
        cells = [[each if isinstance(each := unpack_cell(cell), list) else cell for cell in row] for row in cells]
    words = [each for row in cells for cell in row if isinstance(cell, list) for each in _texts_in(cell, False)]
    are_words = bool(words) and all(isinstance(each, str) and " " not in each.strip() for each in words)
    are_words = are_words and median(len(each.encode(errors="replace")) for each in words) <= MAX_WORD_BYTES
    for row, found in zip(rows, cells, strict=True):
        texts = [text for cell in found for text in _texts_in(cell, are_words) if text is not None]
        if column == "response" and len(texts) > 1:
            choice = f"Choose one by its place in the list, from 0, as in {_flag(column, f'{heading}.0')}"
            advice = "Save one for each turn." if heading == LINE else choice
            raise DataError(f"{row.place} has {len(texts)} replies, and one is scored at a time. {advice}")
        if fields := next((text for text in texts if isinstance(text, dict)), None):
            start = f"{heading}.0" if isinstance(found[0], list) else heading
            choice = (
                f"Lead to the text with dots, as in {_flag(column, f'{start}.FIELD')} "
                f"or {_flag(column, f'{start}.body.choices.0.message.content')}"
            )
            advice = "Save only the text." if heading == LINE else choice
            raise DataError(f"{row.place}: the {column} must be text, but holds: {listed(fields)}. {advice}")
        if texts:
            row.cells[column] = texts[0] if column == "response" else texts


def _flag(column: str, path: str) -> str:
    return f"--column {shlex.quote(f'{column}={path}')}"


def _texts_in(cell: Any, are_words: bool) -> list[Any]:
    if isinstance(cell, dict) and cell.get("role") == "assistant":
        return _texts_in(cell.get("content"), are_words)
    if isinstance(cell, dict) and cell.get("type") in ("text", "output_text") and "text" in cell:
        return [cell["text"]]
    if not isinstance(cell, list):
        return [cell]
    if any(isinstance(each, dict) and each.get("role") == "user" for each in cell):  # a chat, which the reply ends
        return _texts_in(cell[-1], are_words)
    if are_words and all(isinstance(each, str) for each in cell):
        return [" ".join(cell)]
    return [text for each in cell for text in _texts_in(each, are_words)]


def remove_prompts(rows: Sequence[Row], records: Sequence[Mapping[str, Any]], headings: Sequence[str]) -> int:
    """Take the prompt off replies that were decoded with it, as transformers' `generate` returns them.

    Returns how many there were. `headings` are the columns of prompts.
    """
    said = {
        at: text for at, row in enumerate(rows) if isinstance(text := row.cells.get("response"), str) and text.strip()
    }
    replies = {at: reply for at, text in said.items() if (reply := _after_template(text)) is not None}
    for heading in headings:
        rests = {at: rest for at, text in said.items() if (rest := _after(records[at].get(heading), text)) is not None}
        # A system that only parrots its prompt, or does so now and then, wrote that itself.
        if 2 * sum(map(bool, rests.values())) <= len(said):
            continue
        replies |= rests
        if odd := said.keys() - replies.keys():
            raise DataError(
                f"{rows[min(odd)].place}: most replies open with their '{heading}', but this one not exactly, so its "
                "own words cannot be found. Save only what the model wrote after the prompt."
            )
        break
    for at, reply in replies.items():
        rows[at].cells["response"] = reply
    return len(replies)


def _after_template(text: str) -> str | None:
    prompt = _OPENS_AS_PROMPT.match(text) and _UP_TO_THE_REPLY.match(text)
    return text[prompt.end() :] if prompt else None


def _after(prompt: Any, text: str) -> str | None:
    opening = prompt.strip() if isinstance(prompt, str) else ""
    return text.strip().removeprefix(opening) if opening and text.strip().startswith(opening) else None
