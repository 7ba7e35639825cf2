"""Whether replies do what their strategies say."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from harness.core.options import Options
from harness.core.records import Sample
from harness.metrics.scorer import SCORERS, ScorerSpec
from harness.metrics.statistic import PERCENT, Scoring, Statistic
from harness.metrics.strategy_reader import adheres

ADHERENCE = "adherence"


def adherence(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """How often a reader that was fitted on the training split finds the claimed strategy in the reply."""
    reader = scoring._reader
    signature = f"{reader.signature if reader else 'reader:none'}|invalid:wrong|{PERCENT}"
    if not reader or all(sample.strategy is None for sample in samples):
        return Statistic.not_applicable(len(samples), signature)

    read = reader.read([sample.response for sample in samples])
    statistic = Statistic.mean(adheres([sample.strategy for sample in samples], read), signature, (0, 100), read)
    gold = [sample for sample in samples if sample.gold_strategy and sample.reference]
    people = adheres([each.gold_strategy for each in gold], reader.read([each.reference for each in gold]))
    return replace(statistic, ceiling=fmean(people) if people else None)


# It takes no rank, since a method that only ever asks questions would come first.
SCORERS.add(ScorerSpec(ADHERENCE, Options, adherence, "neither", {}, reads_corpus=True), adherence)
