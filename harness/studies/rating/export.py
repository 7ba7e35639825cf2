"""`harness rate export`: choose the replies, hide whose they are, and shuffle them for each rater."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from statistics import fmean

from harness.core.errors import ConfigError, DataError
from harness.core.hashing import derive_seed, digest
from harness.core.records import Sample
from harness.core.storage import write_file
from harness.judges.criteria import stated_strategy
from harness.runs.results.fingerprint import replicate_id
from harness.runs.results.folder import RunFolder
from harness.runs.results.replies import REFERENCE, Replies, require_same_turns
from harness.studies.rating.schema import KEY, SHEETS, Item, Key, Origin
from harness.studies.rating.writing import Format, write_sheets

CODES = range(16**6)
TELLING_GAP = 0.1
STRATEGY_NOTE = (
    "Some systems state a strategy more often than others, so that column would give them away. It is left empty, "
    "and alignment unrated. `harness rate export --strategies` shows it all the same."
)
SHOWN_NOTE = "Some systems state a strategy more often than others, so that column may give them away."
ORDER_NOTE = (
    "Some dialogues have several turns, and a later history shows an earlier reference. "
    "Those turns stand in their own order, so raters should not go back."
)


def export(
    names: Sequence[str], out: Path, format: Format, limit: int | None, raters: int, seed: int, strategies: bool | None
) -> Key:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} is not an empty folder, and may hold ratings. Choose another --out.")
    systems = _open(names)
    chosen = {name: _spread(system.samples, limit, seed) for name, system in systems.items()}
    stating = [fmean(bool(stated_strategy(sample)) for sample in samples) for samples in chosen.values()]
    is_telling = max(stating) - min(stating) > TELLING_GAP
    notes = [SHOWN_NOTE if strategies else STRATEGY_NOTE] if is_telling and strategies is not False else []
    strategies = not is_telling if strategies is None else strategies
    items = [
        Item(
            system=name,
            sample=replace(
                sample, calls=(), simulator_calls=(), concepts=(), strategy=sample.strategy if strategies else None
            ),
        )
        for name, samples in chosen.items()
        for sample in samples
    ]
    # Codes follow from the replies, so that a sheet fits no other export's key.
    chance = random.Random(digest([seed, [(each.system, each.sample.id, each.sample.response) for each in items]]))
    key = Key(
        systems={name: _origin(system, out) for name, system in systems.items()},
        items={f"R-{code:06X}": item for code, item in zip(chance.sample(CODES, len(items)), items, strict=True)},
        notes=notes + [ORDER_NOTE] * _shows_references(systems, items),
    )
    orders = [_shuffled(key, random.Random(derive_seed(seed, "rater", rater))) for rater in range(raters)]
    try:
        write_file(out / KEY, key)
        write_sheets(out / SHEETS, format, [{code: key.items[code].sample for code in order} for order in orders])
    except OSError as error:
        raise ConfigError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from error
    return key


def _open(names: Sequence[str]) -> dict[str, Replies]:
    folders = [name for name in names if name.lower() != REFERENCE or RunFolder(Path(name)).config_file.exists()]
    if not folders:
        raise DataError(f"Name a run beside {REFERENCE}, to say which turns are rated.")
    runs = [Replies.open(path) for path in {Path(name).resolve(): Path(name) for name in folders}.values()]
    require_same_turns(runs)
    if not all(any(sample.history for sample in run.samples) for run in runs):
        raise DataError(
            "Raters must see each reply's dialogue. Score the file again, with ids, --task and another --out."
        )
    runs += [runs[0].replaced_by(REFERENCE)] if len(folders) < len(names) else []
    uses = Counter(run.name for run in runs)
    return {run.name if uses[run.name] == 1 or run.stand_in else f"{run.name} ({run.folder.path})": run for run in runs}


def _spread(samples: Sequence[Sample], limit: int | None, seed: int) -> list[Sample]:
    """A turn from each dialogue before a second from any: the intervals are then as narrow as they can be."""
    dialogues: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda each: (digest([seed, each.dialogue]), digest([seed, each.id]))):
        dialogues[sample.dialogue].append(sample)
    return list(filter(None, chain.from_iterable(zip_longest(*dialogues.values()))))[:limit]


def _shuffled(key: Key, chance: random.Random) -> list[str]:
    """The replies to a turn stay together, so that its history is read once."""
    codes: defaultdict[str, list[str]] = defaultdict(list)
    turns: defaultdict[str, list[str]] = defaultdict(list)
    for code, item in sorted(key.items.items(), key=lambda pair: len(pair[1].sample.history)):
        if item.sample.id not in codes:
            turns[item.sample.dialogue].append(item.sample.id)
        codes[item.sample.id].append(code)
    places = [dialogue for dialogue, ids in turns.items() for _ in ids]
    groups = [codes[turns[dialogue].pop(0)] for dialogue in chance.sample(places, len(places))]
    return [code for group in groups for code in chance.sample(group, len(group))]


def _origin(system: Replies, out: Path) -> Origin:
    run, config = Path(os.path.relpath(system.folder.path.resolve(), out.resolve())).as_posix(), system.config
    if system.stand_in:
        return Origin(run=run, replicate=None, flags=system.flags())
    return Origin(
        run=run,
        replicate=replicate_id(config),
        model=config.settings.responder,
        reward=config.provenance.reward,
        flags=system.flags(),
    )


def _shows_references(systems: dict[str, Replies], items: Sequence[Item]) -> bool:
    turns, dialogues = ({getattr(item.sample, part) for item in items} for part in ("id", "dialogue"))
    return any(system.stand_in for system in systems.values()) and len(turns) > len(dialogues)
