"""A form as a constraint on decoding: a regular expression for a grammar, and a JSON schema for an API.

The expressions keep to what llguidance, xgrammar and Python all read alike, so they look neither ahead nor behind.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.core.forms.fields import Field, Number, OneOf, Repeat, Spans, Speech, Text
from harness.core.forms.form import Form

TOKENS_PER_WORD = 1.5
CHARACTERS_PER_TOKEN = 3
USUAL_WORDS, FEWEST_WORDS = 40, 8
TOKENS_PER_SPAN = 25
MAX_SPANS = 12
LAST_WORD = 16

_FIRST = r'[^"\t\r\n .]'  # so that the blank's dots are not copied
# A quotation mark after a space opens a quotation within the speech, and any other closes the speech.
_UNQUOTED = r'(?:[^"\r\n]*[^"\r\n ])?'
_SPEECH = rf'"{_FIRST}{_UNQUOTED}(?: "[^"\r\n]+"{_UNQUOTED})*"'
_INVENTED_TAG = r"[A-Za-z][A-Za-z -]{0,38}[A-Za-z]"


@dataclass(frozen=True)
class Room:
    """How a call's tokens are shared out, so that no field can use up those of the next."""

    tokens: int
    """The call's limit."""
    words: int
    """The most words in a line of `Text`."""
    speech: int
    """The tokens that are kept for speech."""


