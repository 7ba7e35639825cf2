"""What the engine asks of a back end. A request holds everything that shapes its answer."""

from dataclasses import dataclass

from harness.core.records import Message, Turn


@dataclass(frozen=True)
class Sampling:
    """How to generate one completion. Temperature 0 is greedy."""

    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    stop: tuple[str, ...] = ()
    seed: int | None = None

    def before_stop(self, text: str) -> str:
        """The text up to the first stop string in it."""
        return text[: min((text.index(stop) for stop in self.stop if stop in text), default=None)]


@dataclass(frozen=True)
class ConstrainedSampling(Sampling):
    """Generate only what fills a form. A back end gets the constraint that its capabilities name."""

    regex: str = ""
    """For `grammar`: all that may follow the prefill."""
    schema: str = ""
    """For `schema`: a JSON schema, as text, so that its fields keep their order."""


@dataclass(frozen=True)
class GenerateRequest:
    """Continue a chat. `prefill` starts the answer, and is only sent to back ends that can do that."""

    messages: tuple[Message, ...]
    sampling: Sampling
    prefill: str = ""


@dataclass(frozen=True)
class SteeredRequest(GenerateRequest):
    """Continue a chat with further input embeddings after its first token."""

    prefix: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class ReducedRequest(GenerateRequest):
    """Continue a chat without some of the sampling settings, which the model has rejected."""

    omit: tuple[str, ...] = ()


@dataclass(frozen=True)
class StateRequest:
    """Read the last layer's vector at the end of a prompt that leaves `reserve` tokens free."""

    messages: tuple[Message, ...]
    reserve: int


@dataclass(frozen=True)
class ChoiceRequest:
    """Score each of `choices` as the start of the answer."""

    messages: tuple[Message, ...]
    choices: tuple[str, ...]


@dataclass(frozen=True)
class ChoiceScores:
    """The mean raw logit of each choice's tokens."""

    scores: tuple[float, ...]
    prompt_tokens: int = 0
    truncated: bool = False


@dataclass(frozen=True)
class EmbedRequest:
    """Embed one text."""

    text: str


@dataclass(frozen=True)
class Embedding:
    """A vector: of length 1 for a text, and unscaled for a state."""

    vector: tuple[float, ...]
    prompt_tokens: int = 0
    truncated: bool = False


@dataclass(frozen=True)
class RateRequest:
    """Rate a reply on the dimensions of satisfaction."""

    turn: Turn
    response: str


@dataclass(frozen=True)
class RewardRequest:
    """Score a reply on the back end's own scale. `strategy` is the one that the method claims."""

    turn: Turn
    response: str
    strategy: str | None = None


@dataclass(frozen=True)
class Rewarded:
    """Named parts that add up to the reward, or None for a reply that could not be scored."""

    parts: dict[str, float] | None
    prompt_tokens: int = 0
    flags: tuple[str, ...] = ()
