"""The records that pass between tasks, methods and models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from typing_extensions import TypedDict  # pydantic validates only this one before Python 3.12

Speaker = Literal["user", "agent"]
StopReason = Literal["end", "stop", "length", "refusal"]
Format = Literal["grammar", "schema", "free", "unsupported", "refused", "ignored"]

IMPOSSIBLE = -9999.0  # how APIs write a log-probability of minus infinity

CAP, SILENCE = "cap", "silence"
"""The endings that any conversation may have: the cap on replies was reached, or the other side failed to answer."""
SUCCESS = "success"
"""The ending of a conversation that reached its goal."""
ASSESSOR = "assessor"
"""The role of the model that tells whether it did."""
PERSONA = "persona"
"""The key in a turn's details under which the names of its user's persona stand."""
INVALID = "invalid"
"""The strategy of a reply whose method asked for one and could not read the answer."""
BRIEFLY = "Say one short sentence at a time."
DEFAULT_PERSONA = "You are a helpful partner in a chat."


def whole_characters(text: str) -> str:
    """Replace half characters, such as a cut emoji. JSON can hold them, but UTF-8 and tokenisers cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Message(TypedDict):
    """One chat message."""

    role: Literal["system", "user", "assistant"]
    content: str


class Label(str):
    """A strategy, emotion or topic: a string that also knows its definition and other spellings.

    Prompts read best when a strategy's definition is an instruction, such as "ask about the problem".
    """

    definition: str
    aliases: tuple[str, ...]

    def __new__(cls, name: str, definition: str = "", aliases: Sequence[str] = ()) -> Self:
        label = super().__new__(cls, name)
        label.definition = definition
        label.aliases = tuple(aliases)
        return label


@dataclass(frozen=True)
class Utterance:
    """One message of a dialogue. Labels are present in a corpus and absent from a turn's history."""

    speaker: Speaker
    text: str
    strategy: str | None = None
    emotion: str | None = None


@dataclass(frozen=True)
class Dialogue:
    """A whole conversation from a corpus, with the user's situation and emotion where it has them."""

    id: str
    utterances: tuple[Utterance, ...]
    description: str | None = None
    emotion: str | None = None
    goal: str | None = None
    """What the agent alone is told."""
    private: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """What an environment alone is told, as JSON values."""

    def next_user_turn(self, start: int) -> range:
        """The positions of the user's next consecutive messages from `start` on. It is empty if there are none."""
        end = len(self.utterances)
        first = next((at for at in range(start, end) if self.utterances[at].speaker == "user"), end)
        return range(first, next((at for at in range(first, end) if self.utterances[at].speaker == "agent"), end))


@dataclass(frozen=True)
class Turn:
    """All that a method may know when it replies. Nothing here leads to the reference."""

    id: str
    dialogue: str
    history: tuple[Utterance, ...]
    description: str | None = None
    emotion: str | None = None
    goal: str | None = None
    strategies: tuple[Label, ...] = ()
    emotions: tuple[Label, ...] = ()
    topics: tuple[Label, ...] = ()
    persona: str = DEFAULT_PERSONA
    """The agent's part in this task, as the first sentence of a prompt."""
    language: str = "English"
    omitted: int = 0
    """How many of the oldest utterances `transcript` and `messages` leave out to fit the model."""

    @property
    def query(self) -> str:
        """The latest thing the user said; empty if the user has not spoken."""
        return next((said.text for said in reversed(self.history) if said.speaker == "user"), "")

    @property
    def reply_length(self) -> str:
        """How long a reply to ask for, so that a prompt does not contradict its goal."""
        return "one short sentence" if BRIEFLY in (self.goal or "") else "one or two sentences"

    def background(self) -> str:
        """The situation, emotion, goal and any language but English, a line each. Absent fields are left out."""
        fields = {
            "User's situation": self.description,
            "User's emotion": self.emotion,
            "Your goal": self.goal,
            "Language of the replies": None if self.language == "English" else self.language,
        }
        return "\n".join(f"{name}: {value}" for name, value in fields.items() if value)

    def transcript(self) -> str:
        """The background and history as one text."""
        names = {"user": "User", "agent": "Assistant"}
        lines = "\n".join(f"{names[said.speaker]}: {said.text}" for said in self.history[self.omitted :])
        return "\n\n".join(part for part in (self.background(), lines) if part)

    def messages(self, instructions: str = "", request: str = "") -> list[Message]:
        """The background and history as chat messages.

        `instructions` opens the system message and should be the same for every turn, so that turns
        share their first tokens. `request` follows the history and holds whatever varies.
        """
        system = "\n\n".join(part for part in (instructions, self.background()) if part)
        messages = [Message(role="system", content=system)] if system else []
        for said in self.history[self.omitted :]:
            messages.append(Message(role="user" if said.speaker == "user" else "assistant", content=said.text))
        if request:
            messages.append(Message(role="user", content=request))
        return messages


