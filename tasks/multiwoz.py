"""MultiWOZ 2.2 (Budzianowski et al., 2018; Zang et al., 2020), as an out-of-domain test of replies alone."""

import hashlib
from typing import Any

from harness import Corpus, Dialogue, Source, Speaker, Utterance, task
from harness.tasks._files import parse_json, read_file, reading
from harness.tasks._splits import size_caveats
from harness.tasks._topics import TOPICS
from harness.tasks.dailydialog import EMOTIONS, STRATEGIES

COMMIT = "fe0c8e65cfcd8462bd33c86e35f21addc84ca82b"
URL = f"https://raw.githubusercontent.com/budzianowski/multiwoz/{COMMIT}/data/MultiWOZ_2.2"
FILES = {
    "validation": {
        "dev/dialogues_001.json": "e7ddb563e4da5766ea820cc826dead77e7ca219c19b761e218d62d9c999a252e",
        "dev/dialogues_002.json": "ede6a2c17fd6c5846214b8cabc1ef8f7cc8be01cfbacaa162bcafec9e87724e9",
    },
    "test": {
        "test/dialogues_001.json": "d6f43876cf130fdb2dfa8f96bc056b0995354137f02122e004925d01264ed386",
        "test/dialogues_002.json": "89af95d8f596a448e733d59b31be78f1dd1632eddd99d5cb298a3fcb1ac9d185",
    },
}
UTTERANCES = {"validation": 14_748, "test": 14_744}
SPEAKERS: dict[str, Speaker] = {"USER": "user", "SYSTEM": "agent"}
# Copies in this layout circulate with the tokenised text of version 2.1, which moves every overlap score.
OTHER_COPY = "This copy of MultiWOZ is not byte for byte the published 2.2, so its text and scores may differ."


@task("multiwoz")
def multiwoz(source: Source) -> Corpus:
    """Bookings and enquiries at a tourist desk. It borrows DailyDialog's acts and emotions, and has no train split."""
    splits, is_published = {}, True
    for split, files in FILES.items():
        dialogues: list[Dialogue] = []
        for name, sha256 in files.items():
            path = source.local(name) or source.file(f"MultiWOZ_2.2/{name}", f"{URL}/{name}", sha256)
            with reading(path, "MultiWOZ 2.2", f"{URL}/{name}"):
                content = read_file(path)
                dialogues += map(_dialogue, parse_json(content))
            is_published &= hashlib.sha256(content).hexdigest() == sha256
        splits[split] = sorted(dialogues, key=lambda dialogue: dialogue.id)
    return Corpus(
        splits,
        STRATEGIES,
        EMOTIONS,
        TOPICS,
        persona="You are a clerk at a tourist desk, who finds and books places, trains and taxis.",
        release=f"MultiWOZ 2.2 at {COMMIT[:7]}" if is_published else "a local copy in the layout of MultiWOZ 2.2",
        licence="MIT",
        citation="Paweł Budzianowski et al. MultiWOZ - A Large-Scale Multi-Domain Wizard-of-Oz Dataset for "
        "Task-Oriented Dialogue Modelling. EMNLP 2018. Version 2.2: Xiaoxue Zang et al., 2020. "
        "Written by their crowd workers.",
        caveat=" ".join([*([] if is_published else [OTHER_COPY]), *size_caveats(splits, UTTERANCES)]),
        notes=(
            "The strategies and emotions that methods choose from are DailyDialog's, so no strategy is scored.",
            "Methods see no database, so they cannot know the names and numbers in the references.",
        ),
    )


def _dialogue(raw: Any) -> Dialogue:
    utterances = (Utterance(SPEAKERS[turn["speaker"]], " ".join(turn["utterance"].split())) for turn in raw["turns"])
    return Dialogue(raw["dialogue_id"].removesuffix(".json"), tuple(utterances))
