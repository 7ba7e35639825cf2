"""How simulated conversations went. A conversation's own value stands on its last reply."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from harness.core.records import Sample
from harness.core.typography import PLAIN, plain_text
from harness.metrics.diversity import length
from harness.metrics.satisfaction import JUDGE, satisfaction
from harness.metrics.scorer import scorer
from harness.metrics.statistic import PER_CONVERSATION, Scoring, Statistic, are_simulated, mean_where, turn_values

PERCENT = (0, 100)


@scorer("avg_len", better="neither")
def avg_len(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Mean words per agent reply, pooled over the conversations, without tags."""
    return length(samples, scoring)


@scorer("rounds", better="higher")
def rounds(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Agent replies per simulated conversation."""
    return _per_conversation(samples, len, "agent-replies", (1, np.inf))


@scorer("hit_cap", better="neither")
def hit_cap(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of simulated conversations that the cap on replies ended."""
    return _per_conversation(samples, lambda replies: 100 * (replies[-1].ending == "cap"), "scale:100", PERCENT)


@scorer("reached_target", better="higher")
def reached_target(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of simulated conversations in which a reply holds the goal as whole words."""

    def reached(replies: Sequence[Sample]) -> float:
        words = r"\s+".join(map(re.escape, plain_text(replies[0].goal or "").split()))
        goal = re.compile(rf"(?<!\w){words}(?!\w)", re.IGNORECASE)
        return 100 * any(goal.search(plain_text(each.response)) for each in replies)

    with_goals = [sample if sample.goal else replace(sample, ending=None) for sample in samples]
    return _per_conversation(with_goals, reached, f"match:whole-words|case:ignored|{PLAIN}|scale:100", PERCENT)


@scorer("return", better="higher", roles={"judge": JUDGE})
async def discounted_return(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """A simulated conversation's discounted sum of satisfaction: what the RL methods optimise."""
    gamma = scoring.options.gamma
    signature = f"judge:{scoring.describe('judge')}|{PLAIN}|gamma:{gamma}"
    if not are_simulated(samples):
        return Statistic.not_applicable(len(samples), signature)
    judged = await satisfaction(samples, scoring)
    if (values := turn_values(judged)) is None:
        return replace(judged, signature=signature)
    scores = dict(zip((sample.id for sample in samples), values, strict=True))

    def discounted(replies: Sequence[Sample]) -> float | None:
        rewards = [reward for sample in replies if (reward := scores[sample.id]) is not None]
        # Leaving out an unscored reply would count it as zero.
        return sum(gamma**at * reward for at, reward in enumerate(rewards)) if len(rewards) == len(replies) else None

    return _per_conversation(samples, discounted, signature, (0, np.inf))


def _per_conversation(
    samples: Sequence[Sample],
    measure: Callable[[Sequence[Sample]], float | None],
    signature: str,
    bounds: tuple[float, float],
) -> Statistic:
    conversations = {name: list(replies) for name, replies in groupby(samples, lambda sample: sample.dialogue)}
    # A simulator that wrote nothing failed, and did not choose to leave.
    values = [None if each.ending in (None, "silence") else measure(conversations[each.dialogue]) for each in samples]
    return mean_where(values, [bool(sample.ending) for sample in samples], signature + PER_CONVERSATION, bounds)
