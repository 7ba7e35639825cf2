"""A form: its fields in order, how a prompt asks for them, and how an answer spells them."""

import copy
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from harness.core.forms.echo import is_about_the_task, is_echo
from harness.core.forms.fields import Answer, Field, Number, OneOf, Repeat, Spans, Speech, Text
from harness.core.forms.reader import read
from harness.core.hashing import derive_seed
from harness.core.records import INVALID, Label, Message, Turn

FILL_IN = "Fill in this form:"
FILL_IN_ALWAYS = "Answer in this form:"
ONE_OF, OPTIONS = "{subject} is one of: {labels}.", "{subject} options: {labels}."
STEPS: dict[str, tuple[type[Field], ...]] = {
    "pick one option": (OneOf,),
    "pick a tag for each sentence": (Spans,),
    "write your response": (Speech, Spans),
}
BLANK = "..."
SPANS_SHOWN = 2
RESERVED = frozenset(dir(Answer({})))

Order = Callable[[Sequence[Label]], list[Label]]


class Form:
    """The fields that a model is to write, in order, such as `Form(strategy=OneOf(labels), response=Speech())`.

    A field that is None, or a choice among no labels, is left out, so one form serves tasks with and without labels.
    """

    def __init__(self, **fields: Field | None) -> None:
        for name, each in fields.items():
            if isinstance(each, type) and issubclass(each, Field):
                raise TypeError(f"'{name}' lacks its brackets. Write {name}={each.__name__}(...).")
            if each is not None and not isinstance(each, Field):
                raise TypeError(f"'{name}' must be a OneOf, Number, Text, Speech, Repeat or Spans, not {each!r:.80}.")
            if name in RESERVED:
                raise ValueError(f"A field cannot be called '{name}', since every answer has that attribute.")
        self.names = tuple(fields)
        asked = {name: each for name, each in fields.items() if each and getattr(each, "labels", True)}
        if not asked:
            raise ValueError("A form needs a field to ask for, such as response=Speech().")
        only = next(iter(asked.values())) if len(asked) == 1 else None
        self.is_bare = isinstance(only, Speech | Spans) and not only.heading
        """Whether the whole answer is speech, under no heading."""
        self.is_plain = self.is_bare and isinstance(only, Speech)
        """Whether any text fills it, so that it needs neither wording nor a grammar."""
        self._is_worded, self._is_up_front = not self.is_plain, False
        self.fields = {
            name: each if self.is_bare or each.heading else _headed(each, name) for name, each in asked.items()
        }
        headings = [each.heading for each in self.fields.values()]
        if len({each.casefold() for each in headings}) < len(headings) or {":", "\n"} & set("".join(headings)):
            raise ValueError(f"A form's headings must differ, and have no colon or line break. These are {headings}.")

    @property
    def opening(self) -> str:
        """How every answer starts."""
        first = next(iter(self.fields.values()))
        return f"{first.heading}:" if first.heading else first.delimiter[0] if isinstance(first, Spans) else ""

    def unworded(self) -> "Form":
        """The same form, but it adds no request to a prompt. It suits a model that was trained to fill it in."""
        form = copy.copy(self)
        form._is_worded = False
        return form

    def up_front(self) -> "Form":
        """The same form, but its wording joins the system message, where all of a dialogue's turns share its tokens.

        The user's words then stand nearer the end, so that a small model answers them, and not the form. A model that
        `is_unaided` would forget the form by then, so it is still asked at the end.
        """
        form = copy.copy(self)
        form._is_up_front = True
        return form

    def ask(self, prompt: Sequence[Message], is_unaided: bool = False) -> list[Message]:
        """The prompt with the request to fill in this form. A model `is_unaided` without a grammar or training."""
        if not self._is_worded:
            return list(prompt)
        if is_unaided or not (self._is_up_front and prompt[0]["role"] == "system"):
            return [*prompt, Message(role="user", content=self._wording(prompt, FILL_IN, is_unaided))]
        wording = self._wording(prompt[:2], FILL_IN_ALWAYS)
        return [Message(role="system", content=f"{prompt[0]['content']}\n\n{wording}"), *prompt[1:]]

    def _wording(self, around: Sequence[Message], request: str, is_unaided: bool = False) -> str:
        # The prompt decides the order of the labels, so training and evaluation show a turn the same one.
        chance = random.Random(derive_seed(*(message["content"] for message in around)))

        def shuffled(labels: Sequence[Label]) -> list[Label]:
            return chance.sample(list(labels), len(labels))

        fields, listing = self.fields.values(), OPTIONS if is_unaided else ONE_OF
        rules = [rule for each in fields for rule in _rules(each, each.heading, shuffled, listing)]
        asked = [step for step, kinds in STEPS.items() if any(isinstance(each, kinds) for each in fields)]
        if is_unaided and rules and asked:  # a small model copies a list that stands right before the blanks
            request = f"{', and '.join(asked).capitalize()}. {request}"
        return "\n".join([*rules, request, "", *(_line(each, _blank(each)) for each in fields)])

    def write(self, **values: Any) -> str:
        """An answer as the model is to write it, for a supervised target or a draft. Unread values are left out.

        Text is respelled where the grammar would not allow it: it loses line breaks, opening dots and stray quotes.
        """
        if lacking := [name for name in self.fields if name not in values]:
            raise TypeError(f"An answer needs a value for '{lacking[0]}'. None leaves it out.")
        if self.is_plain:
            return str(values[next(iter(self.fields))])
        given = [(each, values[name]) for name, each in self.fields.items()]
        return "\n".join(_line(each, _spelled(each, value)) for each, value in given if value not in (None, INVALID))

    def read(self, text: str, labels: Sequence[Label] = (), cut_off: bool = False) -> Answer:
        """The answer in a model's text, however it is wrapped. `labels` are further ones that speech must not carry."""
        answer = read(self.fields, text, labels, cut_off)
        return replace(answer, values=dict.fromkeys(self.names) | dict(answer.values))

    def read_after(
        self, prompt: Sequence[Message], text: str, turn: Turn | None, cut_off: bool = False, drafts: Sequence[str] = ()
    ) -> Answer:
        """`read` as `fill` does it. Speech that copies the prompt, apart from its dialogue and `drafts`, is an echo."""
        answer = self.read(text, turn.strategies if turn else (), cut_off)
        asked = [message["content"] for message in prompt if message["role"] != "assistant"]
        material = [*drafts, *([turn.transcript()] if turn else [])]
        values = [(each, answer.values[name]) for name, each in self.fields.items()]
        spoken = [value for each, value in values if isinstance(each, Speech) and not each.may_copy]
        spoken += [value.text for each, value in values if isinstance(each, Spans)]
        if any(is_echo(said, asked, material) for said in spoken):
            return replace(answer, faults=(*answer.faults, "echo"))
        if turn and any(is_about_the_task(said, asked, turn) for said in spoken):
            return replace(answer, faults=(*answer.faults, "about_the_task"))
        return answer


