"""ESConv (Liu et al., 2021): 1,300 emotional-support conversations with a strategy on every reply."""

import random
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from harness import (
    Corpus,
    Dialogue,
    Label,
    Source,
    Speaker,
    TaskOptions,
    Utterance,
    match_label,
    option,
    task,
)
from harness.tasks._files import damaged, parse_json, read_file, reading, tidy
from harness.tasks._goals import under_a_protocol
from harness.tasks._splits import Splits, three_ways
from harness.tasks._topics import TOPICS

COMMIT = "f262d062ad74cb39b17ea476facc81568ddcba24"
URL = f"https://raw.githubusercontent.com/thu-coai/Emotional-Support-Conversation/{COMMIT}/ESConv.json"
SHA256 = "aa0556c5b330562ba009c1cd5137486bfa2a7255f33225a6524cd58f7efdd9af"

# The authors' split, published as thu-coai/esconv: shuffle the file's order, then cut it in this order.
SPLIT_SEED = 13
SPLIT_FILES = {"validation": "valid.txt", "test": "test.txt", "train": "train.txt"}
DIALOGUES = {"validation": 195, "test": 195, "train": 910}
UTTERANCES = {"validation": 5_678, "test": 6_039, "train": 26_648}
# PPDPP cuts the same shuffled order in other places.
PPDPP_DIALOGUES = {"validation": 130, "test": 130, "train": 1040}

SPEAKERS: dict[str, Speaker] = {"seeker": "user", "usr": "user", "supporter": "agent", "sys": "agent"}
STRATEGIES = (
    Label("Question", "ask about the problem or how the user feels", ["Questions", "Questioning"]),
    Label(
        "Restatement or Paraphrasing",
        "say back briefly what the user has told you",
        [
            "Restatement",
            "Paraphrasing",
            "Restatement and Paraphrasing",
            "Restate",
            "Restate or paraphrase",
            "Restate the user",
        ],
    ),
    Label(
        "Reflection of feelings",
        "put the user's feelings into words",
        ["Reflection", "Reflection of feeling", "Reflect feelings"],
    ),
    Label("Self-disclosure", "share a similar experience or feeling of your own"),
    Label(
        "Affirmation and Reassurance",
        "point to the user's strengths and encourage them",
        ["Affirmation", "Reassurance", "Approval and Reassurance"],
    ),
    Label("Providing Suggestions", "propose something the user could do", ["Suggestion", "Suggestions"]),
    Label("Information", "give useful facts or resources", ["Providing Information"]),
    Label("Others", "greet, say goodbye or make small talk", ["Other"]),
)
EMOTIONS = (
    Label("anxiety", aliases=["anxious"]),
    Label("depression", aliases=["depressed"]),
    Label("sadness", aliases=["sad"]),
    Label("anger", aliases=["angry"]),
    Label("fear", aliases=["afraid", "fearful", "scared"]),
    Label("shame", aliases=["ashamed"]),
    Label("disgust", aliases=["disgusted"]),
    Label("nervousness", aliases=["nervous"]),
    Label("pain"),
    Label("jealousy", aliases=["jealous"]),
    Label("guilt", aliases=["guilty"]),
)
PERSONA = "You are a caring listener in a chat."


class EsconvOptions(TaskOptions):
    partition: Literal["authors", "random"] = option(
        "authors", "The authors' 910/195/195 split, or a seeded 9:1 split like the ToSCA paper's."
    )
    partition_seed: int = option(0, "The seed of the random partition. The ToSCA paper does not give its own.")
    keep_partition: bool = option(
        False, "Under task.protocol, play the authors' split and not PPDPP's cases.", omit_default=True
    )


