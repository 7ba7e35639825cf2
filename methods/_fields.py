"""Read `Name: value` fields out of a completion, so that only the reply is ever scored."""

import re
from collections.abc import Sequence

from harness import Label, Turn, clean_reply, match_label

_DECORATION = r"[*_# ]*(?:(?:step )?[0-9]{1,2}[.):] *|[-•] )?[*_]*"
_COLON = r"[*_ ]*[:：][*_]*"  # noqa: RUF001
RESPONSE = r"(?:(?:final|revised|improved|better|new|my) )?(?:response|reply)"
_OTHERS = (
    r"emotion|strategy|topic|need|plan|steps?(?: [0-9]+)?|execution|draft|feedback|verdict|skill|thoughts?|"
    r"context|own emotion|effect|reason|reasoning|explanation|note|analysis"
)
_ANY_FIELD = re.compile(rf"^{_DECORATION}(?:{RESPONSE}|{_OTHERS}){_COLON}", re.IGNORECASE | re.MULTILINE)
_RESPONSE_LINE = re.compile(rf"^{_DECORATION}{RESPONSE}{_COLON}", re.IGNORECASE | re.MULTILINE)
_RESPONSE_ANYWHERE = re.compile(rf"[*_]*\b{RESPONSE}{_COLON}", re.IGNORECASE)
_QUOTED_THEN_COMMENT = re.compile(r'\s*(["“][^"“”]+["”])\s*\n')
_REASON = re.compile(r",?\s+(?:because|since|as|due to|about|over|from)\b", re.IGNORECASE)


def field(text: str, name: str) -> str | None:
    """The first line of the first field with this name, or None if there is no such field."""
    found = re.search(rf"^{_DECORATION}{name}{_COLON}\s*(.*)", text, re.IGNORECASE | re.MULTILINE)
    return _RESPONSE_ANYWHERE.split(found[1])[0].strip() if found else None


def read_label(text: str | None, labels: Sequence[Label]) -> Label | None:
    """The label that a line names, with or without a reason after it."""
    line = (text or "").strip().partition("\n")[0]
    return match_label(line, labels) or match_label(_REASON.split(line)[0], labels)


def marked_response(text: str, turn: Turn) -> str | None:
    """What follows the response marker, or None without one."""
    marker = _RESPONSE_LINE.search(text) or _RESPONSE_ANYWHERE.search(text)
    return plain_response(text[marker.end() :], turn) if marker else None


def plain_response(text: str, turn: Turn) -> str:
    """The reply that opens a text, without the fields or the commentary that a model adds after it."""
    text = _ANY_FIELD.split(text)[0]
    quoted = _QUOTED_THEN_COMMENT.match(text)
    return clean_reply(quoted[1] if quoted else text, turn.strategies)


def only_response(text: str, turn: Turn) -> str:
    """The reply in a completion that was asked for nothing else."""
    if _RESPONSE_LINE.search(text):
        return marked_response(text, turn) or ""
    return plain_response(text, turn) or last_unlabelled(text, turn)


def last_unlabelled(text: str, turn: Turn) -> str:
    """The last paragraph that belongs to no field, or nothing."""
    lines = ("" if _ANY_FIELD.match(line) else line for line in text.splitlines())
    paragraphs = re.split(r"\n\s*\n", "\n".join(lines).strip())
    return clean_reply(paragraphs[-1], turn.strategies)