def _headed(field: Field, name: str) -> Field:
    heading = name.replace("_", " ").strip()
    return replace(field, heading=heading[:1].upper() + heading[1:])


def _line(field: Field, value: str) -> str:
    return f"{field.heading}:{chr(10) if isinstance(field, Repeat) else ' '}{value}" if field.heading else value


def _rules(field: Field, subject: str, shuffled: Order, listing: str) -> list[str]:
    """What a blank cannot show. No label stands in a blank, since small models copy an example."""
    match field:
        case OneOf():
            labels = field.labels if field.ordered else shuffled(field.labels)
            return [listing.format(subject=subject, labels=", ".join(labels))]
        case Repeat():
            count = f"{field.least} to {field.most}" if field.least < field.most else field.most
            return [f"{subject} is a numbered list of {count}.", *_rules(field.item, "Each", shuffled, ONE_OF)]
        case Spans():
            return [f"The {kind} tags are: {', '.join(shuffled(labels))}." for kind, labels in field.tags.items()]
    return []


def _blank(field: Field) -> str:
    match field:
        case Number():
            return f"<{field.low} to {field.high}>"
        case Speech():
            return f'"{BLANK}"'
        case Repeat():
            return _numbered([_blank(field.item)] * max(field.least, min(2, field.most)))
        case Spans():
            return " ".join([_span(field, "tag", BLANK)] * SPANS_SHOWN)
    return BLANK


def _spelled(field: Field, value: Any) -> str:
    match field:
        case Speech():
            return f'"{_quotable(value)}"'
        case Repeat():
            return _numbered([_spelled(field.item, each) for each in value])
        case Spans():
            spoken = [(each.name, _one_line(each.text).replace('"', "'")) for each in value.concepts]
            return " ".join(_span(field, tag, said) for tag, said in spoken if said)
        case Text():
            return " ".join(_one_line(value).split()[: field.words])
    return str(value)


def _span(field: Spans, tag: str, text: str) -> str:
    return f'{field.delimiter[0]}{tag}{field.delimiter[-1]} "{text}"'


def _numbered(items: Sequence[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line.lstrip(". ") or (line and "\N{HORIZONTAL ELLIPSIS}")


def _quotable(text: str) -> str:
    """A quotation that follows a space keeps its marks. Any other mark would close the speech."""
    return re.sub(r'((?<= )"[^"]+")|"', lambda found: found[1] or "'", _one_line(text))