@task("esconv", options=EsconvOptions, presets=under_a_protocol("emotional-support"))
def esconv(source: Source) -> Corpus:
    """Emotional-support conversations with eight strategies, in the authors' 910/195/195 split."""
    positions = list(range(sum(DIALOGUES.values())))
    random.Random(SPLIT_SEED).shuffle(positions)
    split_files = [path for name in SPLIT_FILES.values() if (path := source.local(name))]
    if len(split_files) == len(SPLIT_FILES) and not source.local("ESConv.json"):
        shuffled = [dialogue for path in split_files for dialogue in _read(path)]
        origin = split_files[0].parent
        _require_count(origin, "dialogues", len(shuffled), len(positions))
    else:
        origin = source.file("ESConv.json", URL, SHA256)
        in_order = _read(origin)
        _require_count(origin, "dialogues", len(in_order), len(positions))
        shuffled = [in_order[position] for position in positions]

    options: EsconvOptions = source.options
    dialogues = [_dialogue(origin, *each, bool(options.protocol)) for each in zip(positions, shuffled, strict=True)]
    splits = _cut(dialogues, DIALOGUES)
    for split, own in splits.items():
        _require_count(origin, f"{split} utterances", sum(len(each.utterances) for each in own), UTTERANCES[split])
    how = f"910/195/195 with seed {SPLIT_SEED}"
    if options.protocol and not options.keep_partition:
        splits, how = _cut(dialogues, PPDPP_DIALOGUES), f"1040/130/130 with seed {SPLIT_SEED}, as in PPDPP"
    if options.partition == "random":
        everything = sorted((each for part in splits.values() for each in part), key=lambda each: int(each.id))
        splits = three_ways(everything, 0.1, options.partition_seed)
        how = f"9:1 with seed {options.partition_seed}, validating on a tenth of the nine"
    return Corpus(
        splits,
        STRATEGIES,
        EMOTIONS,
        TOPICS,
        PERSONA,
        release=f"ESConv.json at {COMMIT[:7]}, split {how}",
        licence="CC BY-NC 4.0, for academic research only",
        citation="Siyang Liu, Chujie Zheng, Orianna Demasi, Sahand Sabour, Yu Li, Zhou Yu, Yong Jiang and "
        "Minlie Huang. Towards Emotional Support Dialog Systems. ACL 2021. "
        "Written and labelled by their crowd workers.",
    )


def _cut(shuffled: Sequence[Dialogue], sizes: Mapping[str, int]) -> Splits:
    rest = iter(shuffled)
    return {split: sorted(islice(rest, size), key=lambda each: int(each.id)) for split, size in sizes.items()}


def _read(path: Path) -> Sequence[Any]:
    with reading(path, "ESConv", URL):
        content = read_file(path)
        if path.suffix != ".json":
            return [parse_json(line) for line in content.splitlines() if line.strip()]
        if not isinstance(records := parse_json(content), list):
            raise ValueError("it is not a list of dialogues")
        return records


def _dialogue(origin: Path, position: int, raw: Any, with_problem: bool) -> Dialogue:
    with reading(origin, "ESConv", URL, f"dialogue {position}"):
        utterances = tuple(map(_utterance, raw["dialog"]))
        situation, emotion = tidy(raw["situation"]), tidy(raw["emotion_type"]).lower()
        private = {"problem": tidy(raw["problem_type"]).lower()} if with_problem else {}
        return Dialogue(str(position), utterances, situation, emotion, private=private)


def _utterance(raw: Any) -> Utterance:
    """ESConv.json nests the strategy and says `content`; the split files are flat and say `text`."""
    speaker = SPEAKERS.get(raw["speaker"].lower())
    text = tidy(raw["text"] if "text" in raw else raw["content"])
    if speaker is None or not text:
        raise ValueError("an utterance is empty" if speaker else f"unknown speaker '{raw['speaker']}'")
    if speaker == "user":
        return Utterance(speaker, text)
    name = raw.get("annotation", raw)["strategy"]
    strategy = name if name in STRATEGIES else match_label(name, STRATEGIES)
    if strategy is None:
        raise ValueError(f"unknown strategy '{name}'")
    return Utterance(speaker, text, str(strategy))


def _require_count(origin: Path, what: str, found: int, expected: int) -> None:
    if found != expected:
        raise damaged(origin, "ESConv", URL, f"it has {found:,} {what}, not {expected:,}")
