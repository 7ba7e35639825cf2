"""A conversation that is written out as one text, such as `Human: ... Assistant: ...` or a chat template's."""

import re
from collections.abc import Collection

from harness import label_key
from harness.tasks.file.speakers import ROLES, SYSTEM

Lines = list[tuple[str, str]]
"""Each speaker's name and words."""

_FRAME = re.compile(r"</?s>|<[be]os>|<\|(?:begin_of_text|end_of_text|endoftext|im_end|eot_id|end)\|>|<end_of_turn>")
_NAME = r"([^\s:：][^\n:：]{0,29}?)"  # noqa: RUF001 (the colon of Chinese and Japanese)
_COLON = r"(?::(?!//)|：)"  # noqa: RUF001
# The first of these that opens a text marks all its speakers, so that a quoted line of another style stays text.
_MARKS = (
    re.compile(r"<\|im_start\|>(\w+)"),
    re.compile(r"<\|start_header_id\|>(\w+)<\|end_header_id\|>"),
    re.compile(r"<start_of_turn>(\w+)"),
    re.compile(r"<\|(system|user|assistant|prompter)\|>"),
    re.compile(r"(\[/?INST\]|<</?SYS>>)"),
    re.compile(r"### ?(\w+):"),
    re.compile(r"\n\n(Human|Assistant):"),
    re.compile(rf"^[ \t]*{_NAME}{_COLON}", re.MULTILINE),
)
_ALPACA_PREAMBLE = re.compile(r"\s*Below is an instruction[^#]*(?=### Instruction:)")
_MARKED_AS = {"[INST]": "user", "[/INST]": "assistant", "<<SYS>>": SYSTEM, "<</SYS>>": "user"}
_SECTIONS = {"instruction": "user", "input": "user", "response": "assistant"}


def read_transcript(text: str, names: Collection[str] = (), any_name: bool = False) -> Lines:
    """The lines of a transcript, or none if the text is not one.

    `names` are speakers beside the usual ones. With `any_name`, every line that opens with a name and a colon counts.
    """
    text = _FRAME.sub("", text).replace("\r\n", "\n")
    if preamble := _ALPACA_PREAMBLE.match(text):
        text = text[preamble.end() :]
    for mark in _MARKS:
        aliases = _MARKED_AS | (_SECTIONS if mark.pattern.startswith("#") else {})
        found = [
            (each, aliases.get(each[1]) or aliases.get(each[1].lower()) or each[1]) for each in mark.finditer(text)
        ]
        known = [(each, name) for each, name in found if label_key(name) in (*ROLES, SYSTEM, *names)]
        if any_name and mark is _MARKS[-1] and len({name for _, name in known}) < 2:
            known = found if len(found) == sum(bool(line.strip()) for line in text.split("\n")) > 1 else known
        if known and not text[: known[0][0].start()].strip():
            ends = [*(each.start() for each, _ in known[1:]), len(text)]
            lines = [(name, text[each.end() : end].strip()) for (each, name), end in zip(known, ends, strict=True)]
            # A prompt ends on the bare name of who is to speak, and Llama's instructions stand inside a user's turn.
            return [line for line in lines[:-1] if line[1] or "INST" not in mark.pattern] + lines[-1:] * bool(
                lines[-1][1]
            )
    return []
