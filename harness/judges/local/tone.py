"""Reads the tone of a sentence from its embedding and its words.

Two logistic regressions are fitted at load on the model-written sentences in `tones.json`, which come from no corpus.
An embedding mostly tells what a sentence is about. The words tell "stop your tablets" from "keep taking them".
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from harness.nn.encoder import Encoder, Floats

INVERSE_PENALTY = 5.0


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


def tone_examples() -> dict[str, list[str]]:
    """The example sentences of each tone."""
    return dict(json.loads(files(__package__).joinpath("tones.json").read_text(encoding="utf-8")))


class ToneReader:
    """A tone classifier over one encoder's embeddings."""

    def __init__(self, encoder: Encoder) -> None:
        tones = {text: tone for tone, texts in tone_examples().items() for text in texts}
        vectors = encoder.embed(list(tones))
        self._words = TfidfVectorizer(token_pattern=r"\w+|\?", ngram_range=(1, 2), min_df=2).fit(tones)
        self._tone = self._fit({text: tone for text, tone in tones.items() if tone != "stock"}, vectors)
        self._stock = self._fit({text: tone for text, tone in tones.items() if tone in ("plain", "stock")}, vectors)
        mean = np.mean([vectors[text] for text in tones if tones[text] in ("caring", "distressed", "stock")], axis=0)
        self.commonplace: Floats = mean / np.linalg.norm(mean)
        """The direction that all talk of troubles shares, whatever the trouble is."""

    def read(self, vectors: Mapping[str, Floats]) -> dict[str, Tone]:
        """The tone of each embedded text."""
        features = self._features(list(vectors), vectors)
        found = np.column_stack([self._tone.predict_proba(features), self._stock.predict_proba(features)[:, 1]])
        names = [*self._tone.classes_, "stock"]
        return {
            text: Tone(**dict(zip(names, row, strict=True))) for text, row in zip(vectors, found.tolist(), strict=True)
        }

    def _fit(self, tones: Mapping[str, str], vectors: Mapping[str, Floats]) -> LogisticRegression:
        # Solved tightly and in float64, so that every machine arrives at the same weights.
        head = LogisticRegression(C=INVERSE_PENALTY, solver="newton-cg", tol=1e-8)
        return head.fit(self._features(list(tones), vectors), list(tones.values()))

    def _features(self, texts: Sequence[str], vectors: Mapping[str, Floats]) -> Any:
        embedded = np.array([vectors[text] for text in texts], dtype=np.float64)
        return sparse.hstack([embedded, self._words.transform(texts)], format="csr")
