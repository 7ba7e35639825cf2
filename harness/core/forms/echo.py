"""Tell speech that repeats or discusses the instructions from speech that answers them."""

import re
from collections.abc import Iterable

from harness.core.parsing import label_key

RUN = 5
"""So many words in a row rarely recur by chance."""
SHORTEST = 3
MANY = 10
_ABOUT_THE_TASK = {
    ("user",): "the user(?! (?:experience|interface|manual|guide|name|agreement|account|base))",
    ("draft", "feedback"): "drafts?|(?:the|this) feedback|(?:revised|rewritten) version",
}
"""By the words that prompts use, the phrases in which a model takes them up."""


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


def is_about_the_task(speech: str, prompt: Iterable[str], dialogue: Iterable[str]) -> bool:
    """Whether the speech talks of "the user" or a draft, of which the prompt speaks and the dialogue knows nothing."""
    asked, known = (set(re.findall(r"(\w+?)s?\b", " ".join(texts).lower())) for texts in (prompt, dialogue))
    phrases = [phrase for cues, phrase in _ABOUT_THE_TASK.items() if asked & {*cues} and not known & {*cues}]
    return any(re.search(rf"\b(?:{phrase})\b", speech, re.IGNORECASE) for phrase in phrases)
