"""BERTScore, with the defaults of the `bert-score` package: no idf weights and no rescaling."""

from collections.abc import Mapping, Sequence

from harness.core.errors import ConfigError
from harness.core.options import Options
from harness.core.plugins import Role
from harness.core.records import Sample
from harness.core.settings import ScoreOptions
from harness.core.typography import PLAIN, plain_text
from harness.engine.backend import Backend
from harness.engine.concurrency import gather
from harness.metrics.scorer import SCORERS, ScorerSpec
from harness.metrics.statistic import PERCENT, Scoring, Statistic, are_simulated

BERTSCORE = "bertscore"
ENCODER = Role("The encoder behind BERTScore.", needs=("match",), default="FacebookAI/roberta-large")
LAYERS = {
    "roberta-large": 17,
    "roberta-base": 10,
    "distilroberta-base": 5,
    "bert-base-uncased": 9,
    "distilbert-base-uncased": 5,
    "bert-base-multilingual-cased": 9,
    "bert-base-chinese": 8,
    "xlm-roberta-base": 9,
    "xlm-roberta-large": 17,
}
"""The layer that the package reads in each model."""


async def bertscore(samples: Sequence[Sample], scoring: Scoring) -> dict[str, Statistic]:
    """BERTScore's F1 with the reference, and its precision and recall."""
    layer = _layer(scoring._engine.backend(BERTSCORE), scoring.options)
    signature = f"{BERTSCORE}:{scoring.describe(BERTSCORE)}|layer:{layer}|idf:no|{PLAIN}|agg:mean|{PERCENT}"
    if are_simulated(samples):
        return {"": Statistic.not_applicable(len(samples), signature)}

    async def best(sample: Sample) -> list[float]:
        """Of several references, the package takes the best of each measure."""
        encoder, reply = scoring.model(BERTSCORE, sample.id), plain_text(sample.response).strip()
        references = (plain_text(each).strip() for each in (sample.reference, *sample.other_references))
        matches = await gather(encoder._match(reply, each, layer) for each in references)
        measures = [(2 * p * r / (p + r) if p + r else 0, p, r) for p, r in matches]
        return [100 * max(column) for column in zip(*measures, strict=True)]

    columns = zip(*await gather(map(best, samples)), strict=True)
    parts = zip(("", "precision", "recall"), columns, strict=True)
    return {part: Statistic.mean(values, signature, (0, 100)) for part, values in parts}


def _layer(encoder: Backend, options: ScoreOptions) -> int:
    if layer := options.bertscore_layer or LAYERS.get(encoder.label.rpartition("/")[2]):
        return layer
    raise ConfigError(
        f"No layer is known for BERTScore on {encoder.label}. Choose one with --set score.bertscore_layer=N, "
        f"or name one of these with --role {BERTSCORE}=MODEL: {', '.join(LAYERS)}."
    )


def _check(backends: Mapping[str, Backend], options: ScoreOptions) -> None:
    layer, layers = _layer(backends[BERTSCORE], options), backends[BERTSCORE].shape().layers
    if layer > layers:
        raise ConfigError(f"score.bertscore_layer is {layer}, but {backends[BERTSCORE].label} has {layers} layers.")


SCORERS.add(ScorerSpec(BERTSCORE, Options, bertscore, "higher", {BERTSCORE: ENCODER}, check=_check), bertscore)
