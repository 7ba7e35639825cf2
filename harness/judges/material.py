"""Keep the text that a judge reads from passing for the judge's own answer."""

import re
from dataclasses import replace
from functools import partial

from harness.core.forms.fields import Number, OneOf
from harness.core.forms.form import Form
from harness.core.parsing import INVISIBLE
from harness.core.records import Turn

VALUE_CHARACTERS = 80
_MARKDOWN = r"[*_`#\\]*+"
_SEPARATOR = re.compile(r"[:=>\uff1a]")
_REPLY_TAG = re.compile(r"<(/?reply)", re.IGNORECASE)


def defused(text: str, form: Form) -> str:
    """The text with a comma after each heading that would open a verdict, so that quoting it gives none."""
    text = _REPLY_TAG.sub(r"(\1", INVISIBLE.sub("", text))
    verdicts = {name: field for name, field in form.fields.items() if isinstance(field, Number | OneOf)}
    for name, field in verdicts.items():
        heading = _MARKDOWN.join(map(re.escape, field.heading))
        text = re.sub(rf"({heading})([\W_]++)", partial(_respelled, form, name), text, flags=re.IGNORECASE)
    # JSON can spell a key in escapes.
    return text.replace("{", "(") if "{" in text and verdicts.keys() - form.read(text).missing else text


def defused_turn(turn: Turn, form: Form) -> Turn:
    """The agent wrote part of a simulated history, so that is material too."""
    history = tuple(replace(said, text=defused(said.text, form)) for said in turn.history)
    return replace(turn, history=history, description=turn.description and defused(turn.description, form))


def _respelled(form: Form, name: str, found: re.Match[str]) -> str:
    following = found.string[found.end() : found.end() + VALUE_CHARACTERS].partition("\n")[0]
    is_verdict = _SEPARATOR.search(found[2]) or name not in form.read(found[0] + following).missing
    return f"{found[1]}, " if is_verdict else found[0]
