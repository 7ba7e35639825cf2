"""A form as a constraint on decoding: a regular expression for a grammar, and a JSON schema for an API.

The expressions keep to what llguidance, xgrammar and Python all read alike, so they look neither ahead nor behind.
"""

import re
from collections.abc import Iterable
from typing import Any

from harness.core.forms.fields import Field, Number, OneOf, Repeat, Spans, Speech, Text
from harness.core.forms.form import Form
from harness.core.forms.room import Room

LAST_WORD = 16

_FIRST = r'[^"\t\r\n .]'  # so that the blank's dots are not copied
# A quotation mark after a space opens a quotation within the speech, and any other closes the speech.
_UNQUOTED = r'(?:[^"\r\n]*[^"\r\n ])?'
_SPEECH = rf'"{_FIRST}{_UNQUOTED}(?: "[^"\r\n]+"{_UNQUOTED})*"'
_INVENTED_TAG = r"[A-Za-z][A-Za-z -]{0,38}[A-Za-z]"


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
            return _words(room.words_in(field))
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
    most = room.most_spans

    def further(count: int) -> str:
        return f"(?: {left}{tag}{said}){{0,{count}}}"

    if not field.required:
        return f"{left}{tag}{said}{further(most - 1)}"
    # The required tag must come while there is room for it, so the spans before it are few and bounded.
    required, earlier = f"{_any_of(field.tags[field.required])}{right} {said}", most // 2
    brief = rf'"[^{barred}\t\r\n .][^{barred}\r\n]{{0,{room.characters_before_required - 1}}}"'
    rest = required + further(most - 1 - earlier)
    for before in reversed(range(earlier)):
        rest = f"(?:{required}{further(most - 1 - before)}|{tag}{brief} {left}{rest})"
    return f"{left}{rest}"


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


def _any_of(texts: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(_literal, dict.fromkeys(texts)))})"


def _literal(text: str) -> str:
    """`re.escape` also escapes marks, such as the space, that the other libraries refuse to see escaped."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
