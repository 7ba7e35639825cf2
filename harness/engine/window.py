"""Fit a turn's history to a model's context window."""

from dataclasses import replace

from harness.engine.backend import Backend
from harness.records import Turn

INSTRUCTION_TOKENS = 384
MESSAGE_TOKENS = 6  # what a chat template adds around each message
# A window that slid by one utterance would give every turn a different prefix, and nothing would be shared.
DROP_STEP = 8


def fit_history(turn: Turn, backend: Backend, max_prompt_tokens: int, reply_tokens: int) -> Turn:
    """Leave out the oldest utterances until the rest fit beside a method's instructions.

    The user's latest utterance always stays.
    """
    limit = min(max_prompt_tokens, backend.context_window - reply_tokens)
    budget = limit - min(INSTRUCTION_TOKENS, limit // 2) - backend.count_tokens(turn.background())
    costs = [backend.count_tokens(said.text) + MESSAGE_TOKENS for said in turn.history]
    query = max((index for index, said in enumerate(turn.history) if said.speaker == "user"), default=0)
    omitted = turn.omitted
    while omitted < query and sum(costs[omitted:]) > budget:
        omitted += DROP_STEP if omitted + DROP_STEP < query else 1
    return replace(turn, omitted=omitted)
