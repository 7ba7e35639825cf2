"""Cut an answer into the parts that stand under each field's heading or JSON key."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from harness.core.forms import wrappers
from harness.core.forms.fields import Field, Number, OneOf, Repeat, Spans, Speech
from harness.core.forms.speech import LONGEST_LINE
from harness.core.parsing import COLON, label_key

Fields = Mapping[str, Field]

_REVISED = "final|revised|improved|better|new|updated"
_QUALIFIER = (
    rf"(?:(?:the|an?|your|my) )?(?:(?:user|assistant|supporter)(?:['\u2019]s)? )?"
    rf"(?:(?:(?P<revised>{_REVISED})|chosen|selected|best|suggested|possible|sample|example|proposed) )??"
)
_PLACE = (
    r"(?:^[#{ \t]*+(?P<listed>[*_]*+(?:(?:step |line )?\d\d?[.):] *+|[-•] )|\* )?|(?P<inline>(?<=[^\w*#'\u2019-])\(?))"
    r"[*_`\"']*+"
)
_SUFFIX = r"(?: (?:name|used|score|rating|to the user))?(?: ?\([^()\n]{1,30}\))?[`\"']?"
_REPORTED = re.compile(r"\b(?:says?|said|writes?|wrote|reads?|contains?|includes?|ends with)[^\w.!?]*$", re.IGNORECASE)
_OBJECT = re.compile(r'(?:^|(?<=[:\n])|(?<=json)|(?<=```))[ <]*+(?P<json>(?:\[\s*+)?\{\s*+"[^"\n]{1,80}"\s*+:)')
_FENCE = re.compile(r"```\w*")


class Section(NamedTuple):
    name: str
    value: Any
    """Text, or a JSON value."""
    is_revised: bool = False
    """Whether its heading calls it final or improved."""


class Layout(NamedTuple):
    sections: list[Section]
    lead: str = ""
    """The text before the first section."""
    is_exact: bool = False
    """Whether each value is known to end where its section does."""
    is_open: bool = True
    """Whether the last section runs to the very end of the text."""


def lay_out(fields: Fields, text: str) -> Layout:
    return _exact(fields, text) or _keyed(fields, text) or _headed(fields, text)


def spoken_field(fields: Fields) -> str | None:
    """The field that holds the reply."""
    return next((name for name in reversed(list(fields)) if isinstance(fields[name], Speech | Spans)), None)


def without_quotations(text: str, within_lines: bool = False) -> str:
    """Blank out what a judge quotes, so that a reply cannot grade itself. Every other character keeps its place."""
    inside = r'[^"“”\n]' if within_lines else r'[^"“”]'
    quoted = rf'(?<!\w)["“](?=\S)(?={inside}*?[:=\[]){inside}*+(?<=\S)["”](?!\w)'
    blocks = "" if within_lines else r"|<reply>(?:(?!</?reply>)[\s\S])*+</reply>|^ *>.*"
    return re.sub(quoted + blocks, lambda each: re.sub(r".", "~", each[0]), text, flags=re.MULTILINE)


def _exact(fields: Fields, text: str) -> Layout | None:
    """An answer with one line for each field, as a grammar makes it, whatever its lines hold."""
    shapes = {Repeat: r"(\n1\. .*+(?:\n\d+\. .*+)*+)", Speech: r' (".*+)'}
    lines = (f"{re.escape(each.heading)}:{shapes.get(type(each), ' ([^{`].*+|.)')}" for each in fields.values())
    whole = re.fullmatch("\n".join(lines), text) if all(each.heading for each in fields.values()) else None
    return Layout(list(map(Section, fields, whole.groups())), is_exact=True) if whole else None


def _names(fields: Fields) -> dict[str, str]:
    """Each field by the keys of its heading and of its name."""
    spoken = spoken_field(fields)
    names = dict.fromkeys(("response", "reply"), spoken) if spoken else {}
    headed = {name: each.heading for name, each in fields.items() if each.heading}
    names |= {label_key(name): name for name in headed}
    return names | {label_key(heading): name for name, heading in headed.items()}


def _headed(fields: Fields, text: str) -> Layout:
    names = _names(fields)
    spellings = {r"[\W_]{1,3}".join(map(re.escape, key.split())): name for key, name in names.items() if key}
    spellings |= {re.escape(each.heading): name for name, each in fields.items() if each.heading}
    ordered = sorted(spellings, key=len, reverse=True)
    any_name = "|".join(f"(?P<n{number}>{each})" for number, each in enumerate(ordered))
    text = re.sub(rf"(?is)<({'|'.join(ordered)})>([^<]*+)</\1>", r"\n\1: \2\n", text)
    heading = re.compile(
        rf"{_PLACE}{_QUALIFIER}(?:{any_name}){_SUFFIX}(?:{COLON}|(?P<equals> ?=)|(?P<alone>[*_ ]*+$))",
        re.IGNORECASE | re.MULTILINE,
    )
    marks = []
    for mark in heading.finditer(without_quotations(text, within_lines=bool(spoken_field(fields)))):
        name = next(spellings[each] for number, each in enumerate(ordered) if mark[f"n{number}"])
        if (doubt := _doubt(mark, fields[name])) is not None:
            marks.append((name, mark, doubt))
    # Only a field's surest headings count, since a plan may have a step "2. Response: be kind".
    least = {name: doubt for name, _, doubt in sorted(marks, key=lambda each: -each[2])}
    kept = [(name, mark) for name, mark, doubt in marks if doubt == least[name]]
    starts = [*(mark.start() for _, mark in kept), len(text)]
    sections = [
        Section(name, text[mark.end() : end], bool(mark["revised"]))
        for (name, mark), end in zip(kept, starts[1:], strict=True)
    ]
    return Layout(sections, text[: starts[0]])


def _doubt(mark: re.Match[str], field: Field) -> int | None:
    """0 for a heading that opens a line, 1 in a list, 2 within a line, and None for words that only look like one."""
    if mark["equals"] and not isinstance(field, Number):
        return None
    if mark["inline"] is None:
        return int(bool(mark["listed"]) and not isinstance(field, Number))
    before = mark.string[max(0, mark.start() - 20) : mark.start()].rstrip(" ")
    if mark["alone"] is not None or _REPORTED.search(before):
        return None
    is_set_off = mark["inline"] or before.endswith(tuple('.,;:!?|{"”'))
    is_capital = mark[0].lstrip("*_")[:1].isupper()
    if not field.heading:  # in a plain reply, "I got an email. The reply: no." is speech
        return 2 if is_capital and re.search(r"(?i)strategy\W*:", mark.string[:LONGEST_LINE]) else None
    if not (is_set_off or (is_capital and not isinstance(field, OneOf | Number))):
        return None
    return 0 if isinstance(field, Number) else 2


def _keyed(fields: Fields, text: str) -> Layout | None:
    start = _OBJECT.search(text if spoken_field(fields) else _outside_replies(text))
    if not start or not (parsed := _parsed(text[start.start("json") :])):
        return None
    value, rest = parsed
    lead = _FENCE.sub("", text[: start.start()]).strip()
    around = _headed(fields, f"{lead}\n{_FENCE.sub('', rest or '')}")
    sections = list(_by_key(_names(fields), value))
    name = next(iter(fields))
    takes_any_key = len(fields) == 1 and not getattr(fields[name], "needs_heading", False)
    if takes_any_key and not sections and (not around.lead.strip() or wrappers.PREAMBLE.match(lead)):
        values = list(value.values()) if isinstance(value, dict) and not isinstance(fields[name], Spans) else [value]
        sections = [Section(name, each) for each in values]
    # An object within an answer that has its own headings is only quoted.
    if len({each.name for each in sections}) <= len({each.name for each in around.sections if each.value.strip()}):
        return None
    return Layout(sections, lead, is_exact=True, is_open=rest is None and not text.rstrip().endswith(('"', ",")))


def _outside_replies(text: str) -> str:
    return re.sub(r"<reply>(?:(?!</?reply>).)*+</reply>", lambda each: " " * len(each[0]), text, flags=re.DOTALL)


def _parsed(text: str) -> tuple[Any, str | None] | None:
    """The value that opens a text, and the text after it, which is None if the value was cut short."""
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder(strict=False, object_pairs_hook=_with_repeats).raw_decode(text)
        return value, text[end:]
    with suppress(ValueError):
        return from_json(text, allow_partial="trailing-strings"), None
    return None


def _with_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that is given twice keeps both values, as `label_key` ignores the padding."""
    kept: dict[str, Any] = {}
    for key, value in pairs:
        kept[key + " " * len(kept) if key in kept else key] = value
    return kept


def _by_key(names: Mapping[str, str], value: Any, depth: int = 2) -> Iterator[Section]:
    for key, each in value.items() if isinstance(value, dict) else ():
        revised, plain = re.findall(rf"^(?:({_REVISED}) )?(.*)", label_key(key))[0]
        if name := names.get(label_key(key)) or names.get(plain):
            yield Section(name, each, bool(revised) and label_key(key) not in names)
        elif depth:
            yield from _by_key(names, each, depth - 1)
