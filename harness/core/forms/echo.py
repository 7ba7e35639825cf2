"""Tell speech that only repeats the instructions from speech that answers them."""

from collections.abc import Iterable

from harness.core.parsing import label_key

RUN = 5
"""So many words in a row rarely recur by chance."""
SHORTEST = 3
MANY = 10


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
