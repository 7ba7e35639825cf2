"""How likely the responder found the reference, at the place where it wrote its own reply."""

from collections.abc import Sequence

import numpy as np

from harness.core.plugins import Role
from harness.core.records import Call, Sample
from harness.engine.asking import RESPONDER
from harness.engine.concurrency import gather
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Scoring, Statistic, are_simulated

MEASURED = Role("Writes the replies.", needs=("likelihood",))


@scorer("perplexity", better="lower", roles={RESPONDER: MEASURED})
async def perplexity(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The responder's perplexity of the reference, under the method's own prompt."""
    # Tokenisers differ, and with them the number of tokens, so each model gets a column of its own.
    signature = f"responder:{scoring._engine.backend(RESPONDER).label}|after:own-opening|end-token:no|agg:corpus"
    calls = [call for sample in samples for call in sample.calls if call.role == RESPONDER]
    if are_simulated(samples) or not calls or any(map(_may_steer, calls)):
        return Statistic.not_applicable(len(samples), signature)

    async def surprise(sample: Sample) -> tuple[float, float]:
        if not (place := _place_of_the_reply(sample)):
            return np.nan, np.nan
        log_prob, tokens = await scoring.model(RESPONDER, sample.id)._likelihood(*place, sample.reference.strip())
        return -log_prob, tokens

    counts = np.array(await gather(map(surprise, samples)), np.float64)
    failed = np.isnan(counts[:, 0])
    return Statistic(
        counts,
        lambda sums: np.exp(sums[..., 0] / sums[..., 1]),
        signature,
        (1, np.inf),
        int(failed.sum()),
        failed=failed,
    )


def _may_steer(call: Call) -> bool:
    """A run keeps no input embeddings, so such a prompt cannot be given again. They derive from a state, if read."""
    return call.steered or (call.stop_reason is None and call.scores is None)


def _place_of_the_reply(sample: Sample) -> tuple[Call, str] | None:
    """The last call in which the responder wrote the reply, and what it wrote before that, such as a strategy."""
    first_span = next((concept.text for concept in sample.concepts if concept.text), "")
    for said in filter(None, (sample.response, first_span)):
        for call in reversed(sample.calls):
            if call.role == RESPONDER and said in call.text:
                return call, call.text.rpartition(said)[0]
    return None
