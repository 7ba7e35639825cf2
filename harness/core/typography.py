"""One spelling for text that differs only in typographic form, so that no score depends on the form."""

import re
import unicodedata

import regex

PLAIN = "text:plain"
"""The part of a signature which says that a metric reads `plain_text`. Change it with the rules below."""

_FORMS = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u2035\u2039\u203a\u02b9\u02bb\u02bc\u00b4",
    '"': "\u201c\u201d\u201e\u201f\u2033\u2036\u00ab\u00bb\u02ba\u300c\u300d\u300e\u300f\u301d\u301e\u301f",
    "-": "\u2010\u2011\u2012\u2013\u2043\u2212",
    "--": "\u2014\u2015\u2e3a\u2e3b",
    ".": "\u3002",
    "/": "\u2044\u2215",
    "\n": "\u0085\u2028\u2029",
}
_MARKS = {ord(form): plain for plain, forms in _FORMS.items() for form in forms}
# Zero-width spaces and joiners, soft hyphens, direction marks and variation selectors.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_INSIDE_GUILLEMETS = re.compile(r"(?<!\S)(«)\s|\s(»)(?!\w)")  # French sets a space there
_BACKTICK_APOSTROPHE = re.compile(r"(?<=\w)`(?=\w)")
_DASH = re.compile(r"-{2,}")
_ELLIPSIS = re.compile(r"(?:\.\.\.)+|\. \. \.")


def plain_characters(text: str) -> str:
    """Each character in its plain form: straight quotes, one hyphen, no ligatures, composed accents."""
    if text.isascii():
        return text
    # Before NFKC, which would take some marks apart, and after it, since it turns others into these.
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", text).translate(_MARKS)).translate(_MARKS)


def plain_text(text: str) -> str:
    """Plain characters, with one way to write a dash, an ellipsis and a space. Lines are kept.

    A long dash parts words, however it is spaced, while a hyphen joins them.
    """
    text = plain_characters(_INSIDE_GUILLEMETS.sub(r"\1\2", text))
    text = _DASH.sub(" - ", _BACKTICK_APOSTROPHE.sub("'", text))
    return _ELLIPSIS.sub("...", "\n".join(" ".join(line.split()) for line in text.splitlines()).strip())
