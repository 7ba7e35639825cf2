"""A user's own corpus: `--task FILE`."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import field_validator

from harness import (
    Corpus,
    DataError,
    Dialogue,
    Source,
    Speaker,
    TaskOptions,
    heading_key,
    label_key,
    listed,
    option,
    task,
)
from harness.tasks._splits import LARGE_FAMILY, VALIDATION_SHARE, Splits, hold_out, three_ways
from harness.tasks._topics import TOPICS
from harness.tasks.file.conversations import MAPPING_ADVICE
from harness.tasks.file.dialogues import Cast, Labels, cast, require_text, tell, without_bad_replies
from harness.tasks.file.fields import HEADINGS, Fields
from harness.tasks.file.layouts import COLUMNS, read_conversations
from harness.tasks.file.messages import Messages
from harness.tasks.file.repeats import Repeats, Told, find_families, score_each_turn_once, settle_repeated_lines
from harness.tasks.file.speakers import ROLES, Part, Speakers

SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv", ".txt", ".xlsx")
HOLDOUT_SLACK = 3  # A test split may be this many times larger or smaller than was asked for.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class FileOptions(TaskOptions):
    roles: dict[str, Part] = option(
        {}, "Each unusual speaker name's part: user, agent, instructions, tool or skip. As task.roles.NAME=agent."
    )
    first_speaker: Speaker | None = option(
        None, "Give parts by order of speaking: that of whoever opens each dialogue.", omit_default=True
    )
    columns: dict[str, str | None] = option(
        {},
        "The file's own heading for a column, as task.columns.text=HEADING, or none to ignore it.",
        omit_default=True,
    )
    repeats: Repeats = option(
        "auto",
        "Keep or drop repeated lines and turns. By default they are dropped where the layout repeats them.",
        omit_default=True,
    )
    strategies: dict[str, str | None] = option(
        {}, "Every strategy, as a list or as task.strategies.NAME=DEFINITION. By default, those in the file."
    )
    holdout: float | None = option(
        None, "Test on this share of a file without splits, and train on the rest.", gt=0, le=0.9
    )
    persona: str = option(Corpus({}).persona, "The agent's part, as the first sentence of the built-in prompts.")
    encoding: str = option("utf-8", "The file's text encoding.")

    @field_validator("roles", mode="before")
    @classmethod
    def _usual_names(cls, roles: Any) -> Any:
        if not isinstance(roles, Mapping):
            raise ValueError("write task.roles.NAME=user or task.roles.NAME=agent for each name")
        return {str(name): ROLES.get(str(part).lower(), str(part).lower()) for name, part in roles.items()}

    @field_validator("first_speaker", mode="before")
    @classmethod
    def _usual_name(cls, part: Any) -> Any:
        return ROLES.get(str(part).lower(), part)

    @field_validator("columns", mode="before")
    @classmethod
    def _known_columns(cls, columns: Any) -> Any:
        if not isinstance(columns, Mapping):
            raise ValueError("write task.columns.text=HEADING, and so on for each column")
        known = {heading_key(name): column for name, column in (COLUMNS | {"id": "dialogue_id"}).items()}
        if strange := [name for name in columns if heading_key(name) not in known]:
            raise ValueError(
                f"'{strange[0]}' is not a column. Write task.columns.COLUMN=HEADING, with one of: {', '.join(HEADINGS)}"
            )
        return {known[heading_key(name)]: heading for name, heading in columns.items()}

    @field_validator("strategies", mode="before")
    @classmethod
    def _without_definitions(cls, strategies: Any) -> Any:
        return dict.fromkeys(map(str, strategies)) if isinstance(strategies, list | tuple) else strategies


@task("file", options=FileOptions, suffixes=SUFFIXES)
def file(source: Source) -> Corpus:
    """Your own dialogues, as --task FILE: chat messages, prompts and replies, or a row per utterance."""
    assert source.path is not None
    options: FileOptions = source.options
    fields = Fields(options.columns)
    tally, messages = fields.tally, Messages(fields, options.roles, options.first_speaker)
    conversations = read_conversations(source.path, options.encoding, messages, options.repeats == "keep")
    rows = [row for conversation in conversations for row in conversation.utterances]
    require_text(rows)
    conversations = settle_repeated_lines(conversations, options.repeats, tally)
    speakers = Speakers(rows, options.roles, options.first_speaker)
    skips_tools = any(part == "skip" and ROLES.get(label_key(name)) == "tool" for name, part in options.roles.items())
    casts = [cast(conversation, speakers, tally, skips_tools) for conversation in conversations]
    casts = without_bad_replies(conversations, casts, tally)
    _require_both_sides(source, casts, fields)
    both = options.turns == "both"  # otherwise users' own acts are not among the agent's choices
    kept = [pair for each in casts for pair in each]
    strategies = Labels("strategy", [row for part, row in kept if both or part == "agent"], options.strategies)
    emotions = Labels("emotion", [*(each.head for each in conversations), *(row for _, row in kept)])
    told = [tell(*pair, strategies, emotions, both, tally) for pair in zip(conversations, casts, strict=True)]
    records = [each for each in told if each.dialogue.utterances]
    tally.add("Dialogues without any message left out: {}.", len(told) - len(records))
    families = find_families(records)
    records = score_each_turn_once(records, families, options.repeats, tally)
    splits, how = _split(records, families, options.holdout)
    with source.path.open("rb") as content:
        release = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}, {how}"
    prose, others = listed(fields.unread(prose=True)), listed(fields.unread(prose=False))
    return Corpus(
        splits,
        strategies.all,
        emotions.all,
        TOPICS,
        options.persona,
        release,
        caveat=" ".join([*tally.sentences(), *([f"Fields with text that were not read: {prose}."] if prose else [])]),
        notes=(f"Fields that were not read: {others}.",) if others else (),
        history_only=frozenset(f"{each.dialogue.id}:{at}" for each in records for at in each.unscored),
    )


def _require_both_sides(source: Source, casts: Sequence[Cast], fields: Fields) -> None:
    rows = [pair for each in casts for pair in each]
    for side in ("user", "agent"):
        if any(part == side for part, _ in rows):
            continue
        names = listed(row.text("speaker") for _, row in rows)
        advice = f"Its speakers are: {names}. Name one with --set task.roles.NAME={side}."
        if not names or fields.unread(prose=True):
            advice = f"These fields were not read: {listed(fields.unread()) or 'none'}. {MAPPING_ADVICE}"
        raise DataError(" ".join([f"No speaker in {source.path} is the {side}.", *fields.tally.sentences(), advice]))


def _held_out(dialogues: Sequence[Dialogue], families: Mapping[str, str], holdout: float) -> Splits:
    sizes = Counter(families[each.id] for each in dialogues)
    if len(sizes) < 2:
        raise DataError("This file holds one conversation, so task.holdout cannot split it.")
    splits = three_ways(dialogues, holdout, families=families)
    linked = sum(size for size in sizes.values() if size > LARGE_FAMILY)
    if linked and not 1 / HOLDOUT_SLACK <= len(splits["test"]) / (holdout * len(dialogues)) <= HOLDOUT_SLACK:
        raise DataError(
            f"{linked:,} of this file's {len(dialogues):,} dialogues repeat one another's openings or share an id. "
            f"task.holdout keeps those together, and would test on {len(splits['test']):,}. "
            "Mark each dialogue as train, validation or test yourself, in a split column."
        )
    return splits


def _split(records: Sequence[Told], families: Mapping[str, str], holdout: float | None) -> tuple[Splits, str]:
    dialogues = [each.dialogue for each in records]
    if not any(each.source.head.text("split") for each in records):
        if holdout:
            return _held_out(dialogues, families, holdout), f"{holdout:g} held out"
        return {"test": dialogues}, "unsplit"
    if holdout:
        raise DataError(
            "This file names its own splits. Leave out task.holdout, or ignore them with task.columns.split=none."
        )
    splits: Splits = {}
    for each in records:
        head = each.source.head
        if label_key(name := head.text("split")) not in SPLITS:
            problem = (
                f"the split '{name}' is not train, validation or test"
                if name
                else "this dialogue has no split, though others do"
            )
            raise DataError(f"{head.place}: {problem}. Mend it, or ignore the splits with task.columns.split=none.")
        splits.setdefault(SPLITS[label_key(name)], []).append(each.dialogue)
    if "train" in splits and "validation" not in splits:
        splits["train"], splits["validation"] = hold_out(splits["train"], VALIDATION_SHARE, families=families)
        return splits, "its own splits, validating on a tenth of train"
    return splits, "its own splits"
