"""Read a judge's grades, written as `Name: number`."""

import re
from collections.abc import Collection

from harness.parsing import INVISIBLE

_DECORATION = re.compile(r"""[*_`#"'{}\[\]]""")
_BETWEEN = re.compile(r"[\n;]|,(?!\d(?![.)]))")  # a comma before a digit is a decimal one
_REMARK = r"(?:\s+(?:[-–—](?!\s*\d)|\().*)?"  # but not a range, such as 3 - 4


def read_grades(text: str, response: str, names: Collection[str], scale: range) -> dict[str, float] | None:
    """Every grade, or None if one is missing, off the scale or given two ways. Totals are ignored."""
    if _grades(response, names, scale):
        text = text.replace(response, "")  # a reply cannot grade itself by being quoted
    grades = _grades(text, names, scale)
    if any(len(grades.get(name, ())) != 1 or not grades[name].issubset(scale) for name in names):
        return None
    return {name: grades[name].pop() for name in names}


def _grades(text: str, names: Collection[str], scale: range) -> dict[str, set[float]]:
    number = rf"(-?\d+(?:\.\d+)?)(?:\s*(?:/|out of)\s*{scale[-1]})?\.?"
    line = re.compile(rf"(?:[-•]|\d[.)])?\s*({'|'.join(names)})\s*[:=\uff1a]\s*{number}{_REMARK}", re.IGNORECASE)
    grades: dict[str, set[float]] = {}
    for item in _BETWEEN.split(_DECORATION.sub("", INVISIBLE.sub("", text))):
        if grade := line.fullmatch(item.strip()):
            grades.setdefault(grade[1].lower(), set()).add(float(grade[2]))
    return grades
