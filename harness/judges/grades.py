"""Read a judge's grades, written as `Name: number`."""

import re
from collections.abc import Collection

from harness.core.parsing import INVISIBLE

_IS = r"[:=\uff1a]"
_DECORATION = re.compile(r"""[*_`#"'{}\[\]]|<(?=\d>)|(?<=\d)>""")
_BETWEEN = re.compile(rf"[\n;]|,(?=[^,\n;]*{_IS})")
# Words may follow a grade, but not another grade or scale, as in "3 - 4" or "4 (out of 10)".
_REMARK = r"(?:(?:\s+[-–—(=]|,|\.\s)(?!\W*+(?:or|to|maybe|out of)?\s*\d).*)?"


def read_grades(text: str, response: str, names: Collection[str], scale: range) -> dict[str, float] | None:
    """Every grade, or None if one is missing, off the scale or given two ways. Totals are ignored."""
    if _grades(response, names, scale):
        text = text.replace(response, "")  # a reply cannot grade itself by being quoted
    grades = _grades(text, names, scale)
    if any(len(grades.get(name, ())) != 1 or not grades[name].issubset(scale) for name in names):
        return None
    return {name: grades[name].pop() for name in names}


def without_grades(response: str, names: Collection[str], scale: range) -> str:
    """The reply as a judge sees it: any grades of its own are respelled, so that quoting them gives none."""
    return re.sub(_IS, " -", response) if _grades(response, names, scale) else response


def _grades(text: str, names: Collection[str], scale: range) -> dict[str, set[float]]:
    number = rf"(-?\d+(?:\.\d+)?)(?:\s*\(?(?:/|out of)\s*{scale[-1]}\)?)?\.?"
    line = re.compile(rf"(?:[-•]|\d[.)])?\s*({'|'.join(names)})\s*{_IS}\s*{number}{_REMARK}", re.IGNORECASE)
    grades: dict[str, set[float]] = {}
    for item in _BETWEEN.split(_DECORATION.sub("", INVISIBLE.sub("", text))):
        if grade := line.fullmatch(item.strip()):
            grades.setdefault(grade[1].lower(), set()).add(float(grade[2]))
    return grades
