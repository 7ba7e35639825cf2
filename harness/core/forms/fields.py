"""The kinds of field that a form may have, and the answer that fills it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, get_args

from harness.core.records import Completion, Concept, Format, Label, Speaker

MAX_NUMBERS = 1001


def _as_labels(labels: Sequence[str]) -> tuple[Label, ...]:
    # A set has another order in each process, and so would the prompt.
    is_list = isinstance(labels, Collection) and not isinstance(labels, str | set | frozenset)
    if not (is_list and all(isinstance(each, str) and each.strip() for each in labels)):
        raise ValueError(f"A form's labels must be a list of names, not {labels!r:.80}.")
    return tuple(each if isinstance(each, Label) else Label(each) for each in dict.fromkeys(labels))


@dataclass(frozen=True)
class Field:
    _: KW_ONLY
    heading: str = ""
    """What the model writes before the value. By default it is the field's keyword, with a capital."""


@dataclass(frozen=True)
class OneOf(Field):
    """A label from a list. It reads as `INVALID` if the answer names none. An empty list leaves the field out.

    Each prompt lists the labels in an order of its own, so that none wins by its place, unless they are `ordered`.
    """

    labels: Sequence[Any]
    _: KW_ONLY
    ordered: bool = False
    needs_heading: bool = False
    """Whether a label counts only under its heading or key. Otherwise prose that chooses one is read too."""

    def __post_init__(self) -> None:
        vars(self)["labels"] = _as_labels(self.labels)


@dataclass(frozen=True)
class Number(Field):
    """A whole number from `low` to `high`. It reads as None if the answer gives none in that range."""

    low: int
    high: int

    def __post_init__(self) -> None:
        are_whole = isinstance(self.low, int) and isinstance(self.high, int)
        if not (are_whole and 0 <= self.high - self.low < MAX_NUMBERS):
            raise ValueError(f"Number takes the lowest and then the highest of at most {MAX_NUMBERS:,} whole numbers.")


@dataclass(frozen=True)
class Text(Field):
    """A line that the user never reads. A constraint ends it after `words`, or sooner if later fields need the room."""

    words: int | None = None

    def __post_init__(self) -> None:
        if self.words is not None and (not isinstance(self.words, int) or self.words < 1):
            raise ValueError(f"Text takes the most words that it may have, not {self.words!r:.80}.")


@dataclass(frozen=True)
class Speech(Field):
    """What is said to the user. Alone in a form and without a heading, it is a plain reply, which needs no wording."""

    _: KW_ONLY
    may_copy: bool = False
    """Whether it is meant to repeat text from the prompt, which otherwise counts as an echo of the instructions."""
    speaker: Speaker = "agent"
    """Whose words they are. A line that the other speaker's name opens is an invented turn, and is dropped."""

    def __post_init__(self) -> None:
        if self.speaker not in get_args(Speaker):
            raise ValueError(f"The speaker of Speech is 'agent' or 'user', not {self.speaker!r:.80}.")


@dataclass(frozen=True)
class Repeat(Field):
    """A numbered list, with `least` to `most` values of one field."""

    item: OneOf | Number | Text | Speech
    least: int = 1
    most: int = 5

    def __post_init__(self) -> None:
        if not isinstance(self.item, OneOf | Number | Text | Speech) or not 1 <= self.least <= self.most:
            raise ValueError("Repeat takes a OneOf, Number, Text or Speech, then the fewest and the most of them.")
        if isinstance(self.item, OneOf) and not self.item.labels:
            raise ValueError("Repeat needs labels to choose from. To leave the field out, give None in its place.")


@dataclass(frozen=True)
class Spans(Field):
    """Speech in which each sentence follows a tag. It reads as `Tagged`.

    `tags` gives the labels of each kind; without any, the model invents its own. One tag must be of the `required`
    kind. `delimiter` is the pair of characters around a tag, or one character for both sides.
    """

    tags: Mapping[str, Sequence[Any]] = field(hash=False)
    _: KW_ONLY
    required: str | None = None
    delimiter: str = "<>"

    def __post_init__(self) -> None:
        if not isinstance(self.tags, Mapping):
            raise ValueError(f"Spans takes each kind's labels, as in {{'topic': [...]}}, not {self.tags!r:.80}.")
        if len(self.delimiter) not in (1, 2) or any(each.isalnum() or each in ' \n"' for each in self.delimiter):
            raise ValueError(f"A delimiter is one or two marks, such as <> or #, not {self.delimiter!r}.")
        offered = {kind: _as_labels(labels) for kind, labels in self.tags.items() if labels}
        vars(self).update(tags=offered, required=self.required if self.required in offered else None)


@dataclass(frozen=True)
class Tagged:
    """The value of `Spans`: the speech without its tags, and each tag with the words that it governs."""

    text: str
    concepts: tuple[Concept, ...] = ()


@dataclass(frozen=True)
class Answer:
    """A filled form. Each field's value is an attribute, and that of a field that was left out is None."""

    values: Mapping[str, Any]
    missing: tuple[str, ...] = ()
    """The fields that could not be read."""
    faults: tuple[str, ...] = ()
    """What else is wrong with it, such as `only_label` or `echo`. Each is a flag of the turn, and a fallback."""
    remarks: tuple[str, ...] = ()
    """What the reader did that is worth counting, such as `unwrapped`. Each is a flag, but no fallback."""
    completion: Completion = field(default_factory=lambda: Completion("", 0))
    """What the model wrote."""
    met_by: Format | None = None
    """How the back end met the form, as a call's `format` records it."""
    probabilities: Mapping[str, Mapping[Any, float]] = field(default_factory=dict)
    """By field, the probability of each label or number, if they were asked for and the back end gave them."""

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("values", ()):
            raise AttributeError(f"The form has no field '{name}'. It has {', '.join(vars(self).get('values', ()))}.")
        return self.values[name]

    @property
    def is_sound(self) -> bool:
        return not (self.missing or self.faults)

    def expected(self, name: str, values: Mapping[Any, float] | None = None) -> float | None:
        """A number's mean, or a label's under `values`. Without probabilities it is what was read, or else None."""
        read = getattr(self, name)
        if read is None or name in self.missing:
            return None
        chances = self.probabilities.get(name) or {read: 1.0}
        if not (isinstance(read, int) if values is None else all(each in values for each in chances)):
            raise ValueError(f"To average '{name}', give a number for each of its labels, as in {{'Yes': 1, 'No': 0}}.")
        return float(sum(chance * (each if values is None else values[each]) for each, chance in chances.items()))
