"""The one reader: find a form's fields in whatever a model wrote."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.core.forms import wrappers
from harness.core.forms.fields import Answer, Field, Number, OneOf, Repeat, Spans, Speech, Tagged, Text
from harness.core.forms.numbers import implied_numbers, stated_numbers
from harness.core.forms.sections import Fields, Layout, Section, lay_out, spoken_field, without_quotations
from harness.core.forms.speech import GUESSED, UNWRAPPED, Reading, read_speech
from harness.core.forms.tags import read_spans
from harness.core.parsing import COLON, INVISIBLE, named_label
from harness.core.records import INVALID, Label, whole_characters

_NUMBERED = re.compile(r"^[*_# ]*+(?:point |step )?(\d\d?)[.):](?!\d)[*_]*+[ \t]*+(\S.*)", re.IGNORECASE | re.MULTILINE)
_BULLETED = re.compile(r"^ *+[-*•] ++(\S.*)", re.MULTILINE)
_PARAGRAPH = re.compile(r"\n\s*\n")


def clean_reply(text: str, strategies: Sequence[Label] = ()) -> str:
    """Keep only what the user would read: no preamble, speaker, strategy label, note or invented next turn."""
    return str(read({"response": Speech()}, text, strategies, cut_off=False).response)


def read(fields: Fields, text: str, labels: Sequence[Label], cut_off: bool) -> Answer:
    text = text if spoken_field(fields) else INVISIBLE.sub("", text)  # speech needs its joiners, as in emoji
    text = _without_stray_opening(fields, text.replace("\r\n", "\n").strip("\ufeff\u200b \t\n"))
    reading = Reading([*labels, *(label for each in fields.values() for label in _labels_of(each))])
    reader = _Reader(fields, lay_out(fields, text), reading, cut_off)
    values = {name: reader.value(name) for name in fields}
    missing = tuple(name for name, value in values.items() if _is_missing(value))
    return Answer(values, missing, tuple(dict.fromkeys(reading.faults)), tuple(dict.fromkeys(reading.remarks)))


class _Reader:
    def __init__(self, fields: Fields, layout: Layout, reading: Reading, cut_off: bool) -> None:
        self.fields, self.layout, self.reading = fields, layout, reading
        self.cut_off = cut_off and layout.is_open
        self.first, self.spoken = next(iter(fields)), spoken_field(fields)
        self.sections = self._one_attempt()

    def value(self, name: str) -> Any:
        field = self.fields[name]
        given = [each for each in self.sections if each.name == name]
        given = [each for each in given if each.is_revised] or given
        if isinstance(field, OneOf | Number):
            return self._choice(name, field, given)
        if name == self.spoken:
            return self._reply(field, given)
        texts = [each.value for each in given] or [self.layout.lead if self._may_be_lead(name) else ""]
        values = [self._read(field, text) for text in texts]
        value = next((each for each in values if not _is_missing(each)), values[0])
        if isinstance(field, Repeat) and 0 < len(value) < field.least:
            self.reading.remarks.append(f"few_{name}")
        return value

    def _one_attempt(self) -> list[Section]:
        """Of a form that is filled in more than once, the first filling that says something, or the revised one."""
        sections = self.layout.sections
        replies = [at for at, each in enumerate(sections) if each.name == self.spoken]
        if not replies:
            return sections
        said = [at for at in replies if not replies[1:] or read_speech(_text(sections[at].value), Reading(()))]
        chosen = max((at for at in said if sections[at].is_revised), default=(said or replies)[0])
        attempt = sections[max((at + 1 for at in replies if at < chosen), default=0) : chosen + 1]
        names = {each.name for each in attempt}
        again = [each for each in sections[chosen + 1 :] if each.name in names]
        self.reading.remarks += [UNWRAPPED] * bool(again or said[1:])
        if again and self._may_go_on(sections[chosen], again[0]):
            self.reading.faults.append(GUESSED)
        first_of_each = {each.name: each for each in reversed(sections)}
        return attempt + [each for name, each in first_of_each.items() if name not in names]

    def _may_go_on(self, reply: Section, following: Section) -> bool:
        """Whether what looks like a repeated field may be more of the reply, as "Plan: rest" may."""
        field = self.fields[following.name]
        if following.name == self.spoken:
            return self.layout.is_exact  # an object with several texts
        is_choice = isinstance(field, OneOf | Number) and _stated(field, _text(following.value))
        return not (is_choice or _text(reply.value).strip().endswith('"'))

    def _may_be_lead(self, name: str) -> bool:
        """A model often leaves out the first heading."""
        return name == self.first and bool(self.sections or not self.spoken)

    def _choice(self, name: str, field: OneOf | Number, given: Sequence[Section]) -> Any:
        """A label or a number that is given in two ways is unread."""
        values = {value for each in given for value in _stated(field, self._whole(each))}
        is_only_choice = sum(isinstance(each, OneOf | Number) for each in self.fields.values()) == 1
        if isinstance(field, OneOf) and field.needs_heading:
            return _only(field, values)
        if not values and is_only_choice and not self.spoken:
            values = self._implied(field, given)
        elif not given and self._may_be_lead(name) and isinstance(field, OneOf):
            values = _stated(field, self.layout.lead)
        return _only(field, values)

    def _implied(self, field: OneOf | Number, given: Sequence[Section]) -> set[Any]:
        """The choice that prose makes."""
        last = (given or self.sections)[-1:]
        text = without_quotations(self._whole(last[0]) if last else self._uncut(self.layout.lead)).strip()
        opening = _stated(field, text) if len(self.fields) == 1 and "\n2. " not in text else set()
        if isinstance(field, Number):
            return opening or implied_numbers(field, text)
        # Reasons weigh several labels, so only their last sentence chooses, and only if it is known to be the last.
        ending = [named_label(each, field.labels) for each in re.split(r"\n|(?<=[.!?]) ", text)[-2:]]
        return opening if given or self.cut_off or not ending[-1] else opening | set(filter(None, ending))

    def _whole(self, section: Section) -> str:
        text = _text(section.value)
        return self._uncut(text) if section is self.layout.sections[-1] else text

    def _uncut(self, text: str) -> str:
        """The last word of an answer that was cut off may have gone on, as 1 to 10."""
        return re.sub(r"(?<!\w)(?:\d++\.|\w++)\Z", "~", text) if self.cut_off else text

    def _reply(self, field: Field, given: Sequence[Section]) -> Any:
        if given:
            lead = re.sub(r"```\w*", "", self.layout.lead).strip(" \n{<[")
            if lead and (self.first == self.spoken or any(each.name == self.first for each in self.sections)):
                self.reading.remarks.append(UNWRAPPED)
            return self._read(field, given[0].value)
        if self.first == self.spoken:
            return self._read(field, self.layout.lead, is_marked=False)
        value = self._read(field, self._unlabelled(), is_marked=False)
        self.reading.faults.append("no_response_marker")
        return value

    def _unlabelled(self) -> str:
        """The last text that belongs to no field."""
        for section in reversed(self.sections):
            field, text = self.fields[section.name], _text(section.value).strip()
            is_choice = isinstance(field, OneOf | Number)
            first, *rest = re.split("\n" if is_choice else _PARAGRAPH, text, maxsplit=1)
            if is_choice and not _stated(field, first) and re.search(r"\w \w+ .*[.!?]\W?$", first):
                return text  # the model spoke straight after the prefilled heading
            if rest and not isinstance(field, Repeat):
                return rest[0] if is_choice else _PARAGRAPH.split(text)[-1]
        return self.layout.lead

    def _read(self, field: Field, value: Any, is_marked: bool = True) -> Any:
        match field:
            case OneOf() | Number():
                return _only(field, _stated(field, _text(value)))
            case Repeat():
                items = (self._read(field.item, each) for each in _items(field, value))
                return [each for each in items if not _is_missing(each)][: field.most]
            case Spans():
                return read_spans(field, "" if value is None else value, self.reading)
            case Text():
                return _line(field, _text(value), self.layout.is_exact)
        assert isinstance(field, Speech)
        return read_speech(_text(value), replace(self.reading, speaker=field.speaker), is_marked)


def _stated(field: Field, text: str) -> set[Any]:
    if isinstance(field, Number):
        return stated_numbers(field, text)
    assert isinstance(field, OneOf)
    label = named_label(text, field.labels)  # a form does not number its labels, so a number names none
    return {label} if label else set()


def _only(field: OneOf | Number, values: set[Any]) -> Any:
    value = next(iter(values)) if len(values) == 1 else None
    if isinstance(field, OneOf):
        return value or INVALID
    return int(value) if value is not None and value in range(field.low, field.high + 1) else None


def _line(field: Text, text: str, is_exact: bool) -> str:
    if not is_exact:
        text = re.sub(r"```\w*", "", text).strip()
        text = " ".join((text.partition("\n")[0] if field.words else text).split())
        text = re.sub(r'^(?:\*\*([^*]+)\*\*|"([^"]+)",?)$', r"\1\2", text)
    return "" if wrappers.BLANK.fullmatch(text) and not any(map(str.isalpha, text)) else text.strip()


def _items(field: Repeat, value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    text = _text(value).strip()
    if "\n" not in text:
        text = re.sub(r"(?<=[^\d\W]|[.,;]) (?=\d\. )", "\n", text)
    by_number: dict[str, str] = {}
    for number, item in _NUMBERED.findall(text):
        by_number.setdefault(number, item)
    unlisted = re.split(r"[,;\n]", text) if isinstance(field.item, OneOf | Number) else []
    return list(by_number.values()) or _BULLETED.findall(text) or unlisted


def _text(value: Any) -> str:
    """A JSON value as text. Of an object such as {"score": 4, "reason": "…"}, each value gets a line."""
    if isinstance(value, dict | list):
        values = value.values() if isinstance(value, dict) else value
        flat = (_text(each) for each in values if not isinstance(each, dict | list))
        return ("\n" if isinstance(value, dict) else " ").join(flat)
    return "" if value is None else whole_characters(str(value))


def _without_stray_opening(fields: Fields, text: str) -> str:
    """A server may take the prefill for a finished message, and start again."""
    first = next(iter(fields.values()))
    if isinstance(first, Spans) and not first.heading:
        left, right = re.escape(first.delimiter[0]), re.escape(first.delimiter[-1])
        return re.sub(rf"\A{left}(?!(?:[^\n{left}{right}]{{1,100}}){right}|3)\s*", "", text)
    heading = re.escape(first.heading)
    return re.sub(rf"\A{heading}:\s*+(?=[*_# ]*+{heading}{COLON})", "", text) if heading else text


def _labels_of(field: Field) -> list[Label]:
    if isinstance(field, Spans):
        return [label for labels in field.tags.values() for label in labels]
    return list(field.labels) if isinstance(field, OneOf) else []


def _is_missing(value: Any) -> bool:
    if isinstance(value, Tagged):
        return not value.text
    return value in (None, "", []) or value is INVALID
