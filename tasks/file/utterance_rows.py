"""Layouts with a row per utterance, or per utterance and annotator."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from unicodedata import normalize

from harness import DataError, Row, heading_key, label_key
from harness.tasks.file.content import read_message
from harness.tasks.file.conversations import REPEATED_ROWS, Conversation
from harness.tasks.file.fields import Record, Tally
from harness.tasks.file.messages import Messages, wording

COLUMNS = ("dialogue_id", "turn", "description", "split", "annotator", "parent_id", "timestamp")
MAX_BRANCH_GROWTH = 100


def from_rows(records: Sequence[Record], messages: Messages, has_ids: bool, keep_repeats: bool) -> list[Conversation]:
    """Without `has_ids`, the file is one conversation."""
    columns = (*COLUMNS, "message_id") if any(record.all("parent_id") for record in records) else COLUMNS
    groups: dict[str, list[Row]] = {}
    names: dict[str, str] = {}
    apart: dict[str, Row] = {}
    key = None if has_ids else "0"
    for record in records:
        for row in read_message(messages.fields, record, *columns):
            if id := row.text("dialogue_id"):
                if normalize("NFKC", id) != key and normalize("NFKC", id) in groups:
                    apart.setdefault(normalize("NFKC", id), row)
                names.setdefault(key := normalize("NFKC", id), id)
            elif key is None:  # further down, an empty or merged cell goes on with the dialogue above
                raise DataError(f"{row.place} has no dialogue_id.")
            groups.setdefault(key, []).append(row)
    conversations, tally = [], messages.fields.tally
    for key, rows in groups.items():
        id, head = names.get(key, key), _head(names.get(key, key), rows)
        if branches := _branches(rows, tally):
            conversations += [Conversation(f"{id}/{at}", head, said, id) for at, said in enumerate(branches, 1)]
            continue
        said = rows if keep_repeats else _once_each(rows, tally)
        if key in apart and any(row.place == apart[key].place for row in said) and not _has_one_order(said):
            raise DataError(
                f"{apart[key].place} repeats the dialogue id '{id}' of {rows[0].place}. Give each dialogue its own "
                "id, and keep its rows together or number them one by one in a 'turn' column."
            )
        conversations.append(Conversation(id, head, messages.alternate(_in_order(said, tally))))
    return conversations


def _head(id: str, rows: list[Row]) -> Row:
    """A dialogue's description and split may stand on any of its rows, or on all."""
    cells: dict[str, str] = {}
    for row in rows:
        for column in ("description", "split"):
            if (value := row.text(column)) and cells.setdefault(column, value).casefold() != value.casefold():
                raise DataError(f"{row.place} gives the dialogue '{id}' another {column} than an earlier row.")
    return Row(rows[0].place, cells)


def _turn(row: Row) -> int | None:
    number = str(row.cells.get("turn", "")).strip().removesuffix(".0")
    return int(number) if number.isdecimal() and len(number) < 20 else None


def _line(row: Row) -> tuple[str, str]:
    return heading_key(row.text("speaker")), wording(row)


def _once_each(rows: list[Row], tally: Tally) -> list[Row]:
    """Each line once, where a turn's number or an annotator's name shows that rows are copies of it."""
    if not any("annotator" in row.cells or "turn" in row.cells for row in rows):
        return rows
    by_annotator: dict[str, list[Row]] = {}
    for row in rows:
        by_annotator.setdefault(row.text("annotator"), []).append(row)
    is_numbered = all(_turn(row) is not None for row in rows)
    copies: list[list[Row]] = []
    versions = sorted(by_annotator.values(), key=len, reverse=True)
    if (
        len(versions) > 1
        and (not is_numbered or len(versions[0]) == len(versions[-1]))
        and (aligned := _aligned(versions))
    ):
        copies = aligned
    elif is_numbered:
        # Where no annotator has two rows of a turn, their rows are one line even if one of them retyped it.
        times = Counter((_turn(row), _line(row)[0], row.text("annotator")) for row in rows)
        divided = {(turn, speaker) for (turn, speaker, _), count in times.items() if count > 1}
        numbered: dict[object, list[Row]] = {}
        for row in rows:
            speaker, text = _line(row)
            numbered.setdefault((_turn(row), speaker, (_turn(row), speaker) in divided and text), []).append(row)
        copies = list(numbered.values())
    else:
        for row in rows:
            is_copy = copies and _line(row) == _line(copies[-1][0])
            if is_copy and row.text("annotator") not in (each.text("annotator") for each in copies[-1]):
                copies[-1].append(row)
            else:
                copies.append([row])
    tally.add(REPEATED_ROWS, len(rows) - len(copies))
    return [with_agreed_labels(each, tally) for each in copies]


