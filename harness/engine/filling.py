"""How a form is put to a back end, and how the back end met it."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import regex as partial_re

from harness.core.forms.constraint import json_schema, regex
from harness.core.forms.fields import Answer, Field, Number, OneOf, Repeat, Spans, Speech, Text
from harness.core.forms.form import Form
from harness.core.forms.probabilities import read_probabilities
from harness.core.forms.room import Room, token_limit
from harness.core.records import Completion, Format, Message
from harness.core.settings import Decoding
from harness.engine.backend import Backend
from harness.engine.requests import CONSTRAINT, PROBABILITIES, ConstrainedSampling, GenerateRequest, Sampling

ALTERNATIVES = 20  # the most that OpenAI gives for a token, and vLLM by default
NO_PROBABILITIES = "no_probabilities"

_AWAITS_A_QUOTATION = re.compile(r"(?:[(\[:\uff1a]|[\w,:] )\Z")
_NOTES: dict[Format, str] = {
    "refused": "The {role}'s server refused structured outputs, so it wrote freely in {share}.",
    "ignored": "The {role} did not keep to the constraint that it was sent in {share}.",
    "unsupported": "The {role} cannot be held to a form, so it wrote freely in {share}.",
}

being_filled: ContextVar[Form | None] = ContextVar("being_filled", default=None)
"""The form of the call in progress, for a back end that stands in for a model."""


@dataclass(frozen=True)
class Filling:
    """A request to fill in a form."""

    form: Form
    request: GenerateRequest
    room: Room
    format: Format | None
    """How the form is imposed. None for a plain reply with nothing to keep to."""

    def met_by(self, done: Completion) -> Format | None:
        """The text alone shows whether a constraint was kept, so this holds for a cached answer too."""
        sampling, is_cut = self.request.sampling, done.stop_reason == "length"
        if not isinstance(sampling, ConstrainedSampling) or not done.text.strip():
            return self.format
        if sampling.regex:
            text = done.text.removeprefix(self.request.prefill)
            text = text.rstrip("\N{REPLACEMENT CHARACTER}") if is_cut else text
            return self.format if partial_re.fullmatch(sampling.regex, text, partial=is_cut) else "ignored"
        return "ignored" if sampling.schema and not _is_object_for(self.form, done.text, is_cut) else self.format

    def with_limits_reached(self, answer: Answer) -> Answer:
        """A grammar ends text that would go on, and that must not pass for the model's own ending."""
        if answer.met_by != "grammar":
            return answer
        remarks = list(answer.remarks)
        for name, each in self.form.fields.items():
            item, values = (
                (each.item, answer.values[name]) if isinstance(each, Repeat) else (each, [answer.values[name]])
            )
            if isinstance(item, Text) and (most := self.room.words_in(item)) > 1:
                remarks += ["most_words"] * any(len(line.split()) >= most for line in values)
            if isinstance(each, Speech | Spans) and _ends_at_a_quotation(each, answer.completion.text):
                remarks.append("cut_off")
            if isinstance(each, Spans):
                spans = answer.values[name].concepts
                if len(spans) >= self.room.most_spans:
                    remarks.append("most_spans")
                kinds = [span.type for span in spans]
                earlier = spans[: kinds.index(each.required)] if each.required in kinds else ()
                if any(len(span.text) >= self.room.characters_before_required - 1 for span in earlier):
                    remarks.append("cut_off")
        return replace(answer, remarks=tuple(dict.fromkeys(remarks)))

    def with_probabilities(self, answer: Answer) -> Answer:
        steps = answer.completion.steps
        found = read_probabilities(self.form.fields, answer.values, self.request.prefill, steps) if steps else {}
        read = {name for name, each in self.form.fields.items() if isinstance(each, OneOf | Number)} - {*answer.missing}
        remarks = (*answer.remarks, NO_PROBABILITIES) if read - found.keys() else answer.remarks
        return replace(answer, probabilities=found, remarks=remarks)


def plan_filling(
    form: Form,
    prompt: tuple[Message, ...],
    room: Room,
    sampling: Sampling,
    decoding: Decoding,
    backend: Backend,
    refused: frozenset[str],
    probabilities: bool,
) -> Filling:
    """The strictest way of asking that the run wants, the back end can, and its server has not `refused`."""
    can = backend.can
    prefill = form.opening if decoding.prefill and can("prefill") else ""
    has_grammar = can("grammar") and can("prefill") and not form.is_plain
    extras: dict[str, Any] = {}
    format: Format | None
    if decoding.format == "free" or not (has_grammar or can("schema")):
        format = None if form.is_plain else "free" if decoding.format == "free" else "unsupported"
    elif CONSTRAINT in refused:
        format = "refused"
    elif has_grammar:
        format, prefill, extras = "grammar", form.opening, {"regex": regex(form, room)}
    else:
        format, prefill, extras = "schema", "", {"schema": json.dumps(json_schema(form))}
    sampling = replace(sampling, max_tokens=token_limit(form, room, format))
    if probabilities and can(PROBABILITIES) and PROBABILITIES not in refused:
        extras["alternatives"] = ALTERNATIVES
    sampling = ConstrainedSampling(**vars(sampling), **extras) if extras else sampling
    asked = form.ask(prompt, is_unaided=format != "grammar" and not backend.is_trained)
    return Filling(form, GenerateRequest(tuple(asked), sampling, prefill), room, format)


def as_form(form: object, fields: Mapping[str, Field | None], settings: Mapping[str, object]) -> Form:
    """The form that the arguments of `fill` describe."""
    if form is not None and not isinstance(form, Form):
        raise TypeError("Give each field a name, as in response=Speech(), or give a Form.")
    if name := next((name for name, value in settings.items() if isinstance(value, Field)), None):
        raise TypeError(f"'{name}' is a setting of fill. Rename the field, or put it in a Form.")
    if form and fields:
        raise TypeError("Give either a Form or its fields, not both.")
    return form or Form(**fields)


def missing_flag(form: Form, name: str) -> str:
    """Such as `invalid_strategy`, `empty_response` or `no_plan`."""
    each = form.fields[name]
    return f"{'invalid' if isinstance(each, OneOf) else 'empty' if isinstance(each, Speech | Spans) else 'no'}_{name}"


def format_notes(formats: Mapping[str, Mapping[Format, int]]) -> list[str]:
    """What a reader should know of each role's calls that were to be constrained, and were not."""
    return [
        note.format(role=role, share=f"{counts[format]:,} of {Counter(counts).total():,} calls with a form")
        for role, counts in formats.items()
        for format, note in _NOTES.items()
        if counts.get(format)
    ]


def _ends_at_a_quotation(field: Speech | Spans, text: str) -> bool:
    """Whether the grammar took a mark that was to open a quotation for the one that closes the speech."""
    heading = re.escape(f"{field.heading}: " if field.heading else "")
    line = "".join(re.findall(rf"(?m)^{heading}(.*)", text)[-1:])
    # Speech may hold a quotation after a space, and a span may hold none.
    closed = re.findall(r'"([^"]*)"' if isinstance(field, Spans) else r'^"(.*[^ ])"$', line)
    return any(_AWAITS_A_QUOTATION.search(said) for said in closed)


def _is_object_for(form: Form, text: str, is_cut: bool) -> bool:
    if is_cut:
        return text.lstrip().startswith("{")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) and value.keys() == form.fields.keys()
