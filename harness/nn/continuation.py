"""A text that a model is writing, and the result once it has ended."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.records import StopReason
from harness.engine.reasoning import reply_and_thought
from harness.engine.requests import ConstrainedSampling, Sampling
from harness.nn.chat import ChatTokenizer
from harness.nn.prefix_tree import Tokens


@dataclass(frozen=True)
class Sampled:
    """A continuation. `tokens` are the ids as sampled, with the end token if there was one."""

    tokens: tuple[int, ...]
    text: str
    stop_reason: StopReason
    log_probs: tuple[float, ...] = ()
    """What vLLM gave each token of a rollout."""
    alternatives: tuple[dict[int, float], ...] = ()
    """If asked for, the log-probabilities of each token and of the likeliest in its place, at temperature 1."""

    def reply(self, prefill: str = "") -> str:
        """The answer that `prefill` started, without any thoughts, as evaluation reads it."""
        return reply_and_thought(prefill + self.text).reply


Finished = list[tuple[int, Sampled]]
Prompts = Sequence[tuple[Tokens, Sampling]]


class Continuation:
    """One row of a batch in progress."""

    def __init__(self, index: int, prompt: Tokens, setting: Sampling, chat: ChatTokenizer) -> None:
        self.index = index
        self.prompt = prompt
        self.setting = setting
        self.random = random.Random(setting.seed)
        self.tokens: list[int] = []
        self.alternatives: list[dict[int, float]] = []
        self.result: Sampled | None = None
        self._chat = chat
        regex = setting.regex if isinstance(setting, ConstrainedSampling) else ""
        self.alternatives_wanted = setting.alternatives if isinstance(setting, ConstrainedSampling) else 0
        self.matcher = chat.grammars.start(regex) if regex and chat.grammars else None

    def append(self, token: int) -> None:
        self.tokens.append(token)
        if self.matcher:
            self.matcher.consume_token(token)
        ended = token in self._chat.end_tokens
        if not (ended or self.setting.stop or len(self.tokens) == self.setting.max_tokens):
            return
        text = self._chat.text(self.tokens[:-1] if ended else self.tokens)
        if (kept := self.setting.before_stop(text)) != text:
            self.result = Sampled(tuple(self.tokens), kept, "stop", (), tuple(self.alternatives))
        elif ended or len(self.tokens) == self.setting.max_tokens:
            self.result = Sampled(tuple(self.tokens), text, "end" if ended else "length", (), tuple(self.alternatives))

    def anew(self) -> "Continuation":
        return Continuation(self.index, self.prompt, self.setting, self._chat)
