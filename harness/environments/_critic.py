"""PPDPP's stopping rule (Deng et al., 2024): a critic says how the user's trouble stands, and its mean decides."""

from collections import Counter
from collections.abc import Mapping

from harness.core.forms.fields import OneOf
from harness.core.forms.form import Form
from harness.core.records import Turn
from harness.engine.concurrency import gather
from harness.engine.context import Model
from harness.judges.material import defused_turn

VALUES = {"worse": -1.0, "unchanged": -0.5, "better": 0.5, "solved": 1.0}
THRESHOLD = 0.5
SAMPLES = 10
TEMPERATURE = 1.1
ANSWER_TOKENS = 32
UNREADABLE = "unreadable"
QUESTION = "{transcript}\n\nHow does the user's trouble stand now, compared with the start?"
ASSESSMENT = Form(trouble=OneOf(list(VALUES), ordered=True))


async def assess(critic: Model, turn: Turn, probabilities: bool) -> dict[str, float]:
    """How many of ten sampled answers gave each assessment, or its probability in one. The rest are `unreadable`."""
    question = QUESTION.format(transcript=critic.fit(defused_turn(turn, ASSESSMENT)).transcript())
    temperature, calls = (0, 1) if probabilities else (TEMPERATURE, SAMPLES)
    answers = await gather(
        critic.fill(
            question,
            ASSESSMENT,
            temperature=temperature,
            top_p=1,
            top_k=0,
            max_tokens=ANSWER_TOKENS,
            lenient=True,
            probabilities=probabilities,
        )
        for _ in range(calls)
    )
    votes = [UNREADABLE if each.missing or each.completion.truncated else str(each.trouble) for each in answers]
    if probabilities and UNREADABLE not in votes:
        shares = answers[0].probabilities.get("trouble", {})
        return {str(label): share for label, share in shares.items()} or {UNREADABLE: 1}
    return dict(Counter(votes))


def is_solved(votes: Mapping[str, float]) -> bool:
    """By the mean of the answers that could be read, provided that most could."""
    read = sum(votes.get(label, 0) for label in VALUES)
    total = sum(value * votes.get(label, 0) for label, value in VALUES.items())
    return read > votes.get(UNREADABLE, 0) and total > THRESHOLD * read
