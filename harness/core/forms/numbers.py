"""Read a number as judges and voters write it."""

import re

from harness.core.forms.fields import Number
from harness.core.parsing import INVISIBLE

_DECORATION = re.compile(r"""[*_`#"'{}\[\]\\]|<(?=-?\d{1,4}>)|(?<=\d)>""")
_FILLER = r"(?:(?:candidate|choice|option|plan|reply|response|one|number|no\.?|is|would be|of|it|this|an?|for)[ :]++)*+"
_CUE = r"\b(?:best|score|rating|grade|answer|rate|give|choose|pick|vote)[ :]++"
# Words may follow a number, but not another number or scale, as in "3 - 4", "4 (out of 10)" or "5 is too high, 3".
_REMARK = (
    r"(?: points?| stars?)?(?:[.!]?\s*+$|(?:\s+[-–—(=|]|\.?[,;:]|\.\s| (?:because|since|as|is(?!.*\d))\b)"
    r"(?!\W*+(?:or|to|and|maybe|out of|on a scale of)?\s*+\d))"
)


def stated_numbers(field: Number, text: str) -> set[float]:
    """The number that opens a field's text, on the scale or off it."""
    line = _plain(text).strip().partition("\n")[0]
    if text.lstrip(" *_").startswith("\n") and re.match(r"\d+[.)] \w", line):
        return set()  # a list of reasons under the heading
    number = re.match(rf"{_FILLER}\(?{_number(field)}\)?{_REMARK}", line, re.IGNORECASE)
    return {float(number[1])} if number else set()


def implied_numbers(field: Number, text: str) -> set[float]:
    """The numbers that prose gives as its answer: alone on its first or last line, or else in a sentence."""
    lines, number = _plain(text).strip().split("\n"), _number(field)
    alone = (re.fullmatch(rf"{_FILLER}{number}\.?", line.strip(), re.IGNORECASE) for line in lines)
    if numbers := {float(each[1]) for each in alone if each}:
        return numbers
    sentence = re.compile(rf"{_CUE}{_FILLER}{number}{_REMARK}|(?<![\d.])(\d{{1,4}}) is (?:the )?best\b", re.IGNORECASE)
    said = (each for line in lines for each in sentence.finditer(line))
    return {float(each[1] or each[2]) for each in said if not _is_denied(each)}


def _is_denied(number: re.Match[str]) -> bool:
    before = number.string[max(0, number.start() - 20) : number.start()]
    return bool(re.search(r"(?:\b(?:not|never|cannot|if|or|and|second)|n['\u2019]t)\b[\w -]*$", before, re.IGNORECASE))


def _number(field: Number) -> str:
    return rf"([-+]?\d{{1,9}}(?:\.\d{{1,9}})?)(?:\s*+\(?(?:/|out of)\s*+{field.high}(?!\d)\)?)?"


def _plain(text: str) -> str:
    return _DECORATION.sub("", INVISIBLE.sub("", text)).replace("\N{MINUS SIGN}", "-")
