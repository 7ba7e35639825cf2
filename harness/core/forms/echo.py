"""Tell speech that repeats or discusses the instructions from speech that answers them."""

import re
from collections.abc import Iterable

from harness.core.parsing import label_key
from harness.core.records import Turn

RUN = 5
"""So many words in a row rarely recur by chance."""
SHORTEST = 3
MANY = 10
_ABOUT_THE_TASK = [
    ("user", {"user"}, "the user(?! (?:experience|interface|manual|guide|name|agreement|account|base))"),
    ("draft", {"draft", "feedback"}, "drafts?|(?:revised|rewritten) version"),
    ("feedback", {"feedback"}, "(?:the|this) feedback"),
]
"""A subject, the words with which a prompt raises it, and the phrases in which a model takes it up."""


def is_echo(speech: str, prompt: Iterable[str], material: Iterable[str]) -> bool:
    """Whether much of the speech is copied from the prompt. `material`, such as the dialogue, is not instructions."""
    words = label_key(speech).split()
    size = min(RUN, len(words))
    if size < SHORTEST:
        return False
    asked, allowed = (" \n ".join(["", *map(label_key, texts), ""]) for texts in (prompt, material))
    copied: set[int] = set()
    for start in range(len(words) - size + 1):
        run = f" {' '.join(words[start : start + size])} "
        if run in asked and run not in allowed:
            copied.update(range(start, start + size))
    return 2 * len(copied) > len(words) or len(copied) >= MANY


def is_about_the_task(speech: str, prompt: Iterable[str], turn: Turn) -> bool:
    """Whether the speech talks of "the user" or a draft, which only the prompt's instructions have raised."""
    dialogue = _nouns([turn.description or "", *(said.text for said in turn.history)])
    known = dialogue | _nouns([turn.persona, turn.goal or ""]) - {"user"}  # the agent's work may well be drafting
    raised = _nouns(prompt) - known
    phrases = [phrase for subject, cues, phrase in _ABOUT_THE_TASK if cues & raised and subject not in known]
    return any(re.search(rf"\b(?:{phrase})\b", speech, re.IGNORECASE) for phrase in phrases)


def _nouns(texts: Iterable[str]) -> set[str]:
    """Every word, in lower case and without the s of a plural."""
    return set(re.findall(r"(\w+?)s?\b", " ".join(texts).lower()))
