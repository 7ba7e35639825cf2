"""Ask a model how a conversation stands, as PPDPP does (Deng et al., 2024), and count its verdicts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from math import factorial, prod

from harness.core.forms.fields import Answer
from harness.core.forms.form import Form
from harness.engine.concurrency import gather
from harness.engine.context import Model

SAMPLES = 10
TEMPERATURE = 1.1
ANSWER_TOKENS = 32
UNREADABLE = "unreadable"


async def poll(model: Model, question: str, form: Form, probabilities: bool) -> list[Answer]:
    """Ten sampled answers, or the likeliest one with its probabilities."""
    temperature, calls = (0, 1) if probabilities else (TEMPERATURE, SAMPLES)
    return await gather(
        model.fill(
            question,
            form,
            temperature=temperature,
            top_p=1,
            top_k=0,
            max_tokens=ANSWER_TOKENS,
            lenient=True,
            probabilities=probabilities,
        )
        for _ in range(calls)
    )


def is_readable(answer: Answer, field: str) -> bool:
    """An answer to a prompt that lost part of the dialogue says nothing of it."""
    return field not in answer.missing and not answer.completion.truncated


def tally(answers: Sequence[Answer], field: str, probabilities: bool) -> dict[str, float]:
    """How many answers gave each of a field's labels, or its probability in the one. The rest are `unreadable`."""
    votes = [str(each.values[field]) if is_readable(each, field) else UNREADABLE for each in answers]
    if probabilities and UNREADABLE not in votes:
        shares = answers[0].probabilities.get(field, {})
        return {str(label): share for label, share in shares.items()} or {UNREADABLE: 1}
    return dict(Counter(votes))


def possible_polls(chances: Mapping[str, float]) -> Iterator[tuple[Counter[str], float]]:
    """Each way in which the sampled verdicts could fall, with its probability."""
    for votes in map(Counter, combinations_with_replacement(chances, SAMPLES)):
        yield votes, factorial(SAMPLES) * prod(chances[label] ** n / factorial(n) for label, n in votes.items())
