"""Fit a turn's history to a model's context window."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.core.records import Message, Turn
from harness.engine.backend import Backend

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
    query = _query_index(turn)
    omitted = turn.omitted
    while omitted < query and sum(costs[omitted:]) > budget:
        omitted += DROP_STEP if omitted + DROP_STEP < query else 1
    return replace(turn, omitted=omitted)


def prompt_tokens(messages: Sequence[Message], backend: Backend) -> int:
    return sum(backend.count_tokens(said["content"]) + MESSAGE_TOKENS for said in messages)


def shorter_prompts(messages: Sequence[Message], turn: Turn | None) -> Iterator[tuple[tuple[Message, ...], bool]]:
    """Ever shorter forms of a prompt that a server found too long, and whether each lost more than old history.

    The turn's oldest utterances go first, be they messages or lines of a transcript, and then its description. The
    instructions and the user's latest utterance stay. Where the prompt does not quote the turn, old messages go.
    """
    kept = tuple(messages)
    old = list(turn.history[turn.omitted : _query_index(turn)]) if turn else []
    while old:
        before, count = kept, len(old) // 4 + 1
        for said in old[:count]:
            kept = _without(kept, said.text, Turn("", "", (said,)).transcript())
        del old[:count]
        if kept != before:
            yield kept, False
    knows_history = kept != tuple(messages)
    if turn and turn.description:
        before, kept = kept, _without(kept, None, Turn("", "", (), turn.description).background())
        if kept != before:
            yield kept, False
    oldest = int(kept[0]["role"] == "system")
    while not knows_history and len(kept) > oldest + 1 and any(said["role"] != "user" for said in kept[oldest:]):
        kept = kept[:oldest] + kept[oldest + 1 :]
        yield kept, True


def _without(messages: tuple[Message, ...], text: str | None, line: str) -> tuple[Message, ...]:
    """Take out the first message that is the text, or the first place where the line stands alone."""
    for at, said in enumerate(messages):
        if said["content"] == text and at + 1 < len(messages):
            return messages[:at] + messages[at + 1 :]
        if f"\n{line}\n" in (padded := f"\n{said['content']}\n"):
            rest = Message(role=said["role"], content=padded.replace(f"\n{line}\n", "\n", 1)[1:-1])
            return (*messages[:at], rest, *messages[at + 1 :])
    return messages


def _query_index(turn: Turn) -> int:
    return max((index for index, said in enumerate(turn.history) if said.speaker == "user"), default=0)