def _aligned(versions: Sequence[list[Row]]) -> list[list[Row]]:
    """The rows of each line, if every annotator has the first one's lines, or some of them, in their order."""
    copies = [[row] for row in versions[0]]
    for version in versions[1:]:
        ahead = iter(copies)
        for row in version:
            if (line := next((each for each in ahead if _line(each[0]) == _line(row)), None)) is None:
                return []
            line.append(row)
    return copies


def with_agreed_labels(copies: Sequence[Row], tally: Tally) -> Row:
    """One line, with the labels that most of its copies give."""
    if len(copies) == 1:
        return copies[0]
    texts = Counter(map(wording, copies))
    tally.add("Lines that annotators worded differently, which have the commonest wording: {}.", len(texts) > 1)
    labels: dict[str, str | None] = {"text": texts.most_common(1)[0][0]}
    for column in ("strategy", "emotion"):
        names = {label_key(row.text(column)): row.text(column) for row in copies}
        votes = Counter(label_key(row.text(column)) for row in copies if row.text(column)).most_common(2)
        is_tied = len(votes) > 1 and votes[0][1] == votes[1][1]
        labels[column] = names[votes[0][0]] if votes and not is_tied else None
        if len(votes) > 1:
            outcome = "tie, which have none" if is_tied else "differ, which have the commonest"
            tally.add(f"Lines whose {column} labels {outcome}: {{}}.")
    return Row(copies[0].place, copies[0].cells | labels)


def _has_one_order(rows: Sequence[Row]) -> bool:
    """Numbers with gaps may be ids that say nothing of the order."""
    turns = sorted(turn for row in rows if (turn := _turn(row)) is not None)
    return bool(turns) and turns == list(range(turns[0], turns[0] + len(rows)))


def _is_newest_first(rows: Sequence[Row]) -> bool:
    try:
        stamps = [str(row.cells["timestamp"]).strip() for row in rows]
        times = [
            float(each) if each.replace(".", "", 1).isdecimal() else datetime.fromisoformat(each).timestamp()
            for each in stamps
        ]
    except (KeyError, ValueError):  # any other form of date is ambiguous
        return False
    return times[0] > times[-1] and times == sorted(times, reverse=True)


def _in_order(rows: list[Row], tally: Tally) -> list[Row]:
    if _has_one_order(rows):
        return sorted(rows, key=lambda row: _turn(row) or 0)
    if _is_newest_first(rows):
        tally.add("Dialogues whose timestamps run backwards, and that were read from the oldest row: {}.")
        rows = rows[::-1]
    numbered = [(turn, row) for row in rows if (turn := _turn(row)) is not None]
    for (before, _), (turn, row) in pairwise(numbered):
        if turn < before:
            raise DataError(
                f"{row.place} is an earlier turn than the row above, and the dialogue's turns are not numbered one "
                "by one. Give each dialogue its own id and sort its rows or, if they are in order, set "
                "task.columns.turn=none."
            )
    return rows


def _branches(rows: list[Row], tally: Tally) -> list[list[Row]]:
    """Where a message has several answers, the path to each last message. A shared message is scored in the first."""
    by_id = {row.text("message_id"): row for row in rows}
    answers = Counter(parent for row in by_id.values() if (parent := row.text("parent_id")) in by_id)
    if "" in by_id or max(answers.values(), default=0) < 2:
        return []
    paths, scored, size = [], set(), 0
    for id in (id for id in by_id if id not in answers):
        path = []
        while id in by_id:
            row, size = by_id[id], size + 1
            if size > MAX_BRANCH_GROWTH * len(rows):
                raise DataError(
                    f"{row.place}: the messages answer each other in a circle, or their branches hold more than "
                    f"{MAX_BRANCH_GROWTH} times as many. To read the rows in order, set task.columns.parent_id=none."
                )
            path.append(Row(row.place, row.cells | {"shared": id in scored}))
            scored.add(id)
            id = row.text("parent_id")
        paths.append(path[::-1])
    tally.add("Trees of answers that were read as a dialogue per branch, scoring each message once: {}.")
    tally.add(REPEATED_ROWS, len(rows) - len(by_id))
    return paths
