"""How well raters agree with each other, and with a model."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import factorial
from statistics import fmean

from pydantic import BaseModel

from harness.judges.criteria import GRADES

ENOUGH_TO_AGREE = 10
ENOUGH_TO_CORRELATE = 3
MOST_FOR_EXACT_P = 8


class Agreement(BaseModel):
    """Means over the pairs of raters, each on the replies that both rated."""

    kappa: float | None
    weighted_kappa: float | None
    """With quadratic weights, so that 4 against 5 counts for less than 1 against 5."""
    pairs: int
    left_out: int
    """Pairs that share too few replies, or whose kappa is undefined because both gave one grade throughout."""
    fewest_shared: int


class Correlation(BaseModel):
    """Spearman's, between a model's rating of each reply and people's mean."""

    rho: float | None
    p: float | None
    n: int
    unscored: int
    """Replies that people rated and the model did not."""
    flags: list[str]


def agreement(raters: Sequence[Mapping[str, float]]) -> Agreement:
    """From each rater's grades by item."""
    from sklearn.metrics import cohen_kappa_score

    shared = [[(int(a[item]), int(b[item])) for item in a if item in b] for a, b in combinations(raters, 2)]
    # A rater who stopped after a row or two must not weigh as much as one who finished.
    enough = min(ENOUGH_TO_AGREE, max(map(len, shared), default=0))
    defined = [
        pairs for pairs in shared if len(pairs) >= enough and len({grade for pair in pairs for grade in pair}) > 1
    ]

    def mean_kappa(weights: str | None) -> float | None:
        kappas = [
            cohen_kappa_score(*zip(*pairs, strict=True), labels=list(GRADES), weights=weights) for pairs in defined
        ]
        return fmean(kappas) if kappas else None

    return Agreement(
        kappa=mean_kappa(None),
        weighted_kappa=mean_kappa("quadratic"),
        pairs=len(defined),
        left_out=sum(map(bool, shared)) - len(defined),
        fewest_shared=min(map(len, defined), default=0),
    )


def correlation(people: Mapping[str, float], model: Mapping[str, float], flags: Sequence[str]) -> Correlation:
    """Undefined where either side gave every reply the same rating."""
    from scipy.stats import PermutationMethod, pearsonr, rankdata, spearmanr

    items = [item for item in people if item in model]
    sides = [[side[item] for item in items] for side in (people, model)]
    rho = p = None
    if len(items) >= ENOUGH_TO_CORRELATE and all(len(set(side)) > 1 for side in sides):
        rho, p = map(float, spearmanr(*sides))
        if len(items) <= MOST_FOR_EXACT_P:  # the t approximation would give three replies in order a p of 0
            p = float(pearsonr(*map(rankdata, sides), method=PermutationMethod(factorial(MOST_FOR_EXACT_P))).pvalue)
    return Correlation(rho=rho, p=p, n=len(items), unscored=len(people) - len(items), flags=list(flags))
