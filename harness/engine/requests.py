"""What the engine asks of a back end. A request holds everything that shapes its answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from harness.core.records import Message, Turn

CONSTRAINT, PROBABILITIES = "constraint", "probabilities"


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
    """Fill in a form. A back end gets only the extras that its capabilities name."""

    regex: str = ""
    """For `grammar`: all that may follow the prefill."""
    schema: str = ""
    """For `schema`: a JSON schema, as text, so that its fields keep their order."""
    alternatives: int = 0
    """For `probabilities`: how many of the likeliest tokens to give at each step."""


def extras_of(sampling: Sampling) -> frozenset[str]:
    """What a call asks for that a server may refuse, and that it can do without."""
    if not isinstance(sampling, ConstrainedSampling):
        return frozenset()
    asked = {CONSTRAINT: sampling.regex or sampling.schema, PROBABILITIES: sampling.alternatives}
    return frozenset(filter(asked.get, asked))


def with_only(sampling: Sampling, extras: Collection[str]) -> Sampling:
    if isinstance(sampling, ConstrainedSampling):
        sampling = sampling if CONSTRAINT in extras else replace(sampling, regex="", schema="")
        sampling = sampling if PROBABILITIES in extras else replace(sampling, alternatives=0)
    return sampling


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
class LikelihoodRequest:
    """How likely an answer that begins with `opening` is to go on with `text`."""

    messages: tuple[Message, ...]
    opening: str
    text: str


@dataclass(frozen=True)
class Likelihood:
    """The sum over the text's tokens, and how many those are."""

    log_prob: float
    count: int
    prompt_tokens: int = 0


@dataclass(frozen=True)
class MatchRequest:
    """Match each token of a text to its nearest in the other, by their vectors in one layer."""

    candidate: str
    reference: str
    layer: int


@dataclass(frozen=True)
class Matched:
    """The mean cosine over the candidate's tokens, and over the reference's."""

    precision: float
    recall: float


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
