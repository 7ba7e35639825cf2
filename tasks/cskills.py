"""Cskills (Zhou et al., 2024): openings that call for a communication skill. It has no reference replies.

The CoCT paper plays the concept-guidance subset against GPT-4o, and states no cap on rounds. Ours is 10.
"""

from typing import Literal

from pydantic import field_validator

from harness import Corpus, Dialogue, SimulatorOptions, Source, Speaker, TaskOptions, Utterance, option, task
from harness.tasks._files import parse_json, read_file, reading
from harness.tasks._topics import TOPICS
from harness.tasks.dailydialog import EMOTIONS, STRATEGIES

COMMIT = "8705c291b1191aa634172e5f8201058726bbda1a"
URL = f"https://raw.githubusercontent.com/934865517zjk/CSIM/{COMMIT}"
# By subset: the number of openings, and the file's checksum.
FILES = {
    "concept_guidance": (162, "d0483c2ee094733e45460b677ba5ef03b03cac547c8d01a5cf17d99363b59b7c"),
    "empathy": (178, "bf4d9762af9cec2b11f00a4cbb8006a338a40a1462c44ea9c92c67d9e0e8303a"),
    "proactively_asking_questions": (162, "fe9e9562b4d27c44e3da1770c0654b8653a49d15c8d202786901e61667fd7eb3"),
    "summarising_often": (66, "4d1401080081b65fe4e9c6f37a85f158e320f61e6e5057e0947aa8bd40a222fc"),
    "topic_transition": (216, "82b11b826a7ab5b286c18fc8ac32baf1b0064e55653e33d7ea79eb84a96869ed"),
}
PERSONA = "You are a friendly partner in a chat."
GUIDING = " Your goal is a subject that the user does not know of: lead the talk toward it step by step."
QUICK = {"profile=quick": {"models.simulator.name": "HuggingFaceTB/SmolLM2-135M-Instruct"}}


class TenRounds(SimulatorOptions):
    max_turns: int = option(10, "The most agent replies in a conversation.", ge=1)


class CskillsOptions(TaskOptions):
    subset: Literal[
        "concept_guidance", "empathy", "proactively_asking_questions", "summarising_often", "topic_transition"
    ] = option("concept_guidance", "The skill whose openings are played. Only the first has targets.")
    simulate: bool = option(True, "Always true, as there are no reference replies.")
    simulator: TenRounds = TenRounds()

    @field_validator("simulate")
    @classmethod
    def _always(cls, simulate: bool) -> bool:
        if not simulate:
            raise ValueError("Cskills has no reference replies, so it can only be simulated")
        return simulate


@task("cskills", options=CskillsOptions, presets=QUICK)
def cskills(source: Source) -> Corpus:
    """Openings for whole conversations with --simulator. It borrows DailyDialog's acts and emotions."""
    subset = source.options.subset
    name, (expected, sha256) = f"{subset}.json", FILES[subset]
    path = source.file(name, f"{URL}/{name}", sha256)
    with reading(path, "Cskills", f"{URL}/{name}"):
        dialogues = [
            Dialogue(
                str(position),
                _exchanges(record["content"]) if subset == "summarising_often" else (_said("user", record["content"]),),
                goal=record["target"].strip() if subset == "concept_guidance" else None,
            )
            for position, record in enumerate(parse_json(read_file(path)))
        ]
    return Corpus(
        {"test": dialogues},
        STRATEGIES,
        EMOTIONS,
        TOPICS,
        PERSONA + (GUIDING if subset == "concept_guidance" else ""),
        release=f"the CSIM repository at {COMMIT[:7]}",
        licence="None stated",
        citation=(
            "Junkai Zhou, Liang Pang, Huawei Shen and Xueqi Cheng. Think Before You Speak: Cultivating Communication "
            "Skills of Large Language Models via Inner Monologue. Findings of NAACL 2024."
        ),
        caveat="" if len(dialogues) == expected else f"This copy has {len(dialogues)} openings, not {expected}.",
        notes=("Each dialogue is an opening, from which a conversation is simulated. There are no turns to predict.",),
        has_references=False,
    )


def _exchanges(transcript: str) -> tuple[Utterance, ...]:
    """One subset opens with several lines of `Human:` and `ChatGPT:`."""
    lines = (line.split(":", 1) for line in transcript.splitlines() if line.strip())
    return tuple(_said("agent" if name.strip() == "ChatGPT" else "user", text) for name, text in lines)


def _said(speaker: Speaker, text: str) -> Utterance:
    return Utterance(speaker, " ".join(text.split()))
