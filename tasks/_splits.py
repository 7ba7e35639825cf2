"""Splitting dialogues, and checking a split against its published size."""

from collections import Counter
from collections.abc import Mapping, Sequence

from harness import Dialogue, derive_seed

VALIDATION_SHARE = 0.1
LARGE_FAMILY = 50  # More records than this are seldom one conversation, and more often many that share stock lines.

Splits = dict[str, list[Dialogue]]


def hold_out(
    dialogues: Sequence[Dialogue], share: float, seed: int = 0, families: Mapping[str, str] | None = None
) -> tuple[list[Dialogue], list[Dialogue]]:
    """The kept and the held-out dialogues. Only their ids and `seed` decide, never a run's own seed.

    `families` maps the ids of one conversation's records to a shared name, and they stay on one side.
    """
    family = {each.id: (families or {}).get(each.id, each.id) for each in dialogues}
    sizes, most = Counter(family.values()), max(LARGE_FAMILY, share * len(dialogues))
    # A family that would outweigh the whole share comes last, so that it is kept.
    ranked = sorted(sizes, key=lambda name: (sizes[name] > most, derive_seed("hold out", seed, name)))
    held = set(ranked[: min(max(1, round(share * len(ranked))), len(ranked) - 1)])
    kept = [each for each in dialogues if family[each.id] not in held]
    return kept, [each for each in dialogues if family[each.id] in held]


def three_ways(
    dialogues: Sequence[Dialogue], test_share: float, seed: int = 0, families: Mapping[str, str] | None = None
) -> Splits:
    """Checkpoints are chosen on validation data, so a tenth of what is not tested goes there."""
    rest, test = hold_out(dialogues, test_share, seed, families)
    train, validation = hold_out(rest, VALIDATION_SHARE, seed, families)
    return {"train": train, "validation": validation, "test": test}


def size_caveats(splits: Mapping[str, Sequence[Dialogue]], utterances: Mapping[str, int]) -> list[str]:
    """A local copy has no checksum, and one that was cut short would still give plausible scores."""
    found = {split: sum(len(dialogue.utterances) for dialogue in splits[split]) for split in utterances}
    return [
        f"This copy's {split} split has {found[split]:,} utterances, and the published one has {expected:,}."
        for split, expected in utterances.items()
        if found[split] != expected
    ]
