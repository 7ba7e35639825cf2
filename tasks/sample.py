"""A small corpus that ships with the package, for trying things without a download."""

import json
from importlib.resources import files

from harness import Corpus, Dialogue, Source, Utterance, task
from harness.tasks._topics import TOPICS
from harness.tasks.esconv import EMOTIONS, PERSONA, STRATEGIES


@task("sample")
def sample(source: Source) -> Corpus:
    """Forty short emotional-support dialogues with ESConv's strategies. Model-written and model-labelled."""
    splits: dict[str, list[Dialogue]] = {}
    for line in (files("harness.tasks") / "sample.jsonl").read_text("utf-8").splitlines():
        raw = json.loads(line)
        utterances = tuple(
            Utterance("user" if message["role"] == "user" else "agent", message["content"], message.get("strategy"))
            for message in raw["messages"]
        )
        splits.setdefault(raw["split"], []).append(Dialogue(raw["id"], utterances, raw["description"], raw["emotion"]))
    return Corpus(
        splits,
        STRATEGIES,
        EMOTIONS,
        TOPICS,
        PERSONA,
        release="bundled, version 1",
        licence="Apache-2.0",
        caveat="The sample dialogues are model-written and model-labelled. They are for trying the harness, "
        "not for reporting.",
    )
