"""What a method holds while it answers one turn."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from harness.core.forms.fields import Answer, Field
from harness.core.forms.form import Form
from harness.core.forms.room import share_out
from harness.core.hashing import derive_seed, digest
from harness.core.records import Call, Completion, Format, Message, Turn, whole_characters
from harness.engine.asking import RESPONDER
from harness.engine.engine import Engine
from harness.engine.filling import Filling, as_form, being_filled, missing_flag, plan_filling
from harness.engine.outcomes import Refused, TooLong, Unanswered
from harness.engine.refusals import HARMLESS, AskOtherwise
from harness.engine.requests import (
    ChoiceRequest,
    ChoiceScores,
    Embedding,
    EmbedRequest,
    GenerateRequest,
    Likelihood,
    LikelihoodRequest,
    Matched,
    MatchRequest,
    RateRequest,
    Rewarded,
    RewardRequest,
    Sampling,
    StateRequest,
    SteeredRequest,
)
from harness.engine.window import fit_history

Prompt = str | Sequence[Message]
FALLBACK = "fallback"
MIN_EMBEDDED_CHARACTERS = 64


@dataclass
class Trace:
    """What happened during one turn. `scope` names the turn, and seeds derive from it."""

    scope: str
    calls: list[Call | None] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    draws: Counter[str] = field(default_factory=Counter)
    turn: Turn | None = None
    """The turn that was last fitted to a model, whose history its prompts quote."""

    def reserve_call(self) -> int:
        """Keep calls in the order they were made, whichever finishes first."""
        self.calls.append(None)
        return len(self.calls) - 1


class Model:
    """The model in one role."""

    def __init__(self, engine: Engine, role: str, trace: Trace) -> None:
        self._engine = engine
        self._role = role
        self._trace = trace
        self._backend = engine.backend(role)

    @property
    def flags(self) -> frozenset[str]:
        """What has befallen this turn's calls so far, such as `refusal` or `cut_off`."""
        return frozenset(self._trace.flags)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest score that it gives as a reward or judge. Either may be infinite."""
        return self._backend.bounds

    @property
    def prompt_format(self) -> int:
        """1 for a checkpoint of format 1, which must be asked by the prompts that it was trained on. Otherwise 2."""
        return self._backend.prompt_format

    def can(self, capability: str) -> bool:
        """Whether the back end has a capability, such as `prefill` or `choices`."""
        return self._backend.can(capability)

    async def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        stop: str | Sequence[str] = (),
        prefill: str = "",
        prefix: Sequence[Sequence[float]] = (),
    ) -> Completion:
        """Complete a string or chat messages. Settings left out are the run's; `top_k=0` turns top-k off.

        Asking twice gives two independent draws. `prefill` starts the answer if the run and the back end
        allow it, and then opens the completion's text. `prefix` holds input embeddings to insert after the
        prompt's first token, for a model that can `steer`. In any role but the responder's, a reasoning model
        may think beyond `max_tokens`.
        """
        stops = (stop,) if isinstance(stop, str) else tuple(stop)
        sampling = self._sampling(max_tokens or self._engine.decoding.max_tokens, temperature, top_p, top_k)
        prefill = prefill if self._engine.decoding.prefill and self.can("prefill") else ""
        request = GenerateRequest(_messages(prompt), replace(sampling, stop=stops), prefill)
        return (await self._complete(request, prefix))[0]

    async def fill(
        self,
        prompt: Prompt,
        form: Form | None = None,
        /,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        prefix: Sequence[Sequence[float]] = (),
        lenient: bool = False,
        probabilities: bool = False,
        **fields: Field | None,
    ) -> Answer:
        """Have the model fill in a form, given whole or as its fields. The form's wording follows the prompt.

        Speech gets `decoding.max_tokens`, and the other fields room of their own. `max_tokens` limits the whole, but
        is raised where headings, labels and marks would take the room of the words. An answer that is not sound flags
        the turn as a fallback, unless the call is `lenient`: the caller then deals with it. `probabilities` asks for
        those of each `OneOf` and `Number`, and flags the turn `no_probabilities` if none come. The other settings are
        those of `generate`.
        """
        sampled_by = {"temperature": temperature, "top_p": top_p, "top_k": top_k}
        others = {"max_tokens": max_tokens, "prefix": prefix, "lenient": lenient, "probabilities": probabilities}
        form, decoding = as_form(form, fields, sampled_by | others), self._engine.decoding
        room = share_out(form, decoding.max_tokens, max_tokens)
        sampling = self._sampling(room.tokens, temperature, top_p, top_k)
        drafts = [call.text for call in self._trace.calls if call]
        done = None
        while done is None:
            refused = self._engine.asker(self._role).refusals.found
            filling = plan_filling(
                form, _messages(prompt), room, sampling, decoding, self._backend, refused, probabilities
            )
            with suppress(AskOtherwise):
                done, met = await self._complete(filling.request, prefix, filling)
        is_cut = done.stop_reason == "length"
        answer = form.read_after(filling.request.messages, done.text, self._trace.turn, is_cut, drafts)
        answer = filling.with_limits_reached(replace(answer, completion=done, met_by=met))
        answer = filling.with_probabilities(answer) if probabilities else answer
        self._trace.flags.update(answer.remarks)
        if not (lenient or answer.is_sound):
            self._trace.flags.update([FALLBACK, *answer.faults, *(missing_flag(form, name) for name in answer.missing)])
        return answer

    async def score_choices(self, prompt: Prompt, choices: Sequence[str]) -> list[float]:
        """The mean raw logit of each choice's tokens, were it to start the answer.

        A planner that `harness.rl.Planner` trained gives its Q values instead.
        """
        request = ChoiceRequest(_messages(prompt), tuple(choices))
        slot = self._trace.reserve_call()
        done = await self._engine.call(self._role, request, self._backend.score_choices, ChoiceScores)
        scores = scale.values(done.scores) if (scale := self._backend.q_scale) else list(done.scores)
        self._trace.calls[slot] = Call(
            self._role,
            request.messages,
            "",
            done.prompt_tokens,
            scores=dict(zip(choices, scores, strict=True)),
        )
        if done.truncated:
            self._trace.flags.add("truncated_prompt")
        return scores

    async def embed(self, text: str) -> list[float]:
        """The text's embedding. It has length 1, so a dot product is a cosine.

        If a server refuses the text, the method ends there, and the turn is empty and flagged `refusal`.
        """
        slot = self._trace.reserve_call()
        try:
            done = await self._embed_what_fits(whole_characters(text))
        except Unanswered:
            done = await self._embed_if_others_are(whole_characters(text))
        self._trace.calls[slot] = Call(self._role, _messages(text), "", done.prompt_tokens)
        if done.truncated:
            self._trace.flags.add("truncated_prompt")
        return list(done.vector)

    async def state(self, prompt: Prompt) -> list[float]:
        """The last layer's vector at the prompt's last token, from a model that can `steer`."""
        request = StateRequest(_messages(prompt), self._engine.decoding.max_tokens)
        slot = self._trace.reserve_call()
        done = await self._engine.call(self._role, request, self._backend.state, Embedding)
        self._trace.calls[slot] = Call(self._role, request.messages, "", done.prompt_tokens)
        return list(done.vector)

    async def rate(self, turn: Turn, response: str) -> dict[str, float]:
        """The dimensions of satisfaction, from a back end that measures them itself."""
        seen = Turn("", "", turn.history, turn.description, turn.emotion)
        return await self._engine.call(self._role, RateRequest(seen, response), self._backend.rate, dict)

    async def reward(self, turn: Turn, response: str, strategy: str | None = None) -> dict[str, float] | None:
        """The parts of a reply's score, from a back end with a scale of its own. None leaves it unscored."""
        # Only what a run folder keeps of a turn, so that a reply earns the same in training and in scoring.
        seen = Turn(turn.id, turn.dialogue, turn.history, turn.description, turn.emotion, turn.goal)
        request = RewardRequest(seen, whole_characters(response).strip(), strategy and str(strategy))
        done = await self._engine.call(self._role, request, self._backend.reward, Rewarded)
        self._trace.flags.update(done.flags)
        return done.parts

    def fit(self, turn: Turn, reply_tokens: int | None = None) -> Turn:
        """The turn with as many old utterances left out as this model's window requires."""
        decoding = self._engine.decoding
        thoughts = self._engine.asker(self._role).thinking_tokens if self._backend.thinks else 0
        reserve = (reply_tokens or decoding.max_tokens) + thoughts
        self._trace.turn = fitted = fit_history(turn, self._backend, decoding.max_prompt_tokens, reserve)
        if fitted.omitted > turn.omitted:
            self._trace.flags.add("truncated_prompt")
        return fitted

    async def _likelihood(self, call: Call, opening: str, text: str) -> tuple[float, int]:
        """The log-probability and the tokens of a text, had the call's answer gone on with it after `opening`."""
        started = opening.rstrip(" ")  # a space belongs to the token after it
        request = LikelihoodRequest(call.prompt, started, opening[len(started) :] + whole_characters(text))
        done = await self._engine.call(self._role, request, self._backend.likelihood, Likelihood)
        return done.log_prob, done.count

    async def _match(self, candidate: str, reference: str, layer: int) -> tuple[float, float]:
        request = MatchRequest(whole_characters(candidate), whole_characters(reference), layer)
        done = await self._engine.call(self._role, request, self._backend.match, Matched)
        return done.precision, done.recall

    async def _embed_what_fits(self, text: str) -> Embedding:
        try:
            return await self._engine.call(self._role, EmbedRequest(text), self._backend.embed, Embedding)
        except TooLong:
            if len(text) < MIN_EMBEDDED_CHARACTERS:
                raise
            return replace(await self._embed_what_fits(text[len(text) // 4 :]), truncated=True)

    async def _embed_if_others_are(self, text: str) -> Embedding:
        """Tell an outage or a bad setting, which stops the run, from one text's fault, which must not."""
        try:
            await self._engine.call(self._role, EmbedRequest(HARMLESS), self._backend.embed, Embedding, afresh=True)
        except Unanswered as general:
            raise general.otherwise from None
        try:
            return await self._embed_what_fits(text)  # the server may just have recovered
        except Unanswered as again:
            self._trace.flags.add(again.flag)
            raise Refused(str(again)) from None

    def _sampling(self, max_tokens: int, temperature: float | None, top_p: float | None, top_k: int | None) -> Sampling:
        decoding = self._engine.decoding
        sampling = Sampling(max_tokens, float(decoding.temperature if temperature is None else temperature))
        if sampling.temperature == 0:
            return sampling
        top_p, top_k = decoding.top_p if top_p is None else top_p, decoding.top_k if top_k is None else top_k
        return replace(sampling, top_p=top_p, top_k=top_k or None)

    async def _complete(
        self, request: GenerateRequest, prefix: Sequence[Sequence[float]], filling: Filling | None = None
    ) -> tuple[Completion, Format | None]:
        if request.sampling.temperature > 0:
            request = replace(request, sampling=self._seeded(request))
        if prefix:  # added after seeding, so that rounding in the vectors cannot change the seed
            self._backend.require("steer")
            request = SteeredRequest(request.messages, request.sampling, request.prefill, tuple(map(tuple, prefix)))
        slot = self._trace.reserve_call()
        outer = being_filled.set(filling.form if filling else None)
        try:
            outcome = await self._engine.asker(self._role).complete(request, self._trace.turn)
        finally:
            being_filled.reset(outer)
        done = outcome.done
        if met := filling.met_by(done) if filling else None:
            self._engine.formats[self._role][met] += 1
        self._trace.calls[slot] = Call(
            self._role,
            outcome.request.messages,
            done.text,
            done.prompt_tokens,
            done.tokens,
            done.stop_reason,
            reasoning=done.reasoning,
            format=met,
            steered=bool(prefix),
        )
        self._trace.flags |= outcome.flags
        return done, met

    def _seeded(self, request: GenerateRequest) -> Sampling:
        """Seed by content and by how often this turn has asked for it, never by the order of scheduling."""
        content = digest([self._role, asdict(request)])
        self._trace.draws[content] += 1
        seed = derive_seed(self._engine.seed, self._trace.scope, content, self._trace.draws[content])
        return replace(request.sampling, seed=seed)


class Context:
    """A method's options and models for one turn."""

    def __init__(self, engine: Engine, trace: Trace, options: Any = None, shared: Any = None) -> None:
        self._engine = engine
        self._trace = trace
        self.options = options
        """The method's typed options."""
        self.shared = shared
        """What the method's one-time set-up returned."""
        self.state: dict[str, Any] = {}
        """The method's own notes. They last through a live dialogue; each turn of a corpus starts with none."""

    def model(self, role: str) -> Model:
        """The model in a role that the method declared."""
        return Model(self._engine, role, self._trace)

    async def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        stop: str | Sequence[str] = (),
        prefill: str = "",
    ) -> Completion:
        """`Model.generate` on the responder."""
        return await self.model(RESPONDER).generate(
            prompt,
            max_tokens=max_tokens,
            temperature=temperature,
            top_p=top_p,
            top_k=top_k,
            stop=stop,
            prefill=prefill,
        )

    async def fill(self, prompt: Prompt, form: Form | None = None, /, **settings_and_fields: Any) -> Answer:
        """`Model.fill` on the responder."""
        return await self.model(RESPONDER).fill(prompt, form, **settings_and_fields)

    def flag(self, name: str, *, fallback: bool = True) -> None:
        """Mark this turn. The flag's rate stands beside the scores, and by default adds to the fallback rate."""
        self._trace.flags.update((name, FALLBACK) if fallback else (name,))


def _messages(prompt: Prompt) -> tuple[Message, ...]:
    if isinstance(prompt, str):
        return (Message(role="user", content=whole_characters(prompt)),)
    if isinstance(prompt, Turn):
        raise TypeError("A prompt is a string or chat messages, such as turn.messages(turn.persona).")
    if not prompt:
        raise ValueError("A prompt needs at least one message.")
    return tuple(Message(role=message["role"], content=whole_characters(message["content"])) for message in prompt)
