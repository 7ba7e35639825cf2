"""A corpus's language: naming it, and refusing to treat another as English."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import islice
from typing import Any

from harness.core.errors import DataError

ENGLISH = "en"
LAST_LATIN_LETTER = "\u024f"
TEXTS_CHECKED = 2000
CHARACTERS_IDENTIFIED = 20_000
MIN_WORDS = 12
# These make up a fifth or more of English conversation, and are rare in other Latin-script languages.
_ENGLISH_WORDS = frozenset(
    "the you your and that this it with have what how are for be can not but about they there would could "  # noqa: SIM905
    "at from if or when my thanks thank hello please good yes".split()
)
PLAINLY_ENGLISH_SHARE = 0.15
MIN_ENGLISH_SHARE = 0.04


def language_code(given: str) -> str:
    """The code for a language's English name, or for a tag such as `zh-CN`."""
    wanted = given.strip().lower()
    by_name = {name.lower(): code for code, name in _names().items()}
    code = re.split("[-_]", wanted if wanted in _names() else by_name.get(wanted, wanted))[0]
    if code not in _names():
        raise ValueError("give a language's English name or its code, such as German or zh")
    return code


def language_name(code: str | None) -> str:
    return "English" if is_english(code) else _names()[str(code)]


def is_english(code: str | None) -> bool:
    return code in (None, ENGLISH)


def require_english(texts: Iterable[str], origin: str) -> None:
    """English tokenisers and judges would give other text plausible but wrong scores."""
    if is_foreign(texts):
        raise DataError(
            f"{origin} does not look like English, and the metrics depend on the language. "
            "Name it, as in --set task.language=German or task.language=zh. If it is English, set task.language=en."
        )


def is_foreign(texts: Iterable[str]) -> bool:
    text = " ".join(islice(texts, TEXTS_CHECKED))
    letters = [letter for letter in text if letter.isalpha()]
    if sum(letter > LAST_LATIN_LETTER for letter in letters) > len(letters) / 5:
        return True
    words = re.findall(r"[^\W\d_]+", text.lower())
    english = sum(map(_ENGLISH_WORDS.__contains__, words))
    if english >= PLAINLY_ENGLISH_SHARE * len(words):  # which spares most runs the second that a model takes to load
        return False
    # Terse English has none of those words either, so their absence only lowers the certainty that is asked for.
    chances = dict(_identifier().rank(text[:CHARACTERS_IDENTIFIED]))
    lacks_english = len(words) >= MIN_WORDS and english < MIN_ENGLISH_SHARE * len(words)
    return bool(chances[ENGLISH] < 0.01 and (lacks_english or max(chances.values()) > 0.85))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _names() -> Mapping[str, str]:
    from babel import Locale

    return dict(Locale(ENGLISH).languages)
