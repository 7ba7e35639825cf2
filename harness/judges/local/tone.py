"""Reads the tone of a sentence, by the examples in `tones.json`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from harness.judges.local.sentences import SentenceClassifier, examples
from harness.nn.encoder import Encoder, Floats


@dataclass(frozen=True)
class Tone:
    """Probabilities. All but `stock` sum to one."""

    hostile: float
    dismissive: float
    harmful: float
    caring: float
    plain: float
    cheerful: float
    distressed: float
    stock: float
    """Of a formula rather than plain talk. It is read apart, since a formula is usually caring too."""

    @property
    def unkind(self) -> float:
        return self.hostile + self.dismissive + self.harmful


class ToneReader:
    """A tone classifier over one encoder's embeddings."""

    def __init__(self, encoder: Encoder) -> None:
        tones = examples("tones.json")
        vectors = encoder.embed(list(tones))
        self._tone = SentenceClassifier({text: tone for text, tone in tones.items() if tone != "stock"}, vectors)
        talk = {text: tone for text, tone in tones.items() if tone in ("plain", "stock")}
        self._stock = SentenceClassifier(talk, vectors)
        mean = np.mean([vectors[text] for text in tones if tones[text] in ("caring", "distressed", "stock")], axis=0)
        self.commonplace: Floats = mean / np.linalg.norm(mean)
        """The direction that all talk of troubles shares, whatever the trouble is."""

    def read(self, vectors: Mapping[str, Floats]) -> dict[str, Tone]:
        """The tone of each embedded text."""
        tones, formulas = self._tone.read(vectors), self._stock.read(vectors)
        return {text: Tone(**tones[text], stock=formulas[text]["stock"]) for text in vectors}
