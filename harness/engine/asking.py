"""The one place that decides whether an answer is whole, cut off, refused or failed, for every back end and role.

A whole answer ends with the stop reason `end` or `stop`, and a cut-off one with `length`. A refused one is empty. A
failed one raises, so it is neither cached nor scored.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from harness.core import console
from harness.core.records import Completion, Message, Turn
from harness.engine.backend import Backend
from harness.engine.outcomes import Refused, RejectedSetting, TooLong, Unanswered
from harness.engine.reasoning import ended_while_thinking, reply_and_thought, split_reasoning
from harness.engine.refusals import Refusals, harmless
from harness.engine.requests import GenerateRequest, ReducedRequest, Sampling
from harness.engine.window import prompt_tokens, shorter_prompts

RESPONDER = "responder"
REFUSAL = Completion("", 0, "refusal")
THINKING_TOKENS = 8192
MIN_THINKING_TOKENS = 512
TEMPLATE_TOKENS = 256  # some chat templates add a system message of their own
# Hosted reasoning models reject these. Only for the responder are they part of what is measured.
DISPENSABLE = ("temperature", "top_p", "stop")
DOES_IT_THINK = GenerateRequest((Message(role="user", content="Answer with the one word OK."),), Sampling(2048))

Send = Callable[[GenerateRequest], Awaitable[Completion]]


@dataclass(frozen=True)
class Outcome:
    request: GenerateRequest
    """What was sent in the end."""
    done: Completion
    events: tuple[str, ...] = ()

    @property
    def flags(self) -> set[str]:
        happened = {
            "truncated_prompt": self.done.truncated,
            "cut_off": self.done.stop_reason == "length",
            "refusal": self.done.stop_reason == "refusal",
            "unclosed_reasoning": ended_while_thinking(self.done),
        }
        return {*self.events, *filter(happened.get, happened)}


class Asker:
    """Gets completions from the model in one role. `send` goes through the cache, and `send_afresh` past it."""

    def __init__(self, role: str, backend: Backend, send: Send, send_afresh: Send) -> None:
        self._role = role
        self._backend = backend
        self._send = partial(self._without_rejected, send)
        self._send_afresh = partial(self._without_rejected, send_afresh)
        self.refusals = Refusals(role, backend, self._send_afresh)
        self._rejected: set[str] = set()
        self._warned: set[str] = set()
        self._finding_out = asyncio.Lock()
        self._trial: Completion | None = None
        self._closed_an_unopened_thought = False

    @property
    def thinking_tokens(self) -> int:
        """The room for thoughts beyond a call's own limit. The responder's limit is part of what is measured."""
        return 0 if self._role == RESPONDER else min(THINKING_TOKENS, self._backend.context_window // 2)

    @property
    def note(self) -> str | None:
        """For the result, if the model ran on its own sampling settings."""
        unsent = ", ".join(sorted(self._rejected - {"stop"}))  # the engine applies stop strings itself
        return f"The {self._role}'s own defaults applied, since it rejected: {unsent}." if unsent else None

    async def complete(self, request: GenerateRequest, turn: Turn | None) -> Outcome:
        """`turn` is the one that the prompt quotes, if that is known. Raises `AskOtherwise` for a refused extra."""
        async with self.refusals.asking(request):
            return await self._with_room_to_think(request, turn)

    async def _with_room_to_think(self, request: GenerateRequest, turn: Turn | None) -> Outcome:
        spare = self._backend.context_window - prompt_tokens(request.messages, self._backend) - TEMPLATE_TOKENS
        room = max(0, min(self.thinking_tokens, spare - request.sampling.max_tokens))
        outcome = await self._fitted(request, turn, room if self._backend.thinks else 0)
        if room and not self._backend.thinks and outcome.done.stop_reason == "length" and outcome.done.reasoning:
            outcome = await self._fitted(request, turn, room)
        if outcome.done.stop_reason == "length" and ended_while_thinking(outcome.done):
            raise_it = "Raise decoding.max_tokens, or have" if self._role == RESPONDER else "Name another, or have"
            self._warn(
                "thinking",
                f"The {self._role}, {self._backend.label}, was still thinking at its limit of "
                f"{outcome.request.sampling.max_tokens:,} tokens, so that answer is empty. {raise_it} it think less.",
            )
        return outcome

    async def _without_rejected(self, send: Send, request: GenerateRequest) -> Completion:
        while True:
            omit = tuple(sorted(self._rejected))
            try:
                return await send(ReducedRequest(request.messages, request.sampling, omit=omit) if omit else request)
            except RejectedSetting as error:
                if self._role == RESPONDER or error.setting not in DISPENSABLE or error.setting in omit:
                    raise
                self._rejected.add(error.setting)
                self._warn(error.setting, f"The {self._role} goes on without {error.setting}, which it rejects.")

    async def _fitted(self, request: GenerateRequest, turn: Turn | None, room: int) -> Outcome:
        """A server does not state its window, so the request shrinks until it is taken: first the room to think."""
        shorter = shorter_prompts(request.messages, turn)
        messages, is_blind = request.messages, False
        while True:
            limit = request.sampling.max_tokens + room
            sent = replace(request, messages=messages, sampling=replace(request.sampling, max_tokens=limit))
            events = ("truncated_prompt",) if messages != request.messages else ()
            try:
                done = await self._read(sent)
                return Outcome(sent, replace(done, truncated=done.truncated or is_blind), events)
            except TooLong as error:
                if room > MIN_THINKING_TOKENS:
                    room //= 2
                elif following := next(shorter, None):
                    messages, is_blind = following
                else:
                    return await self._settled(sent, error, events)
            except Unanswered as error:
                return await self._settled(sent, error, events)

    async def _settled(self, request: GenerateRequest, error: Unanswered, events: tuple[str, ...]) -> Outcome:
        """Tell an outage or a bad setting, which stops the run, from one prompt's fault, which must not."""
        try:
            await self._send_afresh(harmless(request))
        except Unanswered as general:
            if not isinstance(general, TooLong):
                await self.refusals.rule_out(request)
            raise general.otherwise from None
        try:
            return Outcome(request, await self._read(request), events)  # the server may just have recovered
        except Unanswered as again:
            self._warn(error.flag, f"{again} It answers other prompts, so this one counts as refused.")
            return Outcome(request, REFUSAL, (*events, again.flag))

    async def _read(self, request: GenerateRequest) -> Completion:
        done = await self._split(request, request.sampling)
        if request.sampling.stop and ended_while_thinking(done) and done.stop_reason != "length":
            # Back ends apply stop strings to the thoughts too.
            done = await self._split(replace(request, sampling=replace(request.sampling, stop=())), request.sampling)
        return done

    async def _split(self, request: GenerateRequest, sampling: Sampling) -> Completion:
        try:
            raw = await self._send(request)
        except Refused as error:
            self._warn("refused", str(error))
            return REFUSAL
        if raw.stop_reason == "refusal":  # whatever came before the filter struck is no reply
            return replace(raw, text="")
        self._closed_an_unopened_thought |= _has_unopened_thought(raw.text)
        done = split_reasoning(raw, sampling)
        may_be_cut = request.sampling.stop or (raw.stop_reason == "length" and done.stop_reason != "end")
        if may_be_cut and not done.reasoning and await self._opens_thoughts():
            return replace(raw, text="", reasoning=raw.text.strip())
        return done

    async def _opens_thoughts(self) -> bool:
        """Whether the server's template opens a thought, so that text without a closing marker is no reply.

        One question that the model can finish shows this, whichever of the run's answers came first or were cached.
        """
        if self._backend.opens_thoughts is not None:
            return self._backend.opens_thoughts
        async with self._finding_out:
            self._trial = self._trial or await self._try_out()
        if _has_unopened_thought(self._trial.text):
            return True
        if split_reasoning(self._trial, DOES_IT_THINK.sampling).stop_reason == "end":
            return False
        self._warn(
            "unknown",
            f"{self._backend.label} did not finish a one-word answer, so its cut-off text may be thoughts. "
            f"Say whether it thinks with --set models.{self._role}.thinking=true, or false.",
        )
        return self._closed_an_unopened_thought

    async def _try_out(self) -> Completion:
        for limit in (DOES_IT_THINK.sampling.max_tokens, MIN_THINKING_TOKENS):
            try:
                return await self._send(replace(DOES_IT_THINK, sampling=Sampling(limit)))
            except (Refused, Unanswered):
                continue
        return REFUSAL

    def _warn(self, topic: str, message: str) -> None:
        """Once is enough, since each turn carries its flag."""
        if topic not in self._warned:
            self._warned.add(topic)
            console.warn(message)


def _has_unopened_thought(text: str) -> bool:
    """Whether the text holds a thought that would pass for a reply if it were cut off before its end."""
    first_line = reply_and_thought(text).thought.partition("\n")[0]
    return bool(first_line) and not reply_and_thought(text.partition(first_line)[0] + first_line).thought
