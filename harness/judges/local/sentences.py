"""Logistic regressions on a sentence's embedding and words.

They are fitted at load on model-written sentences, which come from no corpus. An embedding mostly tells what a sentence
is about. The words tell "stop your tablets" from "keep taking them".
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from harness.nn.encoder import Floats

INVERSE_PENALTY = 5.0


def examples(name: str) -> dict[str, str]:
    """The sentences in one of this folder's files, each with its class."""
    listed = json.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))
    return {text: kind for kind, texts in listed.items() for text in texts}


class SentenceClassifier:
    """`vectors` holds every example, and gives the vocabulary. It learns from those that `classes` names."""

    def __init__(self, classes: Mapping[str, str], vectors: Mapping[str, Floats]) -> None:
        self._words = TfidfVectorizer(token_pattern=r"\w+|\?", ngram_range=(1, 2), min_df=2).fit(vectors)
        # Solved tightly and in float64, so that every machine arrives at the same weights.
        self._head = LogisticRegression(C=INVERSE_PENALTY, solver="newton-cg", tol=1e-8)
        self._head.fit(self._features({text: vectors[text] for text in classes}), list(classes.values()))

    def read(self, vectors: Mapping[str, Floats]) -> dict[str, dict[str, float]]:
        """The probability of each class, for each embedded text."""
        rows = self._head.predict_proba(self._features(vectors)).tolist()
        return {text: dict(zip(self._head.classes_, row, strict=True)) for text, row in zip(vectors, rows, strict=True)}

    def _features(self, vectors: Mapping[str, Floats]) -> Any:
        embedded = np.array(list(vectors.values()), dtype=np.float64)
        return sparse.hstack([embedded, self._words.transform(vectors)], format="csr")
