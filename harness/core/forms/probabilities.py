"""How likely each label or number of a form was, from the tokens that a model wrote and those that it passed over."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from harness.core.forms.fields import Field, Number, OneOf
from harness.core.records import INVALID, Step

GAP = b' \t"*'
"""What may stand between a heading's colon and its value."""


def read_probabilities(
    fields: Mapping[str, Field], values: Mapping[str, Any], prefill: str, steps: Sequence[Step]
) -> dict[str, dict[Any, float]]:
    """By field, each value's probability, given the answer before it. A field that cannot be found is left out."""
    steps = [Step.of(prefill.encode(), []), *steps]
    text = b"".join(step.written for step in steps)
    found = {}
    for name, field in fields.items():
        if isinstance(field, OneOf | Number) and values[name] not in (None, INVALID):
            start = _start(text, (name, field.heading), values[name], is_alone=len(fields) == 1)
            if start is not None and (shares := _follow(field, values[name], steps, start)):
                found[name] = shares
    return found


def _start(text: bytes, names: Sequence[str], value: Any, is_alone: bool) -> int | None:
    """Where the gap before a value begins. Thoughts may name the field too, so its last heading or key counts."""
    name = b"|".join(re.escape(each.encode()) for each in names)
    before = rb'(?i:^[ \t*#-]*(?:%b)\**:|[{,]\s*"(?:%b)"\s*:)' % (name, name) + (rb"|\A" if is_alone else b"")
    followed = rb"(?:%b)(?=[%b]*%b(?!\w))" % (before, GAP, re.escape(_spelling(value)))
    return max((each.end() for each in re.finditer(followed, text, re.MULTILINE)), default=None)


def _follow(field: OneOf | Number, value: Any, steps: Sequence[Step], start: int) -> dict[Any, float] | None:
    """Walk along the tokens of the written value. At each, the tokens that lead to other values take their share."""
    options = field.labels if isinstance(field, OneOf) else range(field.low, field.high + 1)
    spellings = {each: _spelling(each) for each in options}
    text = b"".join(step.written for step in steps)
    shares, left = dict.fromkeys(options, 0.0), 1.0
    for step, end in zip(steps, accumulate(len(step.written) for step in steps), strict=True):
        if end <= start:
            continue
        begin = end - len(step.written)
        if not (own := sum(chance for token, chance in step.chances if token == step.written)):
            return None
        # A token may begin before the colon, as JSON's '":"' does.
        others = [
            (said, chance)
            for token, chance in step.chances
            if token != step.written and (whole := text[:begin] + token).startswith(text[:start])
            if (said := whole[start:].lstrip(GAP))
        ]
        has_long_numbers = any(re.search(rb"\d\d", token) for token, _ in step.chances)
        turns = [(_meant(said, spellings, value, has_long_numbers), chance) for said, chance in others]
        total = own + sum(chance for meant, chance in turns if meant)
        for meant, chance in turns:
            for each in meant:
                shares[each] += left * chance / total / len(meant)
        left *= own / total
        if (said := text[start:end].lstrip(GAP)) and len(_possible(said, spellings)) <= 1:
            break
    shares[value] += left
    return shares if math.isclose(sum(shares.values()), 1) else None


def _possible(said: bytes, spellings: Mapping[Any, bytes]) -> list[Any]:
    """The values that begin so, or else the longest one that has been written out and has ended."""
    begun = [each for each, spelling in spellings.items() if spelling.startswith(said)]
    ended = [each for each, spelling in spellings.items() if said.startswith(spelling)]
    ended = [each for each in ended if not said[len(spellings[each]) :][:1].isalnum()]
    return begun or sorted(ended, key=lambda each: len(spellings[each]))[-1:]


def _meant(said: bytes, spellings: Mapping[Any, bytes], written: Any, has_long_numbers: bool) -> list[Any]:
    """The values that share the probability of a token that was passed over, whose sequel is never seen.

    Where each digit is a token, a 1 beside a written 9 is taken to begin 10, and beside a written 2 to be 1.
    """
    possible = _possible(said, spellings)
    if not (possible and isinstance(written, int)):
        return possible
    lengths = sorted({len(spellings[each]) for each in possible})
    groups = [[each for each in possible if len(spellings[each]) == length] for length in lengths]
    return groups[0] if has_long_numbers else min(groups, key=lambda group: abs(fmean(group) - written))


def _spelling(value: Any) -> bytes:
    return str(value).encode().lstrip(GAP)
