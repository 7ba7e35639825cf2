"""From the rows of a user's corpus to its dialogues, and to its lists of strategies and emotions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from harness import DataError, Dialogue, Label, Row, Utterance, label_key
from harness.tasks import esconv
from harness.tasks.file.content import CALL, without_thoughts, written_call
from harness.tasks.file.conversations import Conversation
from harness.tasks.file.fields import Tally, truth
from harness.tasks.file.messages import wording
from harness.tasks.file.repeats import Told
from harness.tasks.file.speakers import Part, Speakers

MAX_LABELS = 100
MAX_LABEL_CHARACTERS = 80
NO_LABEL = frozenset(("n/a", "nan", "null"))
MAX_TOOL_CHARACTERS = 4000

Cast = list[tuple[Part, Row]]


class Labels:
    """The labels in one column of some rows, in whatever case or spacing each row spells them."""

    def __init__(self, column: str, rows: Sequence[Row], declared: Mapping[str, str | None] | None = None) -> None:
        self._column = column
        self._blanks = NO_LABEL - {name.lower() for name in declared or ()}
        used = {name: row for row in reversed(rows) if (name := self._name(row))}
        counts = Counter(row.text(column) for row in rows)
        known = [Label(name, definition or "") for name, definition in (declared or {}).items()]
        if not declared and column == "strategy" and _is_esconv(counts):
            known = list(esconv.STRATEGIES)
        self._by_key = {label_key(name): label for label in known for name in (*label.aliases, label)}
        for name in sorted(used, key=lambda name: (label_key(name), -counts[name], name)):
            place, key = used[name].place, label_key(name)
            if not key or len(name) > MAX_LABEL_CHARACTERS:
                raise DataError(
                    f"{place}: '{name[:MAX_LABEL_CHARACTERS]}' is not a {column}'s name. Use a short one in words, "
                    f"leave the cell empty, or ignore the column with --set task.columns.{column}=none."
                )
            if key not in self._by_key and declared:
                raise DataError(f"{place}: the {column} '{name}' is not in task.strategies, which must list them all.")
            label = self._by_key.setdefault(key, Label(" ".join(name.strip("[]").split())))
            if _signs(name) != _signs(label):
                raise DataError(f"{place}: the {column} '{name}' differs from '{label}' only by signs. Use words.")
        self.all = tuple(dict.fromkeys(self._by_key.values()))
        if len(self.all) > MAX_LABELS:
            raise DataError(
                f"{rows[0].place}: the {column} column has {len(self.all):,} labels, and {MAX_LABELS} is the limit."
            )

    def _name(self, row: Row) -> str:
        name = row.text(self._column) if self._column in row.cells else ""
        return "" if name.lower() in self._blanks else name

    def of(self, row: Row) -> str | None:
        name = self._name(row)
        return str(self._by_key[label_key(name)]) if name else None


def _is_esconv(counts: Counter[str]) -> bool:
    """ESConv's releases spell some labels two ways. All eight must be present, not just `Question`."""
    spellings = {label_key(name): label for label in esconv.STRATEGIES for name in (*label.aliases, label)}
    return {spellings.get(label_key(name)) for name in counts} >= set(esconv.STRATEGIES)


def _signs(name: str) -> list[str]:
    """What tells `Reflection+` from `Reflection-`, and 1 from -1."""
    return re.findall(r"[+?!]|-(?!\s*\w)|^-(?=\d)", name)


