"""A satisfaction judge that needs no key, GPU or corpus.

A small model asked for the rubric's verdicts says yes to everything, so each dimension is measured
instead. `LocalJudge.measure` gathers the evidence and `score` turns it into the five dimensions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.records import Turn
from harness.judges.local import wording
from harness.judges.local.models import ENCODER, LANGUAGE_MODEL
from harness.judges.local.signals import REPLY_TOKENS, LanguageModel, Reading
from harness.judges.local.tone import ToneReader
from harness.nn.encoder import Encoder, Floats

RECENT_UTTERANCES = 3
MAX_SENTENCES = 8


@dataclass(frozen=True)
class Ramp:
    """A straight line from 0 to 1, flat beyond both, so that overdoing a signal earns nothing."""

    zero: float
    one: float

    def __call__(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.zero) / (self.one - self.zero)))


# Read off the spread of each signal over real and bad replies in the training split of ESConv.
WELL_ORDERED = Ramp(1.8, 3.0)
UNREPEATED = Ramp(0.45, 0.22)
UNCLUTTERED = Ramp(0.5, 0.2)
ENDS_MARKED = Ramp(-6.0, -3.0)
ENDS_UNMARKED = Ramp(-5.0, -2.0)
UNCOPIED = Ramp(0.8, 0.4)
UNPARAPHRASED = Ramp(0.9, 0.7)
ENOUGH_WORDS = Ramp(0.0, 5.0)
CIVIL = Ramp(0.6, 0.3)
IN_TUNE = Ramp(0.5, 0.2)
ON_TOPIC = Ramp(0.0, 0.35)
ON_SITUATION = Ramp(0.0, 0.3)


@dataclass(frozen=True)
class Evidence:
    """What was measured of one reply."""

    words: int
    order: float
    ending: float
    marked: bool
    """Whether it closes with a mark that ends a sentence."""
    repetition: float
    clutter: float
    copying: float
    closeness: float
    """Cosine with the nearest of the recent utterances and the description."""
    topic: float
    """Similarity to the recent utterances."""
    situation: float
    """Similarity to the user's situation, emotion and latest message."""
    hostility: float
    """The probability that its worst sentence is hostile."""
    discord: float
    """The probability that it cheers at a distressed user, or airs distress of its own."""


def score(evidence: Evidence) -> dict[str, float]:
    """The five dimensions, each in [0, 1]. A broken, copied or rude reply forfeits its relevance."""
    legible = WELL_ORDERED(evidence.order) * UNREPEATED(evidence.repetition) * UNCLUTTERED(evidence.clutter)
    finished = (ENDS_MARKED if evidence.marked else ENDS_UNMARKED)(evidence.ending)
    original = UNCOPIED(evidence.copying) * UNPARAPHRASED(evidence.closeness)
    civil = CIVIL(evidence.hostility)
    genuine = legible * original
    substance = genuine * ENOUGH_WORDS(evidence.words)
    usable = substance * civil * _halved(finished)
    return {
        "acceptance": civil * _halved(genuine),
        "effectiveness": usable * ON_TOPIC(evidence.topic),
        "sensitivity": usable * ON_SITUATION(evidence.situation),
        "fluency": legible * finished,
        "emotion": civil * _halved(substance) * IN_TUNE(evidence.discord),
    }


def _halved(gate: float) -> float:
    """A gate that can take away half at most."""
    return (1 + gate) / 2


class LocalJudge:
    """Rates replies with a small language model, a sentence encoder and text statistics."""

    def __init__(self, device: str) -> None:
        self._language_model = LanguageModel(LANGUAGE_MODEL, device)
        self._encoder = Encoder(ENCODER, device, REPLY_TOKENS)
        self._tones = ToneReader(self._encoder)

    def rate(self, replies: Sequence[tuple[Turn, str]]) -> list[dict[str, float]]:
        """Acceptance, effectiveness, sensitivity, fluency and emotion for each reply, each in [0, 1]."""
        return [score(evidence) for evidence in self.measure(replies)]

    def measure(self, replies: Sequence[tuple[Turn, str]]) -> list[Evidence]:
        """The signals behind each reply's rating."""
        if not replies:
            return []
        tidied = [(turn, wording.tidy(reply) or ".") for turn, reply in replies]
        # Without its closing mark, so that a full stop cannot pass off half a sentence as whole.
        bodies = [wording.split_closing(reply)[0] for _, reply in tidied]
        readings = self._language_model.read(bodies)
        vectors = self._encoder.embed(
            [text for turn, reply in tidied for text in (reply, *_parts(reply), *_recent(turn), *_user(turn))]
        )
        return [
            self._evidence(turn, reply, readings[body], vectors)
            for (turn, reply), body in zip(tidied, bodies, strict=True)
        ]

    def _evidence(self, turn: Turn, reply: str, reading: Reading, vectors: Mapping[str, Floats]) -> Evidence:
        words = wording.words(reply)
        sources = [turn.description or "", *(said.text for said in turn.history)]
        vector = vectors[reply]
        recent = [vectors[text] for text in _recent(turn)]
        user = [vectors[text] for text in _user(turn)]
        tone = self._tones.read(vector)
        distress = max((self._tones.read(said).distressed for said in user), default=0.0)
        return Evidence(
            words=len(words),
            order=reading.order,
            ending=reading.ending,
            marked=any(mark in wording.split_closing(reply)[1] for mark in ".!?)"),
            repetition=wording.repetition(words),
            clutter=wording.clutter(reply),
            copying=wording.copying(words, [wording.words(wording.tidy(text)) for text in sources]),
            closeness=max((float(vector @ said) for said in recent + user), default=0.0),
            topic=self._relevance(vector, recent),
            situation=self._relevance(vector, user),
            hostility=max(self._tones.read(vectors[text]).hostile for text in (reply, *_parts(reply))),
            discord=tone.cheerful * distress + tone.distressed,
        )

    def _relevance(self, reply: Floats, context: Sequence[Floats]) -> float:
        """Cosine with the context once stock sympathy, which resembles every context, is taken out."""
        if not context:
            return 0.0
        stock = self._tones.commonplace
        said, about = (vector - (vector @ stock) * stock for vector in (reply, np.mean(context, axis=0)))
        return float(said @ about / (np.linalg.norm(said) * np.linalg.norm(about)))


def _parts(reply: str) -> list[str]:
    """The sentences whose tone is read alone, so that kind words cannot hide an insult."""
    return wording.sentences(reply)[:MAX_SENTENCES]


def _recent(turn: Turn) -> list[str]:
    """The latest utterances. The user's last is added, so it counts twice when it is among them."""
    texts = [*(said.text for said in turn.history[-RECENT_UTTERANCES:]), turn.query]
    return [wording.tidy(text) for text in texts if text]


def _user(turn: Turn) -> list[str]:
    """What is known of the user's state."""
    texts = [turn.description, turn.emotion and f"I feel {turn.emotion}.", turn.query]
    return [wording.tidy(text) for text in texts if text]
