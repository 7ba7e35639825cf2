"""OpenAI's chat API, or any server that speaks it."""

import math
import os
from typing import TYPE_CHECKING, Any, Literal

from harness.backends.budget import Budget
from harness.backends.server import OPENAI_KEY, FilteredPrompt, RejectedSetting, Server, ServerOptions, split_address
from harness.config.options import option
from harness.engine.backend import Backend
from harness.engine.messages import alternate
from harness.engine.requests import Embedding, EmbedRequest, GenerateRequest
from harness.engine.window import MESSAGE_TOKENS
from harness.errors import CallError, ConfigError, unknown
from harness.plugins import backend
from harness.records import Completion, StopReason

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from openai.types.chat import ChatCompletion

OPENAI_URL = "https://api.openai.com/v1"
STOP_REASONS: dict[str, StopReason] = {"stop": "end", "length": "length", "content_filter": "refusal"}
BROKEN_OFF = ("error", "abort")  # gateways and vLLM report these under status 200
OTHER_LENGTH_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
MAX_STOPS = 4  # the API's limit; the engine cuts at the others
OMISSIBLE = ("temperature", "top_p", "seed", "stop")


class OpenAIOptions(ServerOptions):
    length_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = option(
        "auto", "The API's name for the length limit; auto changes it if the server rejects one.", execution=True
    )
    send_top_k: bool = option(False, "Send decoding.top_k, which OpenAI's own API does not have.")
    omit: tuple[Literal["temperature", "top_p", "seed", "stop"], ...] = option(
        (), f"Settings not to send, for a model that rejects them: any of {', '.join(OMISSIBLE)}."
    )
    reasoning_effort: str | None = option(None, "For a reasoning model, such as none, low or high.")


@backend("openai", options=OpenAIOptions)
class OpenAIBackend(Backend):
    """openai:NAME for OpenAI, or openai:NAME@URL for a compatible server whose URL ends in /v1."""

    capabilities = frozenset({"generate", "embed"})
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
        self._server = Server(self.label, self._model, url, key_variable, options)
        self._budget = Budget(self.label, options.budget_calls, options.budget_tokens)
        # Other servers may ignore the newer name, and would then write without limit.
        usual = "max_completion_tokens" if url == OPENAI_URL else "max_tokens"
        self._length_name = usual if options.length_parameter == "auto" else options.length_parameter

    @property
    def label(self) -> str:
        return f"openai:{self._model}" if self.options.deployment else super().label

    def check(self) -> None:
        served = self._server.models()
        if self._server.url == OPENAI_URL and served is not None and self._model not in served:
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
        return {key: value for key, value in found.items() if value}

    async def generate(self, request: GenerateRequest) -> Completion:
        prompt_tokens = sum(self.count_tokens(said["content"]) + MESSAGE_TOKENS for said in request.messages)
        async with self._budget.spending(prompt_tokens + request.sampling.max_tokens) as charge:
            try:
                done = await self._ask(request)
            except FilteredPrompt:
                return Completion("", 0, "refusal")
            charge.tokens = done.prompt_tokens + done.tokens or charge.tokens
        return done

    async def embed(self, request: EmbedRequest) -> Embedding:
        async with self._budget.spending(self.count_tokens(request.text)), self._server.client() as client:
            answer = await client.embeddings.create(model=self._model, input=request.text, encoding_format="float")
        vector = answer.data[0].embedding
        length = math.hypot(*vector)
        return Embedding(tuple(part / length for part in vector), answer.usage.prompt_tokens if answer.usage else 0)

    async def close(self) -> None:
        await self._server.close()

    async def _ask(self, request: GenerateRequest, may_rename: bool = True) -> Completion:
        try:
            async with self._server.client() as client:
                length_name = self._length_name
                return self._read(await self._send(client, request, length_name))
        except RejectedSetting as error:
            if error.setting in OTHER_LENGTH_NAME and self.options.length_parameter == "auto" and may_rename:
                self._length_name = OTHER_LENGTH_NAME[length_name]
                return await self._ask(request, may_rename=False)
            if error.setting in OMISSIBLE:
                raise ConfigError(f"{error}\nTo run without it, add it to models.ROLE.omit.") from None
            raise

    async def _send(self, client: "AsyncOpenAI", request: GenerateRequest, length_name: str) -> "ChatCompletion":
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
        sent = {name: value for name, value in settings.items() if value is not None and name not in self.options.omit}
        messages: Any = alternate(request.messages)
        return await client.chat.completions.create(model=self._model, messages=messages, extra_body=sent)

    def _read(self, answer: "ChatCompletion") -> Completion:
        """The client does not check what a server sends."""
        if not getattr(answer, "choices", None) or not answer.choices[0].message:
            raise CallError(f"{self.label} answered without a completion. Does its URL end in /v1?")
        choice, message, usage = answer.choices[0], answer.choices[0].message, answer.usage
        unexplained = message.content is None and choice.finish_reason not in STOP_REASONS and not message.refusal
        if choice.finish_reason in BROKEN_OFF or unexplained:
            raise CallError(f"{self.label} gave no whole answer (finish_reason: {choice.finish_reason}).")
        content: Any = message.content or ""
        if isinstance(content, list):  # parts, of which some may be thoughts
            content = "".join(part["text"] for part in content if part["type"] == "text")
        return Completion(
            text=content,
            tokens=(usage and usage.completion_tokens) or 0,
            stop_reason="refusal" if message.refusal else STOP_REASONS.get(choice.finish_reason, "end"),
            prompt_tokens=(usage and usage.prompt_tokens) or 0,
            reasoning=str(getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None) or ""),
        )
