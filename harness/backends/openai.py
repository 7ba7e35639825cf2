"""OpenAI's chat API, or any server that speaks it."""

import json
import os
import re
from dataclasses import replace
from typing import Any, Literal

from harness.backends.budget import Budget
from harness.backends.chat_answers import (
    HIDDEN_THOUGHTS,
    MAX_STOPS,
    OMISSIBLE,
    ChatOptions,
    is_blank,
    read_answer,
    read_embedding,
)
from harness.backends.complaints import NoRoomToThink, read_body
from harness.backends.server import OPENAI_KEY, Server, ServerOptions, shown, split_address
from harness.core.errors import ConfigError, unknown
from harness.core.options import option
from harness.core.records import Completion
from harness.engine.backend import Backend, backend
from harness.engine.messages import alternate, fold_system
from harness.engine.outcomes import EmptyAnswer, RejectedSetting, TooLong, Unanswered
from harness.engine.requests import ConstrainedSampling, Embedding, EmbedRequest, GenerateRequest, ReducedRequest
from harness.engine.window import prompt_tokens

OPENAI_URL = "https://api.openai.com/v1"
CHAT = "/chat/completions"
EMBEDDINGS = "/embeddings"
OTHER_LENGTH_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_NO_SYSTEM_ROLE = re.compile(r"system role|developer instruction|support 'system'|roles must alternate", re.I)


class OpenAIOptions(ChatOptions, ServerOptions):
    length_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = option(
        "auto", "The API's name for the length limit; auto changes it if the server rejects one.", execution=True
    )
    send_top_k: bool = option(False, "Send decoding.top_k, which OpenAI's own API does not have.")
    reasoning_effort: str | None = option(None, "For a reasoning model, such as none, low or high.")