@dataclass(frozen=True)
class Concept:
    """A tag in a reply, and the words that it governs."""

    name: str
    type: str = "unknown"
    """The list that it comes from, such as `emotion`, `strategy` or `topic`."""
    text: str = ""


@dataclass(frozen=True)
class Reply:
    """A method's answer. `response` holds only what the user would read."""

    response: str
    strategy: str | None = None
    emotion: str | None = None
    concepts: Sequence[Concept | str] = ()


@dataclass(frozen=True)
class Example:
    """A turn with the corpus's own reply, for scorers and trainers."""

    turn: Turn
    reference: str
    strategy: str | None = None
    user_strategy: str | None = None
    """The corpus's label for the user's message, if that comes directly before."""


@dataclass(frozen=True)
class Step:
    """A token that a model wrote, and the log-probabilities of the likeliest in its place.

    A token may be part of a character, so each is kept as its bytes, read as Latin-1.
    """

    token: str
    likeliest: tuple[tuple[str, float], ...]

    @classmethod
    def of(cls, token: bytes, likeliest: Iterable[tuple[bytes, float]]) -> "Step":
        possible = ((each.decode("latin-1"), value) for each, value in likeliest if value > IMPOSSIBLE)
        return cls(token.decode("latin-1"), tuple(possible))

    @property
    def written(self) -> bytes:
        return self.token.encode("latin-1")

    @property
    def chances(self) -> list[tuple[bytes, float]]:
        return [(each.encode("latin-1"), math.exp(min(value, 0))) for each, value in self.likeliest]


@dataclass(frozen=True)
class Completion:
    """What a model wrote. `text` includes the prefill, if the back end applied one."""

    text: str
    tokens: int
    stop_reason: StopReason = "end"
    prompt_tokens: int = 0
    truncated: bool = False
    """The back end dropped the prompt's oldest messages to fit the model."""
    reasoning: str = ""
    """What a reasoning model thought before `text`. It counts among `tokens`, and is never scored."""
    steps: tuple[Step, ...] = ()
    """The tokens after the prefill, if their probabilities were asked for and given."""


@dataclass(frozen=True)
class Call:
    """One model call, as a run folder keeps it."""

    role: str
    prompt: tuple[Message, ...]
    text: str
    prompt_tokens: int
    tokens: int = 0
    stop_reason: StopReason | None = None
    scores: dict[str, float] | None = None
    reasoning: str = ""
    format: Format | None = None
    """How the back end met the form, if the call had one."""
    steered: bool = False
    """Whether input embeddings were added to the prompt."""


@dataclass(frozen=True)
class Sample:
    """A reply beside its reference: one line of `samples.jsonl`, and what scorers read.

    In a simulated conversation the reference is empty.
    """

    id: str
    dialogue: str
    response: str
    reference: str
    strategy: str | None = None
    gold_strategy: str | None = None
    emotion: str | None = None
    concepts: tuple[Concept, ...] = ()
    flags: tuple[str, ...] = ()
    description: str | None = None
    user_emotion: str | None = None
    history: tuple[Utterance, ...] = ()
    calls: tuple[Call, ...] = ()
    user_strategy: str | None = None
    goal: str | None = None
    simulator_calls: tuple[Call, ...] = ()
    """The calls with which the environment answered this reply."""
    ending: str | None = None
    """Set on the last reply of a simulated conversation."""
    other_references: tuple[str, ...] = ()
    """Where a scored file gives several references, those after the first."""
    answer: str = ""
    """What the user said to this reply, in a simulated conversation."""
    reward: float | None = None
    """What the environment paid for it, if it pays and could tell."""
    details: dict[str, Any] = field(default_factory=dict, hash=False)
    """What else the environment recorded of this turn."""
    cluster: str | None = None
    """What its dialogue shares with others, such as a listing. Intervals and tests take those dialogues as one."""

    @property
    def turn(self) -> Turn:
        """The turn as a judge sees it."""
        return Turn(self.id, self.dialogue, self.history, self.description, self.user_emotion)


def clusters(samples: Iterable[Sample]) -> list[str]:
    """For each sample, the independent unit that it belongs to: its cluster, or else its dialogue."""
    return [sample.cluster or sample.dialogue for sample in samples]


@dataclass(frozen=True)
class Conversation:
    """A simulated conversation, as a scorer of whole conversations reads it."""

    id: str
    """The id of its case."""
    samples: tuple[Sample, ...]
    """One for each of the agent's replies."""

    @property
    def ending(self) -> str | None:
        return self.samples[-1].ending

    @property
    def reward(self) -> float | None:
        """The sum of what the environment paid. None if a reply has no reward, since that is not a reward of zero."""
        rewards = [sample.reward for sample in self.samples if sample.reward is not None]
        return sum(rewards) if len(rewards) == len(self.samples) else None

    @property
    def turn(self) -> Turn:
        """The whole conversation as a judge sees it, with the user's last words."""
        last = self.samples[-1]
        answer = [Utterance("user", last.answer)] if last.answer else []
        return replace(last.turn, history=(*last.history, Utterance("agent", last.response), *answer))
