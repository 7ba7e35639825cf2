"""Names for the columns and rows of a board, where several would have the same one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from harness.core.options import flatten
from harness.core.typography import PLAIN
from harness.leaderboard.cells import OF_EARLIER, short_name
from harness.leaderboard.entry import Entry
from harness.leaderboard.privacy import public_text
from harness.leaderboard.recomputing import EARLIER
from harness.metrics.statistic import OWN_SCALE
from harness.runs.results.copies import Identity
from harness.runs.results.fingerprint import configuration
from harness.runs.results.schema import Metric, family
from harness.runs.scoring import PLAIN_SUFFIX

MOST_SETTINGS = 2
MOST_PARTS = 4
LONGEST_VALUE = 30
EARLIER_NOTE = (
    "{columns}: stored under an earlier definition, without the samples to recompute from. "
    "These scores are ranked only among themselves."
)
JUDGE_NOTE = (
    "{column} is by another judge than {plain}, or another version of it, so each is ranked apart. "
    "`harness score` with one --judge gives runs a column in common."
)
OTHER_NOTE = "{column} has another definition than {plain}, so each is ranked apart."
VERSIONS_NOTE = "The versions of {name} are numbered from the oldest, and are not averaged. They differ in {what}."
PARTS = {
    "code": "the method's code",
    "code.harness": "the harness's code",
    "code.version": "the method's code",
    "code.corpus": "the corpus",
}


class Columns:
    """One for each definition of a metric. The present definition, or else the first, has the plain name."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._examples: dict[str, Metric] = {}
        self.namesakes: dict[str, str] = {}
        systems = [scores for entry in entries for scores in (entry.result.metrics, *entry.result.floors.values())]
        scores = [(name.replace(PLAIN_SUFFIX, ""), each) for system in systems for name, each in system.items()]
        renewed = {family(name) for name, metric in scores if metric.judge and PLAIN in metric.signature}
        earlier = {
            _key(name, metric)
            for name, metric in scores
            if EARLIER in metric.flags
            or (family(name) in renewed and PLAIN not in metric.signature and OWN_SCALE not in metric.signature)
        }
        for name, metric in sorted(scores, key=lambda pair: _key(*pair) in earlier):
            if _key(name, metric) not in self._names:
                self._add(name, metric, _key(name, metric) in earlier)

    def __iter__(self) -> Iterator[str]:
        return iter(self._examples)

    def of(self, name: str, metric: Metric) -> str:
        return self._names[_key(name, metric)]

    def notes(self) -> list[str]:
        earlier = [
            column for column in self.namesakes if column.endswith(OF_EARLIER) and not self._examples[column].judge
        ]
        notes = [EARLIER_NOTE.format(columns=", ".join(map(short_name, earlier)))] if earlier else []
        for column, plain in self.namesakes.items():
            if column not in earlier:
                note = JUDGE_NOTE if self._examples[column].judge else OTHER_NOTE
                notes.append(note.format(column=short_name(column), plain=short_name(plain)))
        return notes

    def _add(self, name: str, metric: Metric, is_earlier: bool) -> None:
        column = name
        if name in self._examples:
            usual = self._examples[name].signature.split("|")
            own = [part.partition(":")[2] or part for part in metric.signature.split("|") if part not in usual]
            # A judge's fingerprint is spelt out only where its name does not tell it apart.
            is_namesake = str(metric.judge).partition("#")[0] == str(self._examples[name].judge).partition("#")[0]
            brief = ",".join(own if is_namesake else (part.partition("#")[0] for part in own))
            variants = (OF_EARLIER[1:] if is_earlier else "", brief, ",".join(own), str(len(self._examples) + 1))
            column = next(f"{name}/{each}" for each in variants if each and f"{name}/{each}" not in self._examples)
            self.namesakes[column] = name
        self._names[_key(name, metric)], self._examples[column] = column, metric


def _key(name: str, metric: Metric) -> tuple[str, str]:
    """The same for a run and its export."""
    return family(name), public_text(metric.signature)


def variants(entries: Sequence[Entry], versions: Mapping[Identity, str]) -> tuple[dict[str, str], list[str]]:
    """What tells apart the systems that share a name and a model, by their version, and notes on that."""
    namesakes: defaultdict[tuple[str, str | None], dict[str, Entry]] = defaultdict(dict)
    for entry in sorted(entries, key=lambda entry: entry.identity.made):
        namesakes[entry.config.name, entry.config.settings.responder].setdefault(versions[entry.identity], entry)
    found: dict[str, str] = {}
    notes = []
    for (name, _), systems in namesakes.items():
        if len(systems) > 1:
            labels = _differing_settings(list(systems.values()))
            if len(set(labels)) < len(systems):
                paths = [entry.folder.path.resolve() for entry in systems.values()]
                labels = [f"version {number}, {path.name}" for number, path in enumerate(paths, 1)]
                notes.append(VERSIONS_NOTE.format(name=name, what=_what_differs(list(systems.values()))))
            found |= zip(systems, labels, strict=True)
    return found, list(dict.fromkeys(notes))


def _differing(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Each system's value of the settings that are not the same for all."""
    settings = [flatten(configuration(entry.config)) for entry in entries]
    values = {key: [str(own.get(key)) for own in settings] for each in settings for key in each}
    return {key: own for key, own in values.items() if len(set(own)) > 1}


def _differing_settings(entries: Sequence[Entry]) -> list[str]:
    """Empty where they are too many to read. A hash tells a reader nothing, so it is left out."""
    readable = [
        [f"{key}={value}" for value in values]
        for key, values in _differing(entries).items()
        if key.startswith(("method.", "train.", "task.", "models.", "profile"))
        and max(map(len, values)) <= LONGEST_VALUE
    ]
    return [", ".join(own) for own in zip(*readable, strict=True)] if len(readable) <= MOST_SETTINGS else []


def _what_differs(entries: Sequence[Entry]) -> str:
    parts = [PARTS.get(key) or key.removeprefix("code.files.") for key in _differing(entries)]
    hashes = {(name, sha256) for entry in entries for name, sha256 in entry.identity.files.items()}
    parts += [name for name, versions in Counter(name for name, _ in hashes).items() if versions > 1]
    pairs = list(combinations((entry.identity for entry in entries), 2))
    parts += [name for one, other in pairs for name in one.files_read_otherwise(other)]
    if any(one.met_other_weights(other) for one, other in pairs):
        parts.append("the weights that a server ran")
    parts = list(dict.fromkeys(parts))
    return ", ".join(parts[:MOST_PARTS] + ["more"] * (len(parts) > MOST_PARTS)) or "the replies that one seed gave"
