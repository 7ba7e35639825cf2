"""Read labels and replies out of what models write."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import islice

from harness.core.records import Label

COLON = r"[*_ ]*+[:\uff1a][*_]*"
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")

_OPTION_NUMBER = re.compile(r"^[\W_]*+(?:option|strategy)?\W*+([0-9]{1,3})_*\b", re.IGNORECASE)
_EXPLANATION = re.compile(r"\s[-–—]\s|[:;.(\n]")
_MARKS_TRIED = 4
_OWN_PREFIX = re.compile(rf"^(?:[\s*_#]*(?:assistant|agent|supporter|response|reply|助手|回复){COLON})+", re.IGNORECASE)
_OTHER_SPEAKER = re.compile(rf"^[*_ ]*(?:user|seeker|用户){COLON}", re.IGNORECASE | re.MULTILINE)
_LABEL_BEFORE = re.compile(rf"^(?:[(\[<]([^)\]>\n]+)[)\]>]:?|\*\*([^*\n]+)\*\*:?|(.{{1,200}}?)(?:{COLON}| [-–—] ))")
_LABEL_AFTER = re.compile(r"[(\[<]([^()\[\]<>\n]+)[)\]>]$")
_STRATEGY_LINE = re.compile(r"^[*_#(\[ ]*strategy[*_ ]*:.*$", re.IGNORECASE | re.MULTILINE)
_QUOTED = re.compile(r'["“„]([^"“”„]*)["”“]')


def label_key(text: str) -> str:
    """What remains of a label when case, punctuation and Markdown are ignored."""
    text = unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).replace("\N{MODIFIER LETTER APOSTROPHE}", "'")
    return " ".join(re.findall(r"[^\W_]+", text.casefold().replace("&", " and ")))


def match_label(text: str, labels: Sequence[Label]) -> Label | None:
    """The label that `text` names by name, alias or option number, or None. It never guesses."""
    spellings = {label_key(name): label for label in labels for name in (*label.aliases, label)}
    number = _OPTION_NUMBER.match(text)
    rest = text[number.end() :].lstrip(" .):-") if number else text.lstrip(" (")
    # The longest first, as a label may hold such marks itself: "Question (open): it fits".
    openings = [rest[: mark.start()] for mark in islice(_EXPLANATION.finditer(rest), _MARKS_TRIED)]
    for candidate in (text, rest, *reversed(openings)):
        if label_key(candidate) in spellings:
            return spellings[label_key(candidate)]
    is_numbered = not any(label_key(label).isdigit() for label in labels)
    if number and is_numbered and not label_key(rest) and 1 <= int(number[1]) <= len(labels):
        return labels[int(number[1]) - 1]
    return None


def clean_reply(text: str, strategies: Sequence[Label] = ()) -> str:
    """Keep only what the user would read: no speaker prefix, strategy label or invented next turn."""
    text = _OWN_PREFIX.sub("", _STRATEGY_LINE.sub("", text)).strip()
    text = _OTHER_SPEAKER.split(text)[0].strip()
    for place in (_LABEL_BEFORE, _LABEL_AFTER):
        found = place.search(text)
        if found and label_key("".join(found.groups(""))) in map(label_key, strategies):
            text = place.sub("", text).strip()
    quoted = _QUOTED.fullmatch(text)
    return quoted[1].strip() if quoted else text
