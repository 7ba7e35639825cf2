"""The settings that every run has, whatever its plugins."""

from pathlib import Path
from typing import Any, Literal

from pydantic import field_serializer, field_validator

from harness.core.hashing import file_digest
from harness.core.language import language_code
from harness.core.options import Options, dump, option

Split = Literal["train", "validation", "test"]
Protocol = Literal["ppdpp", "dpdp", "dialogxpert"]
NAMED_PERSONAS = ("plain", "mixed", "resistant")


class Selection(Options):
    """Which turns are evaluated, and under which seed."""

    split: Split = option("test", "The split to evaluate on.")
    limit: int | None = option(None, "How many turns to evaluate.", ge=1)
    seed: int = option(0, "The seed that every other seed derives from.")


class Decoding(Options):
    temperature: float = option(0.7, "Sampling temperature; 0 is greedy.", ge=0)
    top_p: float = option(0.9, "Sample from the likeliest tokens with this total probability.", gt=0, le=1)
    top_k: int = option(10, "Sample from this many tokens; 0 means all.", ge=0)
    max_tokens: int = option(128, "The most tokens in a completion.", ge=1)
    max_prompt_tokens: int = option(2048, "Longer prompts lose their oldest turns.", ge=32)
    format: Literal["constrained", "free"] = option(
        "constrained", "Hold a model to the form that a method asks for, or let it write freely."
    )
    prefill: bool = option(True, "Start a free answer with its form's first heading, if the back end can.")


class SimulatorOptions(Options):
    max_turns: int = option(8, "The most agent replies in an episode.", ge=1)
    temperature: float = option(0.7, "The simulated user's sampling temperature.", ge=0)
    stop: Literal["marker", "critic", "critic-probabilities"] = option(
        "marker",
        "A simulated user ends by saying so, or also when PPDPP's critic finds the trouble solved: "
        "by ten sampled answers, or by the probabilities of one.",
    )
    persona: str = option(
        "plain", "How simulated users differ: plain, mixed, resistant, or a table of your own.", omit_default=True
    )

    @field_validator("persona", mode="before")
    @classmethod
    def _as_text(cls, persona: object) -> str:
        return str(persona).lower() if str(persona).lower() in NAMED_PERSONAS else str(persona)

    @field_serializer("persona", when_used="json")
    def _as_recorded(self, persona: str) -> str:
        """A file goes by its name and contents, so that an edit makes another run and a move does not."""
        path = Path(persona).expanduser()
        return f"{path.name}#{file_digest(path)[:12]}" if persona not in NAMED_PERSONAS and path.is_file() else persona


class TaskOptions(Options):
    """The options of every task. A task's own options extend these."""

    turns: Literal["after-user", "replies", "all", "both"] = option(
        "after-user",
        "Agent turns to predict: with a user turn anywhere before, directly after one, or all. "
        "both also has the agent take the user's side.",
    )
    merge: bool = option(False, "Join a speaker's consecutive messages; the first one's labels stand.")
    background: Literal["gold", "none"] = option(
        "gold", "Whether methods see the corpus's description and emotion. Judges always do."
    )
    turns_per_dialogue: int | None = option(None, "Evaluate at most this many turns of a dialogue.", ge=1)
    drop_seen: bool = option(False, "Drop test and validation dialogues that the training split also has.")
    drop_seen_turns: bool = option(
        False, "Evaluate no turn that an earlier split also has, in any of its dialogues.", omit_default=True
    )
    language: str | None = option(
        None, "The language of replies and metrics, as a name or code. By default English, which is checked."
    )
    simulate: bool = option(False, "Play whole conversations with --simulator, from each dialogue's opening.")
    environment: str | None = option(
        None, "Who answers in them. Naming one simulates. By default the task's, else --simulator.", omit_default=True
    )
    protocol: Protocol | None = option(
        None, "Play goal-driven conversations, and count a success by this paper's rule.", omit_default=True
    )
    simulator: SimulatorOptions = SimulatorOptions()

    @field_validator("protocol", mode="before")
    @classmethod
    def _in_any_case(cls, protocol: object) -> object:
        return protocol.lower() if isinstance(protocol, str) else protocol

    @field_validator("language")
    @classmethod
    def _as_code(cls, language: str | None) -> str | None:
        return language and language_code(language)


class ScoreOptions(Options):
    tokenizer: Literal["esconv", "spaces"] = option(
        "esconv", "The esconv convention's tokeniser, or spaces for text that is already tokenised."
    )
    resamples: int = option(1000, "Bootstrap resamples behind each interval.", ge=100, le=100_000)
    gamma: float = option(0.85, "The discount per reply in a simulated conversation's return.", ge=0, le=1)
    probabilities: bool = option(
        False, "Take a chat judge's grades as expected values under its probabilities.", omit_default=True
    )
    bertscore_layer: int | None = option(
        None, "The layer that BERTScore reads. By default the bert-score package's choice.", ge=1, omit_default=True
    )


def in_effect(options: TaskOptions | ScoreOptions, simulated: bool) -> dict[str, Any]:
    """The options as a run records them: those of simulation only where it simulates."""
    of_simulation: tuple[str, ...] = ("gamma",)
    if isinstance(options, TaskOptions):  # beside an environment, which implies it, not simulating is a choice
        of_simulation = ("simulator",) if options.environment else ("simulate", "simulator")
    return {key: value for key, value in dump(options).items() if simulated or key not in of_simulation}