def share_out(form: Form, reply_tokens: int, max_tokens: int | None = None) -> Room:
    """Speech gets `reply_tokens` beyond the rest of the form. `max_tokens` limits the whole, if it can still close."""
    if form.is_plain:
        return Room(max_tokens or reply_tokens, 0, max_tokens or reply_tokens)
    fields = list(form.fields.values())
    items = [each for field in fields for each in ([field.item] * field.most if isinstance(field, Repeat) else [field])]
    lines = [each for each in items if isinstance(each, Text)]
    fixed = sum(_tokens(each.heading) for each in fields) + sum(map(_value_tokens, items))
    speech = reply_tokens * sum(isinstance(each, Speech | Spans) for each in items)

    def needed(words: int) -> int:
        return fixed + speech + round(TOKENS_PER_WORD * sum(min(each.words or words, words) for each in lines))

    if max_tokens is None:
        words = max([USUAL_WORDS, *(each.words or 0 for each in lines)])
        return Room(fixed + speech + round(TOKENS_PER_WORD * sum(each.words or words for each in lines)), words, speech)
    speech = min(speech, max_tokens // 2 if lines else max_tokens)
    words = next((words for words in range(max_tokens, FEWEST_WORDS, -1) if needed(words) <= max_tokens), FEWEST_WORDS)
    return Room(max(max_tokens, needed(words)), words, speech)


def regex(form: Form, room: Room) -> str:
    """What may follow `form.opening`."""
    lines = []
    for field in form.fields.values():
        gap = r"\n" if isinstance(field, Repeat) else " "
        lines.append((f"{_literal(field.heading)}:{gap}" if field.heading else "") + _pattern(field, room))
    whole = r"\n".join(lines).removeprefix(_literal(form.opening))
    # A model that has finished speaking but forgets its last quotation mark must not be forced to go on.
    return f"{whole}?" if isinstance(field, Speech) else whole


def json_schema(form: Form) -> dict[str, Any]:
    """Within the subset that OpenAI's strict mode takes."""
    return _object({name: _schema(field) for name, field in form.fields.items()})


def _pattern(field: Field, room: Room) -> str:
    match field:
        case OneOf():
            return _any_of(field.labels)
        case Number():
            return _any_of(map(str, range(field.low, field.high + 1)))
        case Text():
            return _words(min(field.words or room.words, room.words))
        case Repeat():
            item, rest = _pattern(field.item, room), ""
            for number in range(field.most, 1, -1):
                rest = rf"(?:\n{number}\. {item}{rest}){'?' if number > field.least else ''}"
            return rf"1\. {item}{rest}"
        case Spans():
            return _spans(field, room)
    return _SPEECH


def _spans(field: Spans, room: Room) -> str:
    """The quotation marks close a span where the model would pause, and it then chooses between a tag and the end."""
    left, right = _literal(field.delimiter[0]), _literal(field.delimiter[-1])
    every = [label for labels in field.tags.values() for label in labels]
    tag = f"{_any_of(every) if every else _INVENTED_TAG}{right} "
    # After a tag that looks like HTML, a small model would fill its speech with closing tags.
    barred = '"<' if left == "<" else '"'
    said = rf'"[^{barred}\t\r\n .][^{barred}\r\n]*"'
    most = most_spans(room)

    def further(count: int) -> str:
        return f"(?: {left}{tag}{said}){{0,{count}}}"

    if not field.required:
        return f"{left}{tag}{said}{further(most - 1)}"
    # The required tag must come while there is room for it, so the spans before it are few and bounded.
    required, earlier = f"{_any_of(field.tags[field.required])}{right} {said}", most // 2
    brief = rf'"[^{barred}\t\r\n .][^{barred}\r\n]{{0,{characters_before_required(room) - 1}}}"'
    rest = required + further(most - 1 - earlier)
    for before in reversed(range(earlier)):
        rest = f"(?:{required}{further(most - 1 - before)}|{tag}{brief} {left}{rest})"
    return f"{left}{rest}"


def most_spans(room: Room) -> int:
    """As many as the token limit has room for, since a small model may go on with a list for ever."""
    return min(MAX_SPANS, max(3, room.speech // TOKENS_PER_SPAN))


def characters_before_required(room: Room) -> int:
    """The length of a span that comes before the required tag. A bound on words makes a model write without spaces."""
    return CHARACTERS_PER_TOKEN * max(TOKENS_PER_SPAN, room.speech // (most_spans(room) // 2))


def _words(count: int) -> str:
    """The last word is bounded too, since a model that is denied its space may go on without one."""
    never = r" \t\r\n"
    first = f"[^{never}.][^{never}]"
    if count == 1:
        return f"{first}{{0,{2 * LAST_WORD}}}"
    return f"{first}*(?: [^{never}]+){{0,{count - 2}}}(?: [^{never}]{{1,{LAST_WORD}}})?"


def _schema(field: Field) -> dict[str, Any]:
    match field:
        case OneOf():
            return {"type": "string", "enum": list(map(str, field.labels))}
        case Number():
            return {"type": "integer", "minimum": field.low, "maximum": field.high}
        case Repeat():
            return {"type": "array", "items": _schema(field.item), "minItems": field.least, "maxItems": field.most}
        case Spans():
            return _spans_schema(field)
    return {"type": "string"}


def _spans_schema(field: Spans) -> dict[str, Any]:
    """A schema cannot ask that a list contain something, so the required span stands between two lists."""

    def span(labels: Iterable[str]) -> dict[str, Any]:
        names = list(dict.fromkeys(map(str, labels)))
        return _object({"tag": {"type": "string"} | ({"enum": names} if names else {}), "text": {"type": "string"}})

    spans = {"type": "array", "items": span(label for labels in field.tags.values() for label in labels)}
    if not field.required:
        return spans | {"minItems": 1}
    return _object({"before": spans, field.required: span(field.tags[field.required]), "after": spans})


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _value_tokens(field: Field) -> int:
    """The most that a field takes beside its words."""
    if isinstance(field, Spans):
        return 3 * max((_tokens(label) for labels in field.tags.values() for label in labels), default=8)
    return max(map(_tokens, field.labels)) if isinstance(field, OneOf) else 4


def _tokens(text: str) -> int:
    """Errs high, and counts the marks around the text."""
    return len(text.encode()) // 4 + 3


def _any_of(texts: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(_literal, dict.fromkeys(texts)))})"


def _literal(text: str) -> str:
    """`re.escape` also escapes marks, such as the space, that the other libraries refuse to see escaped."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