@backend("openai", options=OpenAIOptions)
class OpenAIBackend(Backend):
    """openai:NAME for OpenAI, or openai:NAME@URL for a compatible server whose URL ends in /v1."""

    capabilities = frozenset({"generate", "schema", "probabilities", "embed"})
    options: OpenAIOptions

    def __init__(self, name: str, options: OpenAIOptions) -> None:
        super().__init__(name, options)
        # Some gateways' model names hold an @.
        model, at, address = name.rpartition("@http")
        self._model = model if at else name
        default_url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        url, *more = split_address("openai", f"NAME@{f'http{address}' if at else default_url}")[1]
        if more or not self._model or "://" in self._model:
            raise ConfigError("Write openai:NAME, or openai:NAME@http://HOST:PORT/v1 with one URL and no password.")
        key_variable = options.api_key_env or (None if at else OPENAI_KEY)
        self._server = Server(self.label, self._model, url, key_variable, options, self._vet)
        self._is_openai = url == OPENAI_URL
        self._answered_as = self._model
        self._shape = alternate
        self._budget = Budget(self.label, options.budget_calls, options.budget_tokens)
        # Other servers may ignore the newer name, and would then write without limit.
        usual = "max_completion_tokens" if self._is_openai else "max_tokens"
        self._length_name = usual if options.length_parameter == "auto" else options.length_parameter

    @property
    def label(self) -> str:
        return f"openai:{self._model}" if self.options.deployment else shown(super().label)

    def check(self) -> None:
        served = self._server.models()
        if self._is_openai and served is not None and self._model not in served:
            raise unknown("OpenAI model", self._model, served)

    def describe(self) -> dict[str, Any]:
        options = self.options
        found = {
            "name": self.label,
            "backend": self.kind,
            "deployment": options.deployment or self._server.url,
            "reasoning_effort": options.reasoning_effort,
            "left_out": sorted({*options.omit, *([] if options.send_top_k else ["top_k"])}),
        }
        declared = options.model_dump(include={"thinking", "finish_reasons"}, exclude_defaults=True)
        return {key: value for key, value in found.items() if value} | declared

    def pinned(self) -> dict[str, Any]:
        return super().pinned() | {"name": shown(f"{self.kind}:{self.name}")}

    def can(self, capability: str) -> bool:
        """Where a template opens a thought, a schema could take the place of the thinking that was asked for."""
        return super().can(capability) and not (capability == "schema" and self.opens_thoughts)

    @property
    def is_server(self) -> bool:
        return True

    @property
    def thinks(self) -> bool:
        return bool(self.options.thinking) or self.options.reasoning_effort not in (None, "none")

    @property
    def opens_thoughts(self) -> bool | None:
        return False if self._is_openai else self.options.thinking

    @property
    def may_change(self) -> bool:
        return self.options.check_weights and not self.options.deployment

    @property
    def names_snapshots(self) -> bool:
        return self._is_openai

    async def snapshot(self, request: GenerateRequest) -> str:
        await self.generate(replace(request, sampling=replace(request.sampling, temperature=1)))  # all models take 1
        return self._answered_as

    def listing(self) -> str:
        return self._server.listing()

    @property
    def cache_tag(self) -> str:
        """Entries without it may be fragments, stored as whole under a finish reason that OpenAI never gives."""
        return "" if self._is_openai else "finish-reasons"

    def is_failure(self, done: Completion) -> bool:
        return is_blank(done)

    async def generate(self, request: GenerateRequest) -> Completion:
        at_most = prompt_tokens(request.messages, self) + request.sampling.max_tokens
        async with self._budget.spending(at_most) as charge:
            try:
                done = await self._ask(request)
            except TooLong:
                charge.tokens = 0
                raise
            charge.tokens = done.prompt_tokens + done.tokens or charge.tokens
        return done

    async def embed(self, request: EmbedRequest) -> Embedding:
        async with self._budget.spending(self.count_tokens(request.text)), self._server.client() as client:
            body = {"model": self._model, "input": request.text, "encoding_format": "float"}
            return self._read_vector(read_body(await client.post(EMBEDDINGS, cast_to=str, body=body)))

    async def close(self) -> None:
        await self._server.close()

    async def _ask(self, request: GenerateRequest, may_rename: bool = True) -> Completion:
        try:
            async with self._server.client() as client:
                length_name, shape = self._length_name, self._shape
                answer = read_body(await client.post(CHAT, cast_to=str, body=self._body(request, length_name)))
                done = self._read(answer, request.sampling.max_tokens)
                self._answered_as = str(answer.get("model") or self._model)
                return done
        except EmptyAnswer:
            if not request.sampling.stop:
                raise
            # A stop string may have ended the answer before its first word. The engine cuts there itself.
            return await self._ask(replace(request, sampling=replace(request.sampling, stop=())), may_rename)
        except Unanswered as error:
            if shape is fold_system or not _NO_SYSTEM_ROLE.search(str(error)):
                raise
            self._shape = fold_system  # as for a local model whose template has no such role
            return await self._ask(request, may_rename)
        except NoRoomToThink:
            return Completion("", 0, "length", reasoning=HIDDEN_THOUGHTS)
        except RejectedSetting as error:
            if error.setting in OTHER_LENGTH_NAME and self.options.length_parameter == "auto" and may_rename:
                self._length_name = OTHER_LENGTH_NAME[length_name]
                return await self._ask(request, may_rename=False)
            raise RejectedSetting(f"{error}\n{self._way_around(error.setting)}", error.setting) from None

    def _way_around(self, setting: str) -> str:
        if setting in OMISSIBLE:
            return f"To run without it, pass --set models.ROLE.omit={','.join((*self.options.omit, setting))}"
        if setting in OTHER_LENGTH_NAME:
            return "Check decoding.max_tokens, and leave models.ROLE.length_parameter at auto."
        return f"Run without models.ROLE.{'send_top_k' if setting == 'top_k' else setting}, or with another value."

    def _body(self, request: GenerateRequest, length_name: str) -> dict[str, Any]:
        sampling = request.sampling
        settings: dict[str, Any] = {
            length_name: sampling.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p if sampling.top_p < 1 else None,
            "top_k": sampling.top_k if self.options.send_top_k else None,
            "seed": sampling.seed,
            "stop": list(sampling.stop[:MAX_STOPS]) or None,
            "reasoning_effort": self.options.reasoning_effort,
        }
        if isinstance(sampling, ConstrainedSampling) and sampling.schema:
            schema = {"name": "form", "strict": True, "schema": json.loads(sampling.schema)}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        if isinstance(sampling, ConstrainedSampling) and sampling.alternatives:
            settings |= {"logprobs": True, "top_logprobs": sampling.alternatives}
        omit = (*self.options.omit, *(request.omit if isinstance(request, ReducedRequest) else ()))
        sent = {name: value for name, value in settings.items() if value is not None and name not in omit}
        # A refused turn leaves an empty message in its conversation, which many servers but OpenAI's reject.
        blank = "" if self._is_openai else "..."
        messages = [said | {"content": said["content"] or blank} for said in self._shape(request.messages)]
        return {"model": self._model, "messages": messages, **sent}

    def _vet(self, path: str, request: Any, answer: Any) -> None:
        try:
            if path.endswith(CHAT):
                self._read(answer)
            elif path.endswith(EMBEDDINGS):
                self._read_vector(answer)
        except EmptyAnswer:
            if "stop" not in request:
                raise

    def _read(self, answer: Any, limit: int | None = None) -> Completion:
        return read_answer(answer, self.label, self._server.quote, self.options.finish_reasons, limit)

    def _read_vector(self, answer: Any) -> Embedding:
        return read_embedding(answer, self.label, self._server.quote)
