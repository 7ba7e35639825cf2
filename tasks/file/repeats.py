"""Lines that a file repeats, and records that are parts of one conversation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Literal

from harness import DataError, Dialogue, Row, label_key
from harness.tasks.file.conversations import REPEATED_ROWS, Conversation
from harness.tasks.file.fields import Tally
from harness.tasks.file.messages import wording
from harness.tasks.file.utterance_rows import with_agreed_labels

Repeats = Literal["auto", "keep", "drop"]

# People repeat themselves, and two dialogues can be alike. Above this share, it is the layout that repeats.
CHANCE_SHARE = 0.1
COPIED_SHARE = 0.4  # of a dialogue's lines, since annotators may label only one speaker's
# Sizes in UTF-8, which weighs a Chinese character as about three letters. Less than these may be a mere greeting.
TELLING_EXCHANGE_BYTES = 30
TELLING_PROMPT_BYTES = 100
MAX_RECORDS_OF_ONE_OPENING = 50


@dataclass
class Told:
    """A dialogue as one record tells it. `unscored` are the positions that serve only as history."""

    dialogue: Dialogue
    source: Conversation
    unscored: set[int] = field(default_factory=set)

    def replies(self) -> list[int]:
        said = self.dialogue.utterances
        return [at for at, each in enumerate(said) if each.speaker == "agent" and at not in self.unscored]


def settle_repeated_lines(conversations: list[Conversation], repeats: Repeats, tally: Tally) -> list[Conversation]:
    """A line that stands twice in a row was either said twice or copied for a second annotator."""
    settled = []
    for conversation in conversations:
        copies = _copies(conversation.utterances)
        repeated = [each[1] for each in copies if len(each) > 1 and wording(each[0])]
        if repeats == "drop":
            tally.add(REPEATED_ROWS, len(conversation.utterances) - len(copies))
            conversation = replace(conversation, utterances=[with_agreed_labels(each, tally) for each in copies])
        elif repeats == "auto" and len(repeated) > 1 and len(repeated) >= len(copies) * COPIED_SHARE:
            raise DataError(
                f"{repeated[0].place} repeats the line '{wording(repeated[0])[:60]}', and much of its dialogue is so. "
                "If the file has a row per annotator, set task.repeats=drop. If all was really said again, set "
                "task.repeats=keep."
            )
        else:
            tally.add(
                "Lines that stand more than once in a row, and count each time: {}. task.repeats=drop reads them once.",
                len(repeated),
            )
        settled.append(conversation)
    return settled


def _copies(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each line, where copies follow each other or the whole dialogue stands several times over."""
    lines = [(row.text("speaker") or row.cells.get("part"), wording(row)) for row in rows]
    for length in range(2, len(lines) // 2 + 1):
        if len(lines) % length == 0 and len(set(lines[:length])) > 1 and lines[length:] == lines[:-length]:
            return [list(rows[at::length]) for at in range(length)]
    return [[row for _, row in run] for _, run in groupby(zip(lines, rows, strict=True), lambda pair: pair[0])]


def find_families(records: Sequence[Told]) -> dict[str, str]:
    """For each dialogue's id, that of the first record of its conversation.

    Records are kin if the file says so, if one is the start of the other, or if one holds the other's opening.
    """
    from scipy.cluster.hierarchy import DisjointSet

    families = DisjointSet(range(len(records)))
    for one, other in _kin(records):
        families.merge(one, other)
    firsts: dict[int, str] = {}
    return {each.dialogue.id: firsts.setdefault(families[at], each.dialogue.id) for at, each in enumerate(records)}


def _kin(records: Sequence[Told]) -> Iterator[tuple[int, int]]:
    texts = [tuple(label_key(said.text) or said.text for said in each.dialogue.utterances) for each in records]
    starts = _number_starts(texts)
    sharing = Counter(start for each in starts for start in each)
    longest = {start: at for at in sorted(range(len(records)), key=lambda at: len(texts[at])) for start in starts[at]}
    stock = max(2, min(len(records) // 2, MAX_RECORDS_OF_ONE_OPENING))
    named: dict[str, int] = {}
    openings: dict[tuple[str, ...], dict[tuple[str, ...], int]] = {}
    firsts: dict[tuple[str, ...], int] = {}
    for at, each in enumerate(records):
        if (
            len("".join(first := texts[at][:2]).encode()) >= TELLING_EXCHANGE_BYTES
            and sharing[starts[at][:2][-1]] <= stock
        ):
            firsts.setdefault(first, at)
        yield at, longest[starts[at][-1]]
        if each.source.family:
            yield at, named.setdefault(each.source.family, at)
        size = 0
        for end, said in enumerate(each.dialogue.utterances):
            # An opening that very many records share is a template's, and says nothing of their kinship.
            if sharing[starts[at][end]] <= stock and said.speaker == "user":
                size += len(texts[at][end].encode())
            if size >= (TELLING_EXCHANGE_BYTES if said.speaker == "agent" else TELLING_PROMPT_BYTES):
                opening = texts[at][: end + 1]
                openings.setdefault(opening[-2:], {}).setdefault(opening, at)
                break
    for at, said_texts in enumerate(texts):
        # A record that keeps only the last few turns opens with another's end, or in its middle.
        for pair in pairwise(said_texts[1:]):
            if pair in firsts and (
                pair == said_texts[-2:] or len("".join(pair).encode()) >= 2 * TELLING_EXCHANGE_BYTES
            ):
                yield at, firsts[pair]
        for end in range(1, len(said_texts) + 1):
            for last in {said_texts[end - 1 : end], said_texts[max(end - 2, 0) : end]}:
                for opening, owner in openings.get(last, {}).items():
                    if said_texts[max(end - len(opening), 0) : end] == opening:
                        yield at, owner


def _number_starts(texts: Sequence[Sequence[object]]) -> list[list[int]]:
    """A number for each dialogue's first utterance, its first two and so on. Equal starts get equal numbers."""
    numbers: dict[tuple[int, object], int] = {}
    starts = []
    for dialogue in texts:
        start = -1
        starts.append([start := numbers.setdefault((start, text), len(numbers)) for text in dialogue])
    return starts


def score_each_turn_once(records: list[Told], families: dict[str, str], repeats: Repeats, tally: Tally) -> list[Told]:
    """A file with a record per reply holds a conversation's first turn again in every later record."""
    places: dict[object, list[tuple[Told, int]]] = {}
    texts = [[(said.speaker, said.text) for said in each.dialogue.utterances] for each in records]
    for each, said, starts in zip(records, texts, _number_starts(texts), strict=True):
        dialogue = each.dialogue
        scope = (families[dialogue.id], label_key(each.source.head.text("split")), dialogue.goal, dialogue.description)
        times: Counter[object] = Counter()
        for at in (at for at in range(len(said)) if at not in each.unscored):
            exchange = tuple(said[max(at - 1, 0) : at + 1])
            times[exchange] += 1
            is_telling = at and sum(len(text.encode()) for _, text in exchange) >= 2 * TELLING_EXCHANGE_BYTES
            places.setdefault((scope, (exchange, times[exchange]) if is_telling else starts[at]), []).append((each, at))
    repeated = [each for each in places.values() if len(each) > 1]
    count = sum(len(each) - 1 for each in repeated if each[0][0].dialogue.utterances[each[0][1]].speaker == "agent")
    is_layout = count >= CHANCE_SHARE * sum(len(each.replies()) for each in records)
    # Each preference pair is an item that was judged on its own.
    if repeats == "keep" or (
        repeats == "auto" and (not is_layout or any(each.source.is_preference for each in records))
    ):
        tally.add(
            "Turns that another record holds too, and that count each time: {}. task.repeats=drop counts them once.",
            count,
        )
        return records
    tally.add("Turns that another record holds too, and that were counted once: {}.", count)
    had_replies = [bool(each.replies()) for each in records]
    for copies in repeated:
        _keep_one(copies, tally)
    return [each for each, had in zip(records, had_replies, strict=True) if each.replies() or not had]


def _keep_one(copies: list[tuple[Told, int]], tally: Tally) -> None:
    """The copy with most history stays, and gets the label that the copies agree on."""
    kept, position = max(copies, key=lambda copy: (copy[1], len(copy[0].dialogue.utterances)))
    for each, at in copies:
        if each is not kept:
            each.unscored.add(at)
    labels = [Row("", {"strategy": each.dialogue.utterances[at].strategy}) for each, at in copies]
    strategy, said = with_agreed_labels(labels, tally).cells["strategy"], list(kept.dialogue.utterances)
    said[position] = replace(said[position], strategy=strategy)
    kept.dialogue = replace(kept.dialogue, utterances=tuple(said))
