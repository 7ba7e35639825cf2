"""Read the body of a completion or an embedding. An answer is whole only if its finish reason is known to mean so."""

import json
import math
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError

from harness.backends.complaints import Transient
from harness.core.errors import NEW_RUN, CallError
from harness.core.options import Options, option
from harness.core.records import Completion, Step, StopReason
from harness.engine.outcomes import EmptyAnswer
from harness.engine.requests import Embedding

Meaning = Literal["whole", "cut_off", "refused"]
Omissible = Literal["temperature", "top_p", "seed", "stop"]

OMISSIBLE = get_args(Omissible)
FINISH_REASONS: dict[Meaning, tuple[str, ...]] = {
    "whole": ("stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete"),
    "cut_off": ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"),
    "refused": (
        *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "prohibited_content", "blocklist", "spii"),
    ),
}
BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "network_error")
STOP_REASONS: dict[Meaning, StopReason] = {"whole": "end", "cut_off": "length", "refused": "refusal"}
HIDDEN_THOUGHTS = "(The server did not show its thoughts.)"
MAX_STOPS = 4  # the API's limit; the engine cuts at the others


class ChatOptions(Options):
    """How a chat API is asked, and how its answers are read."""

    omit: tuple[Omissible, ...] = option(
        (), f"Settings not to send, for a model that rejects them: any of {', '.join(OMISSIBLE)}.", omit_default=True
    )
    thinking: bool | None = option(
        None, "Whether the server's template opens a thought. By default it is found out.", omit_default=True
    )
    finish_reasons: dict[str, Meaning] = option(
        {}, "What a server's own finish reasons mean: whole, cut_off or refused.", omit_default=True
    )


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):  # parts, of which some may be thoughts
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or ""

    @property
    def refuses(self) -> bool:
        parts = self.content if isinstance(self.content, list) else []
        return bool(self.refusal) or any(part.type == "refusal" for part in parts)

    @property
    def has_thought_parts(self) -> bool:
        return isinstance(self.content, list) and any(part.type in ("thinking", "reasoning") for part in self.content)


class _Token(BaseModel):
    token: str
    logprob: float
    spelling: list[Annotated[int, Field(ge=0, lt=256)]] | None = Field(None, alias="bytes")
    top_logprobs: list["_Token"] | None = None

    @property
    def written(self) -> bytes:
        return bytes(self.spelling) if self.spelling else self.token.encode(errors="replace")

    def as_step(self) -> Step:
        """Without its rivals, a token's own probability would pass for certainty."""
        rivals = [(each.written, each.logprob) for each in self.top_logprobs or ()]
        is_listed = not rivals or self.written in dict(rivals)
        return Step.of(self.written, rivals if is_listed else [*rivals, (self.written, self.logprob)])


class _LogProbs(BaseModel):
    content: list[_Token]


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: Any = None

    @property
    def steps(self) -> tuple[Step, ...]:
        """Probabilities in another shape count as none, and do not spoil the text."""
        try:
            return tuple(each.as_step() for each in _LogProbs.model_validate(self.logprobs).content)
        except ValidationError:
            return ()


class _Details(BaseModel):
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: _Details | None = None

    @property
    def written(self) -> int:
        """Some servers count thoughts only in the total."""
        beyond_prompt = self.total_tokens - self.prompt_tokens if self.total_tokens and self.prompt_tokens else 0
        return max(self.completion_tokens or 0, beyond_prompt)

    @property
    def counts_thoughts(self) -> bool:
        details = self.completion_tokens_details
        return bool(details and details.reasoning_tokens) or self.written > (self.completion_tokens or 0)


class _Answer(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class _Vector(BaseModel):
    embedding: list[float]


class _Embeddings(BaseModel):
    data: list[_Vector] = Field(min_length=1)
    usage: _Usage | None = None


def read_embedding(body: Any, label: str, quote: Callable[[str], str] = str) -> Embedding:
    """The vector at length 1, or a `CallError`."""
    try:
        answer = _Embeddings.model_validate(body)
    except ValidationError:
        raise Transient(f"{label} answered without an embedding: {quote(_words(body))}") from None
    vector = answer.data[0].embedding
    if not 0 < (length := math.hypot(*vector)) < math.inf:
        raise EmptyAnswer(label)
    return Embedding(tuple(part / length for part in vector), (answer.usage or _Usage()).prompt_tokens or 0)


def _words(body: Any) -> str:
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)


def read_answer(
    body: Any,
    label: str,
    quote: Callable[[str], str] = str,
    declared: Mapping[str, Meaning] | None = None,
    limit: int | None = None,
) -> Completion:
    """The completion, or a `CallError`. `quote` makes a server's words safe to show, and `limit` is the request's."""
    try:
        answer = _Answer.model_validate(body)
    except ValidationError:
        answer = _Answer()
    if not (answer.choices or answer.usage):
        raise Transient(f"{label} answered without a completion: {quote(_words(body))}")
    # A prompt that was counted and has no choice was read, and blocked or passed over.
    choice, usage = (answer.choices or [_Choice()])[0], answer.usage or _Usage()
    message = choice.message or _Message()
    meaning = "refused" if message.refuses else _meaning(choice.finish_reason, label, declared or {})
    if meaning == "whole" and not choice.finish_reason and limit and usage.written >= limit:
        meaning = "cut_off"
    thoughts = str(message.reasoning or message.reasoning_content or "")
    done = Completion(message.text, usage.written, STOP_REASONS[meaning], usage.prompt_tokens or 0, reasoning=thoughts)
    # An answer that used up its tokens and shows none of them spent them on thoughts.
    shows_nothing = not done.text.strip() and (done.tokens > 0 or usage.completion_tokens is None)
    if meaning == "cut_off" and not thoughts and (shows_nothing or usage.counts_thoughts or message.has_thought_parts):
        done = replace(done, reasoning=HIDDEN_THOUGHTS)
    if is_blank(done):
        raise EmptyAnswer(label)
    return replace(done, steps=choice.steps)


def is_blank(done: Completion) -> bool:
    """Whether there is no text, and nothing to explain why."""
    return not (done.text.strip() or done.reasoning.strip() or done.stop_reason == "refusal")


def _meaning(reason: str | None, label: str, declared: Mapping[str, Meaning]) -> Meaning:
    if not reason:  # some servers never give one
        return "whole"
    name = reason.partition(":")[0].strip().lower()  # Gemini adds its own after a colon
    known = {each: meaning for meaning, names in FINISH_REASONS.items() for each in names}
    if meaning := (known | {each.lower(): meaning for each, meaning in declared.items()}).get(name):
        return meaning
    failed = f"{label} gave no whole answer (finish_reason: {reason:.80})."
    if name in BROKEN_OFF:
        raise Transient(failed)
    setting = shlex.quote(f"models.ROLE.finish_reasons.{name:.80}=whole")
    raise CallError(
        f"{failed} If that is no fault, say what it means: --set {setting}, or cut_off, or refused. {NEW_RUN}"
    )
