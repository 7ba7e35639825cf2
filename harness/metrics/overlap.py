"""Overlap with the reference, under the `esconv` convention and the `sentence` convention."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import islice

import numpy as np

from harness.core.records import Sample
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Array, Scoring, Statistic, are_simulated
from harness.metrics.tokens import Tokeniser

PERCENT = (0.0, 100.0)
Tokens = Sequence[str]
Pair = tuple[Tokens, Sequence[Tokens]]
"""A reply and its references."""
Score = Callable[[Sequence[Sample], Scoring], Statistic]


def _against_references(score: Score) -> Score:
    """A simulated conversation has nothing to overlap with, which is not a score of zero."""

    @wraps(score)
    def guarded(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
        statistic = score(samples, scoring)
        return Statistic.not_applicable(len(samples), statistic.signature) if are_simulated(samples) else statistic

    return guarded


@scorer("bleu2", better="higher")
@_against_references
def bleu2(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Corpus BLEU-2 on lower-cased NLTK words, as the ESConv code computes it."""
    signature = f"{scoring.tokens.words.signature}|smooth:nltk3|agg:corpus|scale:100"
    return Statistic(_bleu_counts(_pairs(samples, scoring.tokens.words)), _bleu, signature, PERCENT)


@scorer("bleu2/sentence", better="higher")
@_against_references
def sentence_bleu2(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The mean of each reply's BLEU-2, split on spaces with case kept."""
    tokeniser = scoring.tokens.spaced
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = _bleu(_bleu_counts(_pairs(samples, tokeniser)))
    return Statistic.mean(scores.tolist(), f"{tokeniser.signature}|smooth:nltk3|agg:mean|scale:100", PERCENT)


@scorer("rouge_l", better="higher")
@_against_references
def rouge_l(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Mean ROUGE-L with beta 1.2 on lower-cased NLTK words."""
    signature = f"{scoring.tokens.words.signature}|beta:1.2|agg:mean|scale:100"
    return Statistic.mean(_rouge(_pairs(samples, scoring.tokens.words), beta=1.2), signature, PERCENT)


@scorer("rouge_l/sentence", better="higher")
@_against_references
def sentence_rouge_l(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Mean ROUGE-L with beta 1 on lower-cased letters and digits, as rouge-score computes it."""
    tokeniser = scoring.tokens.alphanumeric
    signature = f"{tokeniser.signature}|beta:1|agg:mean|scale:100"
    # Of several references, rouge-score takes the best one.
    scores = [max(_rouge([(reply, [each]) for each in gold], beta=1)) for reply, gold in _pairs(samples, tokeniser)]
    return Statistic.mean(scores, signature, PERCENT)


@scorer("cider", better="higher")
@_against_references
def cider(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """CIDEr-D, with document frequencies from all the evaluated references."""
    from pycocoevalcap.cider.cider import Cider

    signature = f"{scoring.tokens.words.signature}|variant:cider-d|df:evaluated|agg:mean|scale:100"
    pairs = _pairs(samples, scoring.tokens.words)
    if len({frozenset(map(tuple, gold)) for _, gold in pairs}) < 2:
        return Statistic.not_applicable(len(samples), signature)  # every weight would be zero
    references = {index: list(map(" ".join, gold)) for index, (_, gold) in enumerate(pairs)}
    responses = {index: [" ".join(response)] for index, (response, _) in enumerate(pairs)}
    return Statistic.mean((100 * Cider().compute_score(references, responses)[1]).tolist(), signature, (0, 1000))


def _pairs(samples: Sequence[Sample], tokeniser: Tokeniser) -> list[Pair]:
    responses = tokeniser.split_all([sample.response for sample in samples])
    gold = iter(tokeniser.split_all([text for each in samples for text in (each.reference, *each.other_references)]))
    references = (list(islice(gold, 1 + len(sample.other_references))) for sample in samples)
    return list(zip(responses, references, strict=True))


def _bleu_counts(pairs: Sequence[Pair]) -> Array:
    """Per turn: clipped matches and totals of unigrams and of bigrams, then both lengths."""
    from nltk.translate.bleu_score import closest_ref_length, modified_precision

    rows = []
    for response, references in pairs:
        one, two = (modified_precision(references, response, order) for order in (1, 2))
        lengths = len(response), closest_ref_length(references, len(response))
        rows.append((one.numerator, one.denominator, two.numerator, two.denominator, *lengths))
    return np.array(rows, np.float64)


def _bleu(sums: Array) -> Array:
    """NLTK's BLEU-2 with smoothing method 3, for many sets of counts at once."""
    unigram_hits, unigrams, bigram_hits, bigrams, length, reference_length = np.moveaxis(sums, -1, 0)
    precision = np.sqrt(unigram_hits / unigrams * np.where(bigram_hits > 0, bigram_hits, 0.5) / bigrams)
    brevity = np.exp(np.minimum(0, 1 - reference_length / length))
    return np.where(unigram_hits > 0, 100 * brevity * precision, 0.0)


def _rouge(pairs: Sequence[Pair], beta: float) -> list[float]:
    from pycocoevalcap.rouge.rouge import Rouge

    rouge = Rouge()
    rouge.beta = beta
    return [
        100 * rouge.calc_score([" ".join(response)], list(map(" ".join, gold))) if response and any(gold) else 0.0
        for response, gold in pairs
    ]
