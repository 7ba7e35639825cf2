"""OpenAI's chat API, or any server that speaks it."""

import asyncio
import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from harness.backends.base import Backend
from harness.config.options import Options, option
from harness.engine.messages import alternate
from harness.engine.requests import Embedding, EmbedRequest, GenerateRequest
from harness.errors import CallError, ConfigError, HarnessError, unknown
from harness.plugins import backend
from harness.records import Completion, StopReason

if TYPE_CHECKING:
    from openai import APIError, AsyncOpenAI

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"
STOP_REASONS: dict[str, StopReason] = {"stop": "end", "length": "length", "content_filter": "refusal"}
BROKEN_OFF = ("error", "abort")  # gateways and vLLM report these under status 200


class OpenAIOptions(Options):
    api_key_env: str | None = option(
        None, f"The variable that holds the key: {OPENAI_KEY}, but none for NAME@URL.", execution=True
    )
    concurrency: int = option(16, "The most requests in flight.", ge=1, execution=True)
    retries: int = option(5, "Retries after a rate limit, a server error or a time-out.", ge=0, execution=True)
    timeout: float = option(300, "Seconds to wait for one answer.", gt=0, execution=True)
    length_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = option(
        "auto", "The API's name for the length limit; auto is max_tokens for NAME@URL.", execution=True
    )
    send_top_k: bool = option(False, "Send decoding.top_k, which OpenAI's own API does not have.")


@backend("openai", options=OpenAIOptions)
class OpenAIBackend(Backend):
    """openai:NAME for OpenAI, or openai:NAME@URL for a compatible server whose URL ends in /v1."""

    capabilities = frozenset({"generate", "embed"})
    options: OpenAIOptions

    def __init__(self, name: str, options: OpenAIOptions) -> None:
        super().__init__(name, options)
        model, separator, address = name.rpartition("@http")
        self._model = model if separator else name
        self._own_server = bool(separator)
        self._url = (f"http{address}" if separator else os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        parts = urlsplit(self._url)
        if "@" in self._model or parts.username or parts.query:
            raise ConfigError(
                "Write a server as openai:NAME@http://HOST:PORT/v1, with no password or key in the URL. "
                "Name the variable that holds a key in models.ROLE.api_key_env."
            )
        if not self._model or not parts.hostname:
            raise ConfigError(f"Write openai:NAME or openai:NAME@http://HOST:PORT/v1, not 'openai:{name}'.")
        self._key_variable = options.api_key_env or (None if self._own_server else OPENAI_KEY)
        self._connection: tuple[AsyncOpenAI, asyncio.Semaphore] | None = None

    def check(self) -> None:
        """List the server's models, which is free, so that a bad key or name shows before any work."""
        key = self._key()
        import openai

        try:
            with openai.OpenAI(api_key=key, base_url=self._url, max_retries=1, timeout=30) as client:
                served = [model.id for model in client.models.list()] if self._url == OPENAI_URL else None
                if served is None:
                    client.get("/models", cast_to=object)
        except openai.APIConnectionError as error:
            raise HarnessError(f"Nothing answers at {self._url}. Check the address and the server.") from error
        except openai.APIError as error:
            # Many servers, and keys with narrow scopes, cannot list models and still work.
            if isinstance(error, openai.AuthenticationError) and "scope" not in error.message:
                raise self._explain(error) from None
        else:
            if served is not None and self._model not in served:
                raise unknown("OpenAI model", self._model, served)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"url": self._url}

    async def generate(self, request: GenerateRequest) -> Completion:
        async with self._client() as client:
            answer = await client.chat.completions.create(**self._parameters(request))
        if not getattr(answer, "choices", None):
            raise CallError(f"{self.label} answered without a completion. Does its URL end in /v1?")
        choice, usage = answer.choices[0], answer.usage
        refused = bool(choice.message.refusal)
        unexplained = choice.message.content is None and choice.finish_reason not in STOP_REASONS and not refused
        if choice.finish_reason in BROKEN_OFF or unexplained:
            raise CallError(f"{self.label} gave no whole answer (finish_reason: {choice.finish_reason}).")
        return Completion(
            text=choice.message.content or "",
            tokens=usage.completion_tokens if usage else 0,
            stop_reason="refusal" if refused else STOP_REASONS.get(choice.finish_reason, "end"),
            prompt_tokens=usage.prompt_tokens if usage else 0,
        )

    async def embed(self, request: EmbedRequest) -> Embedding:
        async with self._client() as client:
            answer = await client.embeddings.create(model=self._model, input=request.text, encoding_format="float")
        vector = answer.data[0].embedding
        length = math.hypot(*vector)
        return Embedding(tuple(part / length for part in vector), answer.usage.prompt_tokens if answer.usage else 0)

    async def close(self) -> None:
        if self._connection:
            await self._connection[0].close()
            self._connection = None

    @asynccontextmanager
    async def _client(self) -> AsyncIterator["AsyncOpenAI"]:
        """The client, once a slot is free."""
        import openai

        if self._connection is None:
            client = openai.AsyncOpenAI(
                api_key=self._key(),
                base_url=self._url,
                max_retries=self.options.retries,
                timeout=self.options.timeout,
            )
            self._connection = client, asyncio.Semaphore(self.options.concurrency)
        client, slots = self._connection
        try:
            async with slots:
                yield client
        except openai.APIError as error:
            raise self._explain(error) from None  # the cause may quote the key

    def _key(self) -> str:
        if self._key_variable is None:
            return "no-key"  # the client would otherwise send OPENAI_API_KEY to this server
        if key := os.environ.get(self._key_variable, "").strip():
            return key
        if self._key_variable != OPENAI_KEY:
            # Not quoted: users sometimes put the key itself here.
            raise ConfigError(f"{self.label} needs a key, but the variable named in api_key_env is not set.")
        raise ConfigError(f"{self.label} needs a key. Set the environment variable {OPENAI_KEY}.")

    def _parameters(self, request: GenerateRequest) -> dict[str, Any]:
        sampling = request.sampling
        length = self.options.length_parameter
        if length == "auto":
            length = "max_tokens" if self._own_server else "max_completion_tokens"
        optional = {
            "top_p": sampling.top_p if sampling.top_p < 1 else None,
            "seed": sampling.seed,
            "stop": list(sampling.stop) or None,
            "extra_body": {"top_k": sampling.top_k} if self.options.send_top_k and sampling.top_k else None,
        }
        return {
            "model": self._model,
            "messages": alternate(request.messages),
            "temperature": sampling.temperature,
            length: sampling.max_tokens,
        } | {name: value for name, value in optional.items() if value is not None}

    def _explain(self, error: "APIError") -> HarnessError:
        """Tell failures of one call from those that every call would meet."""
        status = getattr(error, "status_code", None)
        detail = str(error.body.get("message", error.message) if isinstance(error.body, dict) else error.message)
        detail = detail.replace(self._key(), "[key]")[:400]
        if status == 401:
            fix = f"Check {self._key_variable}" if self._key_variable else "Set models.ROLE.api_key_env"
            return ConfigError(f"{self.label} refused the key. {fix}.")
        if status in (403, 404):
            return ConfigError(f"Unknown model '{self._model}' at {self._url}, or no access to it: {detail}")
        if error.code == "insufficient_quota":
            return HarnessError(f"The quota for {self.label} is spent. Add credit, then run the same command.")
        if error.code in ("unsupported_parameter", "unsupported_value"):
            return ConfigError(f"{self.label} rejected a setting: {detail} See `harness list openai`.")
        return CallError(f"{self.label} failed{f' with status {status}' if status else ''}: {detail}")
