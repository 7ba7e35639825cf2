"""Read `Name: value` fields out of a completion, so that only the reply is ever scored."""

import re
from collections.abc import Sequence
from itertools import takewhile

from harness import Label, Turn, clean_reply, label_key, match_label

_DECORATION = r"[*_# ]*+(?:(?:step |line )?[0-9]{1,2}[.):] *|[-•] )?[*_]*(?:(?:the )?user's |your |my )?"
_COLON = r"(?: name)?[*_ ]*[:：][*_]*"  # noqa: RUF001
_REVISED = r"(?:final|revised|improved|better|new) "
RESPONSE = rf"(?:{_REVISED})?(?:response|reply)(?: to the user)?"
_NEVER_SPEECH = (
    r"emotion|strategy|topic|need|plan|execution|draft|feedback|verdict|thoughts?|(?:final )?skill|how to use it|"
    r"context|own emotion|effect|cause|reason|reasoning|explanation|analysis"
)
_OTHERS = rf"{_NEVER_SPEECH}|note|steps?(?: [0-9]+)?|option"
_LINES = re.IGNORECASE | re.MULTILINE
_ANY_FIELD = re.compile(rf"^{_DECORATION}(?:{RESPONSE}|{_OTHERS}){_COLON}", _LINES)
_FIELD_WITH_LIST = re.compile(rf"{_ANY_FIELD.pattern}.*(?:\n *(?:[0-9]{{1,2}}[.)]|[-•*]) .*)*", _LINES)
# A marked reply may open with "Note:", and may give advice in steps or options.
_AFTER_MARKED = re.compile(rf"^{_DECORATION}(?:{RESPONSE}|{_NEVER_SPEECH}){_COLON}|\n{_DECORATION}note{_COLON}", _LINES)
_RESPONSE_LINE = re.compile(rf"^{_DECORATION}{RESPONSE}{_COLON}", _LINES)
# The surest first, since a plan may have a step "2. Response: be kind", or speak of "a kind response: one that".
_MARKERS = (
    re.compile(rf"^{_DECORATION}(?={_REVISED}){RESPONSE}{_COLON}", _LINES),
    re.compile(rf"^[*_# ]*(?:your |my )?{RESPONSE}{_COLON}", _LINES),
    _RESPONSE_LINE,
    re.compile(rf"(?:[.,;!?] +[*_]*(?:your |my )?|\b(?=(?-i:[A-Z]))){RESPONSE}{_COLON}", re.IGNORECASE),
)
_FIELD_ANYWHERE = re.compile(rf"(?<![*_])[*_]*+\b(?:{RESPONSE}|{_OTHERS}){_COLON}", re.IGNORECASE)
_QUOTED_THEN_COMMENT = re.compile(rf'\s*(["“][^"“”]+["”])\s*(?:\n|\(|{_FIELD_ANYWHERE.pattern})', re.IGNORECASE)
_REASON = re.compile(r",?(?<!\s)\s++(?:because|since|as|due to|about|over|from)\b", re.IGNORECASE)


def field(text: str, name: str) -> str | None:
    """The first field with this name, up to the next field or line. None if there is no such field."""
    for before in (rf"^{_DECORATION}", r"[.,;] +[*_]*"):
        if found := re.search(rf"{before}{name}{_COLON}\s*(.*)", text, re.IGNORECASE | re.MULTILINE):
            return _FIELD_ANYWHERE.split(found[1])[0].strip(" ,;")
    return None


def read_label(text: str | None, labels: Sequence[Label]) -> Label | None:
    """The label that a line names, with or without a reason after it."""
    line = (text or "").strip().partition("\n")[0]
    if label := match_label(line, labels) or match_label(_REASON.split(line)[0], labels):
        return label
    # A line may open with a label and run on. One word is too weak a sign: "Others often feel this way".
    named = mentioned(line, labels)
    spellings = [label_key(name) for name in (named[0], *named[0].aliases)] if len(named) == 1 else []
    return named[0] if any(" " in each and label_key(line).startswith(f"{each} ") for each in spellings) else None


def mentioned(text: str, labels: Sequence[Label]) -> list[Label]:
    words = f" {label_key(text)} "
    return [label for label in labels if any(f" {label_key(name)} " in words for name in (label, *label.aliases))]


def marked_response(text: str, turn: Turn) -> str | None:
    """What follows the response marker, or None without one."""
    marker = next(filter(None, (each.search(text) for each in _MARKERS)), None)
    return plain_response(text[marker.end() :], turn, _AFTER_MARKED) if marker else None


def plain_response(text: str, turn: Turn, end: re.Pattern[str] = _ANY_FIELD) -> str:
    """The reply that opens a text, without the fields or the commentary that a model adds after it."""
    first, *others = end.split(text)[0].strip().split("\n")
    text = "\n".join([first, *takewhile(lambda line: not _is_labelled(line, turn), others)])
    quoted = _QUOTED_THEN_COMMENT.match(text)
    reply = clean_reply(quoted[1] if quoted else text, turn.strategies)
    if reply.count('"') == 1:  # a quotation that the token limit left open
        reply = reply.removeprefix('"')
    is_blank = reply == "..." or label_key(reply) in map(label_key, turn.strategies)
    return "" if is_blank else reply


def _is_labelled(line: str, turn: Turn) -> bool:
    heading, colon, _ = line.partition(":")
    return bool(colon) and label_key(heading) in map(label_key, turn.strategies)


def only_response(text: str, turn: Turn) -> str:
    """The reply in a completion that was asked for nothing else."""
    if _RESPONSE_LINE.search(text):
        return marked_response(text, turn) or ""
    return plain_response(text, turn) or last_unlabelled(text, turn)


def last_unlabelled(text: str, turn: Turn) -> str:
    """The last paragraph that belongs to no field, or nothing."""
    paragraphs = re.split(r"\n\s*\n", _FIELD_WITH_LIST.sub("", text).strip())
    return plain_response(paragraphs[-1], turn)
