"""What a task loads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.hashing import digest
from harness.records import Dialogue, Label


@dataclass(frozen=True)
class Corpus:
    """Dialogues under the split names `train`, `validation` and `test`, with their labels and credit."""

    splits: Mapping[str, Sequence[Dialogue]]
    strategies: tuple[Label, ...] = ()
    emotions: tuple[Label, ...] = ()
    topics: tuple[Label, ...] = ()
    release: str = ""
    """Which version of the data this is, and how it was split. Runs record it."""
    licence: str = ""
    citation: str = ""
    caveat: str = ""
    """Shown beside every result on this corpus."""


def dialogue_hash(dialogue: Dialogue) -> str:
    """Identify a dialogue by its words, so that it is recognised in any split, file or merging."""
    return digest(" ".join(said.text for said in dialogue.utterances).split())[:16]
