"""Ask any judge or reward for a reply's score. Training, scoring and probing all come through here."""

from harness.core.records import Turn
from harness.core.typography import plain_text
from harness.engine.context import Model
from harness.judges.satisfaction_rubric import CRITERIA, VERDICT_TOKENS, finished_lines, read_verdict, rubric_prompt


async def rate_satisfaction(
    judge: Model, turn: Turn, response: str, strategy: str | None = None
) -> dict[str, float] | None:
    """The parts of a reply's score, which is their sum, or None if the reply is unscored.

    They are five dimensions in [0, 1], unless the judge is a reward with a scale of its own: see `judge.bounds`.
    Only a reward that asks for it is told the `strategy` that the method claims.
    """
    if judge.can("reward"):
        return await judge.reward(turn, response, strategy)
    response = plain_text(response)
    if not response.strip():
        return dict.fromkeys(CRITERIA, 0.0)
    if judge.can("rate"):
        return await judge.rate(turn, response)
    fitted = judge.fit(turn, VERDICT_TOKENS)
    for retry in (False, True):
        # At temperature 0 the same prompt would fail the same way, so the retry adds a reminder.
        answer = await judge.generate(rubric_prompt(fitted, response, retry), temperature=0, max_tokens=VERDICT_TOKENS)
        if verdict := read_verdict(finished_lines(answer), response):
            return verdict
    return None
