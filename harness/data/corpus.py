"""What a task loads."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from harness.core.hashing import digest
from harness.core.records import DEFAULT_PERSONA, Dialogue, Label


@dataclass(frozen=True)
class Corpus:
    """Dialogues under the split names `train`, `validation` and `test`, with their labels and credit."""

    splits: Mapping[str, Sequence[Dialogue]]
    strategies: tuple[Label, ...] = ()
    emotions: tuple[Label, ...] = ()
    topics: tuple[Label, ...] = ()
    persona: str = DEFAULT_PERSONA
    """The agent's part, as the first sentence of a prompt."""
    release: str = ""
    """Which version of the data this is, and how it was split. Runs record it."""
    licence: str = ""
    citation: str = ""
    caveat: str = ""
    """Shown beside every result on this corpus."""
    notes: tuple[str, ...] = ()
    """Shown by `harness data show`."""
    has_references: bool = True
    """If not, each dialogue is only an opening, and a simulated conversation goes on from its end."""
    history_only: Collection[str] = frozenset()
    """The ids of turns, as `DIALOGUE:TURN`, that stay in later turns' history but are never predicted or trained on."""


def wording(text: str) -> str:
    """A text without its case, spaces and punctuation, which differ between copies of one dialogue."""
    return re.sub(r"[\W_]+", "", text.casefold())


def dialogue_hash(dialogue: Dialogue) -> str:
    """Identify a dialogue by its wording, so that it is recognised in any split, file or merging."""
    return digest(wording(" ".join(said.text for said in dialogue.utterances)))[:16]
