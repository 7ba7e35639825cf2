"""How simulated conversations went."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.core.records import CAP, Conversation, Sample
from harness.core.typography import PLAIN, plain_text
from harness.metrics.diversity import length
from harness.metrics.satisfaction import JUDGE, judge_signature, satisfaction
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Scoring, Statistic, turn_values

PERCENT = (0, 100)


@scorer("avg_len", better="neither")
def avg_len(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Mean words per agent reply, pooled over the conversations, without tags."""
    return length(samples, scoring)


@scorer("rounds", better="higher", per="conversation")
def rounds(conversations: Sequence[Conversation], scoring: Scoring) -> Statistic:
    """Agent replies per simulated conversation."""
    return Statistic.mean([len(each.samples) for each in conversations], "agent-replies", (1, np.inf))


@scorer("hit_cap", better="neither", per="conversation")
def hit_cap(conversations: Sequence[Conversation], scoring: Scoring) -> Statistic:
    """The share of simulated conversations that the cap on replies ended."""
    return _share(conversations, CAP)


@scorer("ending", better="neither", per="conversation")
def ending(conversations: Sequence[Conversation], scoring: Scoring) -> dict[str, Statistic]:
    """The share of simulated conversations with each of the environment's endings."""
    return {name: _share(conversations, name) for name in (*scoring.endings, CAP)}


def _share(conversations: Sequence[Conversation], ending: str) -> Statistic:
    return Statistic.mean([100 * (each.ending == ending) for each in conversations], "scale:100", PERCENT)


@scorer("episode_reward", better="higher", per="conversation")
def episode_reward(conversations: Sequence[Conversation], scoring: Scoring) -> Statistic:
    """What the environment paid in a simulated conversation, summed without a discount."""
    paid = Statistic.mean([each.reward for each in conversations], "paid:sum")
    return paid.where([scoring.pays] * len(conversations))


@scorer("reached_target", better="higher", per="conversation")
def reached_target(conversations: Sequence[Conversation], scoring: Scoring) -> Statistic:
    """The share of simulated conversations in which a reply holds the goal as whole words."""

    def reached(replies: Sequence[Sample]) -> float:
        words = r"\s+".join(map(re.escape, plain_text(replies[0].goal or "").split()))
        goal = re.compile(rf"(?<!\w){words}(?!\w)", re.IGNORECASE)
        return 100 * any(goal.search(plain_text(each.response)) for each in replies)

    signature = f"match:whole-words|case:ignored|{PLAIN}|scale:100"
    share = Statistic.mean([reached(each.samples) for each in conversations], signature, PERCENT)
    return share.where([bool(each.samples[0].goal) for each in conversations])


@scorer("return", better="higher", roles={"judge": JUDGE}, per="conversation")
async def discounted_return(conversations: Sequence[Conversation], scoring: Scoring) -> Statistic:
    """A simulated conversation's discounted sum of the judge's scores."""
    gamma = scoring.options.gamma
    samples = [sample for each in conversations for sample in each.samples]
    judged = await satisfaction(samples, scoring)
    signature = f"{judge_signature(scoring)}|gamma:{gamma}"
    if (values := turn_values(judged)) is None:
        return replace(Statistic.not_applicable(len(conversations), signature), flags=judged.flags)
    scores = dict(zip((sample.id for sample in samples), values, strict=True))

    def discounted(replies: Sequence[Sample]) -> float | None:
        rewards = [reward for sample in replies if (reward := scores[sample.id]) is not None]
        # Leaving out an unscored reply would count it as zero.
        return sum(gamma**at * reward for at, reward in enumerate(rewards)) if len(rewards) == len(replies) else None

    lowest, highest = judged.bounds
    bounds = (0 if lowest >= 0 else -np.inf, 0 if highest <= 0 else np.inf)
    return Statistic.mean([discounted(each.samples) for each in conversations], signature, bounds)
