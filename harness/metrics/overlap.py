"""Overlap with the reference, under the `esconv` convention and the `sentence` convention."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from itertools import islice

import numpy as np

from harness.core.errors import ConfigError
from harness.core.options import Options
from harness.core.records import Sample
from harness.metrics.scorer import SCORERS, ScorerSpec, scorer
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


def _corpus_bleu(order: int) -> Score:
    def bleu(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
        signature = f"{scoring.tokens.words.signature}|smooth:nltk3|agg:corpus|scale:100"
        return Statistic(_bleu_counts(_pairs(samples, scoring.tokens.words), order), _bleu, signature, PERCENT)

    bleu.__doc__ = f"Corpus BLEU-{order} on lower-cased NLTK words, as the ESConv code computes it."
    return _against_references(bleu)


for _order in (1, 2, 3, 4):
    scorer(f"bleu{_order}", better="higher")(_corpus_bleu(_order))


@scorer("bleu2/sentence", better="higher")
@_against_references
def sentence_bleu2(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The mean of each reply's BLEU-2, split on spaces with case kept."""
    tokeniser = scoring.tokens.spaced
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = _bleu(_bleu_counts(_pairs(samples, tokeniser), 2))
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


@_against_references
def meteor(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The mean of NLTK's METEOR, which also matches English stems and WordNet's synonyms."""
    from nltk.corpus import wordnet
    from nltk.translate.meteor_score import meteor_score

    signature = f"{scoring.tokens.words.signature}|variant:meteor-nltk|agg:mean|scale:100"
    pairs = _pairs(samples, scoring.tokens.words)
    scores = [100 * meteor_score(gold, reply, wordnet=wordnet) for reply, gold in pairs]
    return Statistic.mean(scores, signature, PERCENT)


def _require_wordnet(*_: object) -> None:
    from nltk.corpus import wordnet

    try:
        wordnet.synsets("help")
    except LookupError as error:
        raise ConfigError("METEOR needs WordNet. Run: python -m nltk.downloader wordnet") from error


SCORERS.add(ScorerSpec("meteor", Options, meteor, "higher", {}, check=_require_wordnet), meteor)


def _pairs(samples: Sequence[Sample], tokeniser: Tokeniser) -> list[Pair]:
    responses = tokeniser.split_all([sample.response for sample in samples])
    gold = iter(tokeniser.split_all([text for each in samples for text in (each.reference, *each.other_references)]))
    references = (list(islice(gold, 1 + len(sample.other_references))) for sample in samples)
    return list(zip(responses, references, strict=True))


def _bleu_counts(pairs: Sequence[Pair], order: int) -> Array:
    """Per turn: clipped matches and totals of the n-grams of each order, then both lengths."""
    from nltk.translate.bleu_score import closest_ref_length

    rows = []
    for response, references in pairs:
        shares = (_clipped(tuple(response), tuple(map(tuple, references)), n) for n in range(1, order + 1))
        lengths = len(response), closest_ref_length(references, len(response))
        rows.append((*(count for share in shares for count in share), *lengths))
    return np.array(rows, np.float64)


@lru_cache(maxsize=2**17)  # every order of BLEU counts the lower ones too
def _clipped(response: Tokens, references: Sequence[Tokens], n: int) -> tuple[int, int]:
    from nltk.translate.bleu_score import modified_precision

    share = modified_precision(references, response, n)
    return share.numerator, share.denominator


def _bleu(sums: Array) -> Array:
    """NLTK's BLEU with smoothing method 3, for many sets of counts at once."""
    hits, totals, length, reference_length = sums[..., :-2:2], sums[..., 1:-2:2], sums[..., -2], sums[..., -1]
    smoothed = np.where(hits > 0, hits, 0.5 ** np.cumsum(hits == 0, axis=-1))
    precision = np.prod(smoothed / totals, axis=-1) ** (1 / hits.shape[-1])
    brevity = np.exp(np.minimum(0, 1 - reference_length / length))
    return np.where(hits[..., 0] > 0, 100 * brevity * precision, 0.0)


def _rouge(pairs: Sequence[Pair], beta: float) -> list[float]:
    from pycocoevalcap.rouge.rouge import Rouge

    rouge = Rouge()
    rouge.beta = beta
    return [
        100 * rouge.calc_score([" ".join(response)], list(map(" ".join, gold))) if response and any(gold) else 0.0
        for response, gold in pairs
    ]
