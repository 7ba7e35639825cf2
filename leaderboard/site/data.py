"""Data that a page loads on demand.

A page on `file://` may load scripts but not fetch files. So each is a script whose only content is compressed JSON in
base 64, from which no text can break out.
"""

import json
import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from harness.core.errors import DataError
from harness.core.records import Sample, Utterance
from harness.core.storage import read_lines, reason
from harness.leaderboard.entry import Entry
from harness.leaderboard.privacy import public_text
from harness.runs.results.folder import RunFolder
from harness.runs.results.samples import read_outlines, read_scores
from harness.studies.comparing.schema import Comparison, JudgedPair

CHUNK_BYTES = 1_000_000
FASTEST = 1
OPENING_CHARACTERS = 160
BYTES_PER_WORKER = 100_000_000
"""A process takes about as long to start as to write this much of the samples."""
MOST_WORKERS = 4

_HISTORY = TypeAdapter(tuple[Utterance, ...])


class _Rollout(BaseModel):
    iteration: int
    id: str
    history: tuple[Utterance, ...]
    response: str
    strategy: str | None
    reward: FiniteFloat | None
    flags: list[str]
    ending: str | None


def write_data(site: Path, key: str, value: Any) -> None:
    _write(site, key, json.dumps(value, allow_nan=False, separators=(",", ":")).encode())


def _write(site: Path, key: str, text: bytes) -> None:
    path = site / "data" / f"{key}.js"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b'Harness.receive("%b", "%b");\n' % (key.encode(), b64encode(zlib.compress(text, FASTEST))))


def write_all_turns(site: Path, entries: Mapping[str, Entry]) -> dict[str, DataError]:
    """Returns why some runs' turns could not be read. Parsing holds the GIL, so threads would not help."""
    from joblib import Parallel, cpu_count, delayed

    size = sum(entry.folder.samples_file.stat().st_size for entry in entries.values())
    workers = min(1 + size // BYTES_PER_WORKER, cpu_count(), MOST_WORKERS)
    faults = Parallel(workers)(delayed(_try_turns)(site, name, entry) for name, entry in entries.items())
    return {name: fault for name, fault in zip(entries, faults, strict=True) if fault}


def _try_turns(site: Path, name: str, entry: Entry) -> DataError | None:
    try:
        _write_turns(site, name, entry)
    except DataError as error:
        return error
    return None


def _write_turns(site: Path, name: str, entry: Entry) -> None:
    """An index to search, and the samples as they are, in chunks of whole dialogues."""
    folder = entry.folder
    by_dialogue: defaultdict[str, list[tuple[Sample, bytes]]] = defaultdict(list)
    for outline, line in read_outlines(folder.samples_file, entry.result.examples):
        by_dialogue[outline.dialogue].append((outline, line))
    chunks: list[list[bytes]] = [[]]
    dialogues, size = [], 0
    for dialogue, turns in by_dialogue.items():
        if size > CHUNK_BYTES:
            chunks.append([])
            size = 0
        chunks[-1] += (line for _, line in turns)
        size += sum(len(line) for _, line in turns)
        dialogues.append({"id": dialogue, "chunk": len(chunks) - 1, **_summary(turns, folder.samples_file)})
    scores = {public_text(metric): read_scores(folder.scores_file(metric)) for metric in folder.finished().metrics}
    leave_one_out = entry.leave_one_out
    place_of = {cluster: place for place, cluster in enumerate(leave_one_out.dialogues)}
    places = {id: place_of.get(turns[0][0].cluster or id) for id, turns in by_dialogue.items()}
    index = {
        "dialogues": dialogues,
        "scores": {metric: each for metric, each in scores.items() if each},
        "influence": {
            metric: {id: each[place] for id, place in places.items() if place is not None and place < len(each)}
            for metric, each in leave_one_out.metrics.items()
            if each
        },
    }
    floors = folder.floors()
    for number, lines in enumerate(chunks):
        _write(site, f"{name}/{number}", b"[%b]" % b",".join(lines))
    write_data(site, f"{name}/index", index)
    write_data(site, f"{name}/floors", floors.model_dump())


def _summary(turns: Sequence[tuple[Sample, bytes]], path: Path) -> dict[str, Any]:
    last, line = turns[-1]
    try:
        said = [each.text for each in _HISTORY.validate_python(json.loads(line).get("history", ()))]
    except ValidationError as error:
        raise DataError(f"{path} is damaged at turn {last.id}: {reason(error)}.") from error
    replies = (text for outline, _ in turns for text in (outline.response, outline.reference))
    texts = list(filter(None, dict.fromkeys([last.description, *said, *replies])))
    return {
        "opening": texts[0][:OPENING_CHARACTERS] if texts else "",
        "text": "\n".join(texts),
        "ending": last.ending,
        "turns": [
            {"id": each.id, "strategy": each.strategy, "gold_strategy": each.gold_strategy, "flags": each.flags}
            for each, _ in turns
        ],
    }


def write_verdicts(site: Path, key: str, comparison: Comparison) -> bool:
    """Whether the judge's reasons were there. Those of a limited comparison are in the whole one's file."""
    assert comparison.file is not None
    whole = comparison.file.with_stem(comparison.file.stem.removesuffix(f"-{comparison.examples}"))
    verdicts = read_lines(whole.with_suffix(".jsonl"), TypeAdapter(JudgedPair))
    if verdicts:
        write_data(site, key, [each.model_dump(exclude={"sha256"}) for each in verdicts])
    return bool(verdicts)


def write_rollouts(site: Path, name: str, folder: RunFolder) -> bool:
    """Whether training wrote any down. Each keeps only the message that it answered, since histories are bulky."""
    by_iteration: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for each in read_lines(folder.rollouts_file, TypeAdapter(_Rollout)):
        prompt = each.history[-1].text if each.history else ""
        by_iteration[each.iteration].append(each.model_dump(exclude={"iteration", "history"}) | {"prompt": prompt})
    if by_iteration:
        write_data(site, f"{name}/rollouts", by_iteration)
    return bool(by_iteration)
