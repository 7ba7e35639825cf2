"""Names and notes as text that Markdown, LaTeX or a spreadsheet will not act on."""

import re

from harness.core.console import plain
from harness.leaderboard.cells import FAILED, FAVOURED
from harness.leaderboard.paper import BEHIND, DAGGER
from harness.studies.rating.writing import as_text

LATEX_MARKS = {DAGGER: r"\dagger", FAVOURED: r"\ddagger", FAILED: r"\S", BEHIND: r"\bigtriangledown"}


def in_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", _one_line(text))


def in_a_spreadsheet(text: str) -> str:
    return as_text(_one_line(text))


def in_latex(text: str) -> str:
    marked = re.split(f"([{''.join(LATEX_MARKS)}])", _one_line(text))
    return "".join(f"${LATEX_MARKS[part]}$" if part in LATEX_MARKS else "".join(map(_letter, part)) for part in marked)


def _letter(character: str) -> str:
    """Beyond Latin letters, pdfLaTeX would need fonts that a paper may lack, so a code point stands in."""
    from pylatexenc.latexencode import unicode_to_latex

    written = {"|": r"\textbar{}", '"': "''"}.get(character) or unicode_to_latex(character, unknown_char_warning=False)
    is_safe = (
        character.isascii() or character in "±×–—‘’“”…" or re.fullmatch(r"\\[`'^\"~=.cuvHr]\{?\\?[A-Za-z]\}?", written)
    )
    return str(written) if is_safe else f"U+{ord(character):04X}"


def _one_line(text: str) -> str:
    return plain(" ".join(text.split())).plain
