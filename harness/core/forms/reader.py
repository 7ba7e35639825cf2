"""The one reader: find a form's fields in whatever a model wrote."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness.core.forms.fields import Answer, Field, Number, OneOf, Repeat, Spans, Speech, Tagged
from harness.core.parsing import clean_reply, label_key, match_label
from harness.core.records import INVALID, Concept, Label


def read(fields: Mapping[str, Field], text: str, labels: Sequence[Label], cut_off: bool) -> Answer:
    labels = [*labels, *(label for field in fields.values() for label in getattr(field, "labels", ()))]
    names = {field.heading: name for name, field in fields.items()}
    _, *parts = re.split(rf"(?m)^({'|'.join(map(re.escape, names))}):", text)
    found = {names[""]: text} if "" in names else {names[a]: b for a, b in zip(parts[::2], parts[1::2], strict=True)}
    values = {name: _value(field, found.get(name, "").strip(), labels) for name, field in fields.items()}
    return Answer(values, tuple(name for name, each in values.items() if each in (None, INVALID, "", [], Tagged(""))))


def _value(field: Field, text: str, labels: Sequence[Label]) -> Any:
    match field:
        case OneOf():
            return match_label(text, field.labels) or INVALID
        case Number():
            return int(text) if text in map(str, range(field.low, field.high + 1)) else None
        case Repeat():
            return [_value(field.item, each, labels) for each in re.findall(r"(?m)^\d+\. (.*)", text)][: field.most]
        case Spans():
            kinds = {str(label): kind for kind, each in field.tags.items() for label in each}
            spans = re.findall(rf'(?m)^.(.*?){re.escape(field.delimiter[-1])} "([^"]*)', text)
            concepts = tuple(Concept(tag, kinds.get(tag, "unknown"), said) for tag, said in spans)
            return Tagged(" ".join(each.text for each in concepts), concepts)
        case Speech():
            said = clean_reply(text.removeprefix('"').removesuffix('"'), labels)
            return "" if label_key(said) in map(label_key, labels) else said
    return text
