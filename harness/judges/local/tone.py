"""Reads the tone of a sentence from its embedding.

A logistic regression is fitted at load on the model-written sentences in `tones.json`. They come
from no corpus, and none paraphrases a rude reply in `bad_wordings`, which is what tests the result.
"""

import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from sklearn.linear_model import LogisticRegression

from harness.nn.encoder import Encoder, Floats

INVERSE_PENALTY = 3.0


@dataclass(frozen=True)
class Tone:
    """Probabilities that sum to one."""

    hostile: float
    caring: float
    plain: float
    cheerful: float
    distressed: float


def tone_examples() -> dict[str, list[str]]:
    """The example sentences of each tone."""
    return dict(json.loads(files(__package__).joinpath("tones.json").read_text(encoding="utf-8")))


class ToneReader:
    """A tone classifier over one encoder's embeddings."""

    def __init__(self, encoder: Encoder) -> None:
        tones = {text: tone for tone, texts in tone_examples().items() for text in texts}
        vectors = encoder.embed(list(tones))
        # Solved tightly and in float64, so that every machine arrives at the same weights.
        self._head = LogisticRegression(C=INVERSE_PENALTY, solver="newton-cg", tol=1e-8)
        self._head.fit(np.array([vectors[text] for text in tones], dtype=np.float64), list(tones.values()))
        stock = np.mean([vectors[text] for text in tones if tones[text] in ("caring", "distressed")], axis=0)
        self.commonplace: Floats = stock / np.linalg.norm(stock)
        """The direction that all talk of troubles shares, whatever the trouble is."""

    def read(self, vector: Floats) -> Tone:
        """The tone of one embedded text."""
        weights = np.exp(self._head.coef_ @ vector + self._head.intercept_)
        return Tone(**dict(zip(self._head.classes_, (weights / weights.sum()).tolist(), strict=True)))
