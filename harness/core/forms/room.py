"""How many tokens a form gets, and how its fields share them."""

from dataclasses import dataclass
from typing import Any

from harness.core.forms.fields import Field, Number, OneOf, Repeat, Spans, Speech, Text
from harness.core.forms.form import Form
from harness.core.records import Format

TOKENS_PER_WORD = 1.5
CHARACTERS_PER_TOKEN = 3
USUAL_WORDS, FEWEST_WORDS = 40, 8
TOKENS_PER_SPAN = 25
TOKENS_PER_SHORT_SPAN = 16  # a schema does not limit the spans, so JSON's marks are reckoned for more of them
MAX_SPANS = 12
KEY_TOKENS = 8  # the marks and the indentation around a JSON value, which err high
PREAMBLE_TOKENS = 32  # a model that writes freely may say something before a bare label or number


@dataclass(frozen=True)
class Room:
    """How a call's tokens are shared out, so that no field can use up those of the next."""

    tokens: int
    """The call's limit."""
    words: int
    """The most words in a line of `Text`."""
    speech: int
    """The tokens that are kept for speech."""

    def words_in(self, line: Text) -> int:
        return min(line.words or self.words, self.words)

    @property
    def most_spans(self) -> int:
        """As many as the token limit has room for, since a small model may go on with a list for ever."""
        return min(MAX_SPANS, max(3, self.speech // TOKENS_PER_SPAN))

    @property
    def characters_before_required(self) -> int:
        """The length of a span before the required tag. A bound on words makes a model write without spaces."""
        return CHARACTERS_PER_TOKEN * max(TOKENS_PER_SPAN, self.speech // (self.most_spans // 2))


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


def token_limit(form: Form, room: Room, format: Format | None) -> int:
    """The room's tokens, and what this way of asking takes beyond them."""
    if format == "grammar":
        return max(room.tokens, _longest_choices(form))
    if format == "schema":
        return room.tokens + _json_tokens(form, room)
    return room.tokens if room.speech else room.tokens + PREAMBLE_TOKENS


def _longest_choices(form: Form) -> int:
    """The tokens in which a form of only labels and numbers is sure to close: one for each byte. Otherwise 0."""
    longest: dict[str, Any] = {}
    for name, field in form.fields.items():
        item = field.item if isinstance(field, Repeat) else field
        if not isinstance(item, OneOf | Number):
            return 0
        values = item.labels if isinstance(item, OneOf) else (item.low, item.high)
        value = max(values, key=lambda each: len(str(each).encode()))
        longest[name] = [value] * field.most if isinstance(field, Repeat) else value
    return len(form.write(**longest).encode()) + 1


def _json_tokens(form: Form, room: Room) -> int:
    """What JSON takes beyond the same answer in lines, so that speech has no less room on an API."""
    values = 1  # the braces
    for name, field in form.fields.items():
        values += 1 + len(name.encode()) // 16 + (field.most if isinstance(field, Repeat) else 0)
        if isinstance(field, Spans):  # each span is an object with two keys
            values += 3 + 2 * (room.speech // TOKENS_PER_SHORT_SPAN + 1)
    return KEY_TOKENS * values


def _value_tokens(field: Field) -> int:
    """The most that a field takes beside its words."""
    if isinstance(field, Spans):
        return 3 * max((_tokens(label) for labels in field.tags.values() for label in labels), default=8)
    return max(map(_tokens, field.labels)) if isinstance(field, OneOf) else 4


def _tokens(text: str) -> int:
    """Errs high, and counts the marks around the text."""
    return len(text.encode()) // 4 + 3
