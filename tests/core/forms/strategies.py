"""Hypothesis strategies for ordinary speech and for the ways in which a label is spelled."""

from hypothesis import strategies as st

from harness import Label, label_key


def one_of(*choices):
    return st.sampled_from(choices)


def spelled(labels):
    """A label, and its name or an alias in some case."""
    names = st.sampled_from([(label, name) for label in labels for name in (label, *label.aliases)])
    return st.tuples(names, CASES).map(lambda drawn: (drawn[0][0], drawn[1](drawn[0][1])))


CASES = one_of(str, str.lower, str.upper, str.title)
EMPHASIS = one_of("", "*", "**", "_", "__")
DELIMITERS = one_of("<>", "[]", "^", "#", "@", "&")
_WORDS = (
    "you",
    "can't",
    "sleep",
    "café",
    "well,",
    "10:30",
    "(maybe)",
    "so - so",
    "2",
    "<3",
    "R&D",
    "C#",
    "好",
    "plan:",
)


def _sentences(*words):
    middle = st.lists(one_of(*words), min_size=1, max_size=6).map(" ".join)
    return st.builds("{} {}{}".format, one_of("I", "So", "Do"), middle, one_of(*".?!"))


SENTENCES = _sentences(*_WORDS)
PROSE = st.lists(_sentences(*_WORDS, '"no"', "“yes”", "reply:", "*really*"), min_size=1, max_size=3).map(" ".join)
OWN_LABELS = st.lists(
    st.from_regex(r"[a-zé]{1,6}(?:(?:[ _/.-]|, | & )[a-z0-9]{1,4})?(?: \([a-z]{1,4}\))?", fullmatch=True).map(Label),
    min_size=1,
    max_size=5,
    unique_by=label_key,
)