def cast(conversation: Conversation, speakers: Speakers, tally: Tally, skips_tools: bool) -> Cast:
    """Each row that is kept, with its part."""
    kept: Cast = []
    for part, row in zip(speakers.of(conversation.utterances), conversation.utterances, strict=True):
        text = row.text("text") if part in ("user", "agent", "instructions") else ""
        text = without_thoughts(text, tally) if part == "agent" else text
        if part == "agent" and (call := written_call(text)):
            part, row = "tool", Row(row.place, {"speaker": CALL, "text": call})
        if part == "skip" or (part == "tool" and skips_tools):
            tally.add("Messages that task.roles skips: {}.")
            continue
        if part == "tool":
            kept.append(
                (part, _aside(row, "Tool call" if "call" in row.text("speaker").lower() else "Tool result", tally))
            )
            continue
        text = " ".join(text.split())
        has_begun = any(earlier != "instructions" for earlier, _ in kept) if part == "instructions" else True
        if not text:
            tally.add("Empty messages left out: {}.", part != "instructions")
        elif part == "instructions" and has_begun and not speakers.is_mapped(row):
            if "dialogue_id" in row.cells:
                raise DataError(
                    f"{row.place}: 'system' speaks in the middle of a dialogue, in a file that has another agent. "
                    "Say which it is, with --set task.roles.system=agent or task.roles.system=instructions."
                )
            kept.append(("tool", _aside(row, "System", tally)))  # as a goal, earlier turns would see it
        else:
            kept.append((part, Row(row.place, row.cells | {"text": text})))
    return kept


def _aside(row: Row, title: str, tally: Tally) -> Row:
    """What the agent learnt from neither speaker."""
    text = wording(row)
    tally.add(
        f"Outputs of tools that were cut at {MAX_TOOL_CHARACTERS:,} characters: {{}}.", len(text) > MAX_TOOL_CHARACTERS
    )
    tally.add("Tool calls, their results and later system messages, which stand in the history in brackets: {}.")
    return Row(row.place, {"text": f"[{title}: {text[:MAX_TOOL_CHARACTERS]}]"})


def without_bad_replies(conversations: Sequence[Conversation], casts: Sequence[Cast], tally: Tally) -> list[Cast]:
    """A record's label is that of its last reply, which may span several messages and recur in a later record."""

    def exchange(kept: Cast, at: int) -> tuple[str, ...]:
        return tuple(row.text("text") for _, row in kept[max(at - 1, 0) : at + 1])

    bad: set[tuple[str, ...]] = set()
    shortened = []
    for conversation, kept in zip(conversations, casts, strict=True):
        end = len(kept)
        while conversation.ends_badly and end and kept[end - 1][0] == "agent":
            end -= 1
            bad.add(exchange(kept, end))
        tally.add("Replies that are marked bad, and were left out: {}.", end < len(kept))
        shortened.append(kept[:end])
    for kept in shortened if bad else ():
        for at, (part, row) in enumerate(kept[:-1]):
            if exchange(kept, at) in bad:
                kept[at] = part, Row(row.place, row.cells | {"weight": 0})
    return shortened


def tell(
    conversation: Conversation, kept: Cast, strategies: Labels, emotions: Labels, both: bool, tally: Tally
) -> Told:
    """With `both`, the user's messages keep their strategies too."""
    utterances: list[Utterance] = []
    unscored = set()
    for part, row in kept:
        if part == "instructions":
            continue
        is_unweighted = truth(row.cells.get("weight")) is False and part == "agent"
        tally.add("Replies with a weight of 0 or marked bad, which serve only as history: {}.", is_unweighted)
        if part == "tool" or is_unweighted or row.cells.get("shared"):
            unscored.add(len(utterances))
        strategy = strategies.of(row) if part == "agent" or both else None
        utterances.append(
            Utterance("agent" if part == "agent" else "user", row.text("text"), strategy, emotions.of(row))
        )
    head = conversation.head
    description = " ".join(head.text("description").split())
    goal = " ".join(row.text("text") for part, row in kept if part == "instructions")
    dialogue = Dialogue(conversation.id, tuple(utterances), description or None, emotions.of(head), goal or None)
    return Told(dialogue, conversation, unscored)


def require_text(rows: Sequence[Row]) -> None:
    """A few empty messages are left out. Many mean that the text stands somewhere else."""
    empty = [row for row in rows if not wording(row) and row.text("speaker").lower() != "system"]
    if empty and 2 * len(empty) >= len(rows):
        raise DataError(
            f"{empty[0].place} has no text, and neither has half of the file. Fill it in or, if the text is under "
            "another heading, set task.columns.text=HEADING."
        )
