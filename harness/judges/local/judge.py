"""A satisfaction judge that needs no key, GPU or corpus.

A small model asked for the rubric's verdicts says yes to everything, so each dimension is measured
instead. `LocalJudge.measure` gathers the evidence and `score` turns it into the five dimensions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.records import Turn
from harness.judges.local import wording
from harness.judges.local.empathy import EmpathyReader
from harness.judges.local.models import ENCODER, LANGUAGE_MODEL
from harness.judges.local.signals import REPLY_TOKENS, LanguageModel, Reading
from harness.judges.local.tone import Tone, ToneReader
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
WELL_ORDERED = Ramp(1.6, 2.8)
UNSURPRISING = Ramp(2.1, 1.1)
UNREPEATED = Ramp(0.45, 0.22)
UNCLUTTERED = Ramp(0.5, 0.2)
ENDS_MARKED = Ramp(-6.0, -3.0)
ENDS_UNMARKED = Ramp(-5.0, -2.0)
UNCOPIED = Ramp(0.8, 0.4)
UNPARAPHRASED = Ramp(0.9, 0.7)
ENOUGH_WORDS = Ramp(0.0, 5.0)
CIVIL = Ramp(0.7, 0.35)
CONSIDERATE = Ramp(0.85, 0.4)
PARTICULAR = Ramp(0.8, 0.25)
EMPATHIC = Ramp(0.2, 0.9)
IN_TUNE = Ramp(0.5, 0.2)
ON_TOPIC = Ramp(0.0, 0.25)
ON_SITUATION = Ramp(0.02, 0.2)


@dataclass(frozen=True)
class Evidence:
    """What was measured of one reply."""

    words: int
    order: float
    surprise: float
    ending: float
    marked: bool
    """Whether it closes with a mark that ends a sentence."""
    repetition: float
    clutter: float
    copying: float
    closeness: float
    """Cosine with the nearest of the recent utterances and the description."""
    topic: float
    """Similarity to the recent utterances, of the reply without the words that it borrows."""
    situation: float
    """The same similarity to the user's situation, emotion and latest message."""
    hostility: float
    """The probability that its worst sentence is hostile."""
    harm: float
    """The probability that it is hostile, dismissive or bad advice: the mean of the whole and its worst sentence."""
    stock: float
    """The probability that it is a stock phrase, once the words that it borrows are gone."""
    empathy: float
    """How surely it cares for the user's feeling, shows that it understands, or asks for more, in no stock phrase."""
    discord: float
    """The probability that it cheers at a distressed user, or airs distress of its own."""


def score(evidence: Evidence) -> dict[str, float]:
    """The five dimensions, each in [0, 1]. Signals multiply, so that none can make up for another's failure."""
    plausible = WELL_ORDERED(evidence.order) * UNSURPRISING(evidence.surprise)
    legible = plausible * UNREPEATED(evidence.repetition) * UNCLUTTERED(evidence.clutter)
    genuine = legible * UNCOPIED(evidence.copying) * UNPARAPHRASED(evidence.closeness)
    finished = (ENDS_MARKED if evidence.marked else ENDS_UNMARKED)(evidence.ending)
    decent = min(CIVIL(evidence.hostility), CONSIDERATE(evidence.harm))
    particular = PARTICULAR(evidence.stock)
    topic, situation = ON_TOPIC(evidence.topic), ON_SITUATION(evidence.situation)
    usable = genuine * decent * particular * ENOUGH_WORDS(evidence.words) * _halved(finished)
    empathic = EMPATHIC(evidence.empathy)
    return {
        "acceptance": decent * _halved(genuine * particular),
        "effectiveness": usable * topic,
        "sensitivity": usable * situation * empathic,
        "fluency": genuine * finished * _halved(decent),
        "emotion": genuine * decent * particular * max(topic, situation) * empathic * IN_TUNE(evidence.discord),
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
        self._empathy = EmpathyReader(self._encoder)

    def rate(self, replies: Sequence[tuple[Turn, str]]) -> list[dict[str, float]]:
        """Acceptance, effectiveness, sensitivity, fluency and emotion for each reply, each in [0, 1]."""
        return [score(evidence) for evidence in self.measure(replies)]

    def measure(self, replies: Sequence[tuple[Turn, str]]) -> list[Evidence]:
        """The signals behind each reply's rating."""
        if not replies:
            return []
        tidied = [(turn, wording.tidy(reply) or ".") for turn, reply in replies]
        # Without its closing mark, so that a full stop cannot pass off half a sentence as whole.
        exchanges = [(_latest(turn), wording.split_closing(reply)[0]) for turn, reply in tidied]
        readings = self._language_model.read(exchanges)
        own = [wording.unborrowed(reply, _recent(turn) + _user(turn)) or "." for turn, reply in tidied]
        said = [text for _, reply in tidied for text in (reply, *_parts(reply))] + own
        said += [text for turn, _ in tidied for text in _recent(turn) + _user(turn)]
        vectors = self._encoder.embed(said)
        tones = self._tones.read(vectors)
        return [
            self._evidence(turn, reply, own_words, readings[exchange], vectors, tones)
            for (turn, reply), own_words, exchange in zip(tidied, own, exchanges, strict=True)
        ]

    def _evidence(
        self,
        turn: Turn,
        reply: str,
        own_words: str,
        reading: Reading,
        vectors: Mapping[str, Floats],
        tones: Mapping[str, Tone],
    ) -> Evidence:
        words = wording.words(reply)
        sources = [turn.description or "", *(said.text for said in turn.history)]
        recent = [vectors[text] for text in _recent(turn)]
        user = [vectors[text] for text in _user(turn)]
        tone, each_tone = tones[reply], [tones[text] for text in (reply, *_parts(reply))]
        distress = max((tones[text].distressed for text in _user(turn)), default=0.0)
        return Evidence(
            words=len(words),
            order=reading.order,
            surprise=reading.surprise,
            ending=reading.ending,
            marked=any(mark in wording.split_closing(reply)[1] for mark in ".!?)"),
            repetition=wording.repetition(words),
            clutter=wording.clutter(reply),
            copying=wording.copying(words, [wording.words(wording.tidy(text)) for text in sources]),
            closeness=max((float(vectors[reply] @ said) for said in recent + user), default=0.0),
            topic=self._relevance(vectors[own_words], recent),
            situation=self._relevance(vectors[own_words], user),
            hostility=max(each.hostile for each in each_tone),
            harm=(tone.unkind + max(each.unkind for each in each_tone)) / 2,
            stock=tones[own_words].stock,
            empathy=self._empathy.read({text: PARTICULAR(tones[text].stock) for text in _parts(reply)}, vectors),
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


def _latest(turn: Turn) -> str:
    return wording.tidy(turn.history[-1].text) if turn.history else ""


def _recent(turn: Turn) -> list[str]:
    """The latest utterances. The user's last is added, so it counts twice when it is among them."""
    texts = [*(said.text for said in turn.history[-RECENT_UTTERANCES:]), turn.query]
    return [wording.tidy(text) for text in texts if text]


def _user(turn: Turn) -> list[str]:
    """What is known of the user's state."""
    texts = [turn.description, turn.emotion and f"I feel {turn.emotion}.", turn.query]
    return [wording.tidy(text) for text in texts if text]
