"""Reads how far a reply turns towards the user, by the examples in `empathy.json`.

The three ways of doing so are those of Sharma et al. (2020): emotional reactions, interpretations and explorations.
The other examples advise, talk of the speaker, or stay detached.
"""

from collections.abc import Mapping

from harness.judges.local.sentences import SentenceClassifier, examples
from harness.nn.encoder import Encoder, Floats

WEIGHTS = {"feeling": 2.0, "understanding": 1.0, "exploring": 1.0}


class EmpathyReader:
    def __init__(self, encoder: Encoder) -> None:
        kinds = examples("empathy.json")
        self._classifier = SentenceClassifier(kinds, encoder.embed(list(kinds)))

    def read(self, sentences: Mapping[str, float], vectors: Mapping[str, Floats]) -> float:
        """Of a reply's sentences, each with how far it counts. Each way is read from its best sentence."""
        found = self._classifier.read({text: vectors[text] for text in sentences})
        best = {way: max(share * found[text][way] for text, share in sentences.items()) for way in WEIGHTS}
        return sum(WEIGHTS[way] * best[way] for way in WEIGHTS)
