"""A user's own corpus: `--task FILE`."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import field_validator

from harness import Corpus, DataError, Dialogue, Row, Source, TaskOptions, Utterance, label_key, option, task
from harness.tasks._labels import Labels
from harness.tasks._layouts import Conversation, read_conversations
from harness.tasks._splits import VALIDATION_SHARE, Splits, hold_out, three_ways
from harness.tasks._topics import TOPICS

Part = Literal["user", "agent", "instructions", "skip"]

USERS = ("user", "seeker", "usr", "speaker", "human")
AGENTS = ("assistant", "supporter", "sys", "listener", "agent", "gpt", "bot")
ROLES: dict[str, Part] = {**dict.fromkeys(USERS, "user"), **dict.fromkeys(AGENTS, "agent")}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class FileOptions(TaskOptions):
    roles: dict[str, Part] = option(
        {}, "Each unusual speaker name's part: user, agent, instructions or skip. As task.roles.NAME=agent."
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

    @field_validator("strategies", mode="before")
    @classmethod
    def _without_definitions(cls, strategies: Any) -> Any:
        return dict.fromkeys(map(str, strategies)) if isinstance(strategies, list | tuple) else strategies


@task("file", options=FileOptions, suffixes=(".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx"))
def file(source: Source) -> Corpus:
    """Your own dialogues, as --task FILE: chat JSONL, JSON in ESConv's layout, CSV, TSV or XLSX."""
    assert source.path is not None
    options: FileOptions = source.options
    conversations = read_conversations(source.path, options.encoding)
    rows = [row for conversation in conversations for row in conversation.utterances]
    parts = _parts(rows, options.roles)
    sides = {part: [row for row in rows if parts[row.text("speaker")] == part] for part in ("user", "agent")}
    for part, said in sides.items():
        if not said:
            raise DataError(f"No speaker in {source.path} is the {part}. Name one with --set task.roles.NAME={part}.")
    labelled = rows if options.turns == "both" else sides["agent"]  # users' own acts are not the agent's choices
    strategies = Labels("strategy", labelled, options.strategies)
    emotions = Labels("emotion", [*(conversation.head for conversation in conversations), *rows])

    def is_mapped(row: Row) -> bool:
        return label_key(row.text("speaker")) in map(label_key, options.roles)

    def dialogue(conversation: Conversation) -> Dialogue:
        utterances: list[Utterance] = []
        instructions = []
        for row in conversation.utterances:
            part, text = parts[row.text("speaker")], ""
            if part != "skip" and not (text := " ".join(row.text("text").split())) and part != "instructions":
                raise DataError(f"{row.place} has no text. Fill it in, or remove the whole row.")
            if part == "user" or part == "agent":
                strategy = strategies.of(row) if part == "agent" or options.turns == "both" else None
                utterances.append(Utterance(part, text, strategy, emotions.of(row)))
            elif part == "instructions" and utterances and not is_mapped(row):
                raise DataError(
                    f"{row.place}: 'system' speaks in the middle of a dialogue, in a file that has another agent. "
                    "Say which it is, with --set task.roles.system=agent or task.roles.system=instructions."
                )
            else:
                instructions.append(text)
        description = " ".join(conversation.head.text("description").split())
        goal = " ".join(instructions).strip()
        return Dialogue(
            conversation.id, tuple(utterances), description or None, emotions.of(conversation.head), goal or None
        )

    splits, how = _split(conversations, list(map(dialogue, conversations)), options.holdout)
    with source.path.open("rb") as content:
        release = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}, {how}"
    return Corpus(splits, strategies.all, emotions.all, TOPICS, options.persona, release)


def _parts(rows: Sequence[Row], mapped: Mapping[str, Part]) -> dict[str, Part]:
    """The part of each speaker name, as the file spells it."""
    first_rows = {row.text("speaker"): row for row in reversed(rows)}
    if "" in first_rows:
        raise DataError(f"{first_rows[''].place} has no speaker (or role).")
    roles = ROLES | {label_key(name): part for name, part in mapped.items()}
    # Chat files give instructions under this name, and task-oriented corpora call the agent by it.
    has_agent = any(roles.get(label_key(name)) == "agent" for name in first_rows)
    roles.setdefault("system", "instructions" if has_agent else "agent")
    if strangers := [
        name for name in dict.fromkeys(row.text("speaker") for row in rows) if label_key(name) not in roles
    ]:
        flags = " ".join(f"--set 'task.roles.{name}=PART'" for name in strangers[:4])
        raise DataError(
            f"{first_rows[strangers[0]].place}: the speaker '{strangers[0]}' is neither a user's nor an agent's usual "
            f"name. Map it with {flags}, where PART is user, agent or skip. The agent's turns are the ones predicted."
        )
    return {name: roles[label_key(name)] for name in first_rows}


def _split(
    conversations: Sequence[Conversation], dialogues: list[Dialogue], holdout: float | None
) -> tuple[Splits, str]:
    if not any(each.head.text("split") for each in conversations):
        return (
            (three_ways(dialogues, holdout), f"{holdout:g} held out") if holdout else ({"test": dialogues}, "unsplit")
        )
    if holdout:
        raise DataError("This file names its own splits, so task.holdout does not apply.")
    splits: Splits = {}
    for each, dialogue in zip(conversations, dialogues, strict=True):
        name = each.head.text("split")
        if label_key(name) not in SPLITS:
            problem = (
                f"the split '{name}' is not train, validation or test"
                if name
                else "this dialogue has no split, though others do"
            )
            raise DataError(f"{each.head.place}: {problem}.")
        splits.setdefault(SPLITS[label_key(name)], []).append(dialogue)
    if "train" in splits and "validation" not in splits:
        splits["train"], splits["validation"] = hold_out(splits["train"], VALIDATION_SHARE)
        return splits, "its own splits, validating on a tenth of train"
    return splits, "its own splits"
