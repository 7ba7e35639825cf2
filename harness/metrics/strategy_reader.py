"""Tell from a reply's words which strategy it follows, by a classifier that is fitted on the training split."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from harness.core.hashing import digest
from harness.core.typography import plain_text
from harness.data.dataset import Dataset
from harness.metrics.tokens import UNSPACED, WORD

MOST_UTTERANCES = 20_000  # more would add seconds to every run, and little accuracy
MANY_UTTERANCES = 1000

_WORD = regex.compile(rf"{WORD}|\?", regex.V1)
_SPACED_WORD = regex.compile(rf"(?={UNSPACED})\X|[\S--{UNSPACED}]+", regex.V1)

Labelled = tuple[tuple[str, str], ...]


def words(text: str) -> list[str]:
    """In lower case, with each question mark as a word."""
    return _WORD.findall(plain_text(text).lower())


def word_count(text: str) -> int:
    """By spaces, or by characters in a script that has none."""
    return len(_SPACED_WORD.findall(text))


def adheres(claimed: Sequence[str | None], read: Sequence[str | None]) -> list[float]:
    """100 for each reply that was read as it claims, and otherwise 0."""
    return [100.0 * (label is not None and label == claim) for claim, label in zip(claimed, read, strict=True)]


class StrategyReader:
    """Logistic regression on the TF-IDF of words and pairs. Classes are balanced, so that a rare strategy is found."""

    def __init__(self, labelled: Labelled) -> None:
        self._labelled = labelled
        self.signature = f"reader:tfidf-logistic#{digest(labelled)[:8]}"

    def read(self, replies: Sequence[str]) -> list[str | None]:
        """The likeliest strategy of each. A reply without words has none."""
        found = self._classifier.predict(replies) if replies else ()
        return [str(label) if words(reply) else None for reply, label in zip(replies, found, strict=True)]

    def chances(self, replies: Sequence[str], strategies: Sequence[str]) -> NDArray[np.float64]:
        """The probability that each reply follows the strategy beside it."""
        found = self._classifier.predict_proba(replies) if replies else np.zeros((0, 1))
        return np.asarray((found * (np.array(strategies, str)[:, None] == self._classifier.classes_)).sum(axis=1))

    @cached_property
    def _classifier(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        # No cap on the features: it would cut through ties, which processors sort in different ways.
        least = 2 if len(self._labelled) >= MANY_UTTERANCES else 1
        features = TfidfVectorizer(
            tokenizer=words, token_pattern=None, ngram_range=(1, 2), min_df=least, sublinear_tf=True
        )
        head = LogisticRegression(class_weight="balanced", max_iter=1000)
        return make_pipeline(features, head).fit(*zip(*self._labelled, strict=True))


def strategy_reader(dataset: Dataset) -> StrategyReader | None:
    """None unless the training split shows two strategies or more. It is fitted when it first reads."""
    dialogues = sorted(dataset.dialogues("train"), key=lambda dialogue: digest(dialogue.id))
    said = (each for dialogue in dialogues for each in dialogue.utterances if each.strategy and each.text.strip())
    labelled = tuple((each.text, str(each.strategy)) for each in said)[:MOST_UTTERANCES]
    return _shared(labelled) if len({label for text, label in labelled if words(text)}) > 1 else None


_shared = lru_cache(maxsize=4)(StrategyReader)  # a suite's runs, and a run's training and scoring, fit once
