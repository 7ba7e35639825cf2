"""Take the prompt off replies that were decoded together with it, as transformers' `generate` returns them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness.core.errors import DataError
from harness.data.reading.tables import Row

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


def remove_prompts(rows: Sequence[Row], records: Sequence[Mapping[str, Any]], headings: Sequence[str]) -> int:
    """Leave each row only its reply, and count those that held more. `headings` are the columns of prompts."""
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
