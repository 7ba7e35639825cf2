"""Any model of lm-evaluation-harness."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from harness.backends.arguments import recorded, redact
from harness.backends.batching import Batcher
from harness.backends.chat_answers import ChatOptions
from harness.backends.hub import Stored, silence_loading, unloadable
from harness.backends.lm_eval.api import REASONING_MODEL, REJECTED_WHEN_REASONING, ApiModel, give_key
from harness.backends.lm_eval.chat import chat_of, end_settings, is_kind
from harness.backends.lm_eval.local import LocalModel, Prompted, require_whole
from harness.backends.model_cache import resident
from harness.backends.server import OPENAI_KEY
from harness.core.errors import ConfigError, require_extra, unknown
from harness.core.options import OpenOptions, option
from harness.core.records import Completion, Message
from harness.engine.backend import Backend, backend
from harness.engine.messages import alternate, as_plain_text
from harness.engine.reasoning import CLOSERS
from harness.engine.requests import GenerateRequest, Sampling

QUOTED_CHARACTERS = 400
API = {"TemplateAPI"}
CHAT_API = {"LocalChatCompletion", "AnthropicChat"}
TAKE_A_SEED = {*API, "VLLM"}
TAKE_TOP_K = {"HFLM", "VLLM"}


class LmEvalOptions(ChatOptions, OpenOptions):
    """These are for API types. Any other key goes to the lm-eval model."""

    api_key_env: str | None = option(None, "The variable that holds the server's key.", execution=True)
    deployment: str | None = option(
        None, "Your name for what a server runs, in place of its base_url.", omit_default=True
    )
    check_weights: bool = option(
        True, "Check with a few short calls that a server still runs the same weights.", execution=True
    )


@backend("lm-eval", options=LmEvalOptions)
class LmEvalBackend(Backend):
    """lm-eval:TYPE, with the model's arguments under models.ROLE.*, as in models.responder.pretrained=NAME."""

    options: LmEvalOptions

    def __init__(self, name: str, options: LmEvalOptions) -> None:
        super().__init__(name, options)
        self._given = options.model_extra or {}
        self._loaded: ApiModel | LocalModel | None = None
        self._requests: Batcher[Prompted, Completion] = Batcher(
            lambda take: cast(LocalModel, self._loaded).generate_all(take)
        )

    @property
    def label(self) -> str:
        model = self._stored.label if self._stored else self._given.get("model")
        return (
            f"{super().label}({Path(model).name if Path(model).is_absolute() else model})" if model else super().label
        )

    def check(self) -> None:
        self.describe()
        if self._is(API):
            self._key()
        elif ours := self.options.model_dump(include=set(LmEvalOptions.model_fields), exclude_defaults=True):
            raise ConfigError(
                f"models.ROLE.{next(iter(ours))} is only for lm-eval's API types. lm-eval:{self.name} takes that "
                "model's own arguments, such as enable_thinking."
            )

    def describe(self) -> dict[str, Any]:
        described = {key: value for key, value in super().describe().items() if key != "omit"}
        return described | {"arguments": self._recorded} | ({"left_out": self._left_out} if self._left_out else {})

    @property
    def thinks(self) -> bool:
        return bool(self.options.thinking or self._given.get("enable_thinking") or self._is_openai_reasoning)

    @property
    def opens_thoughts(self) -> bool | None:
        return self.options.thinking if self._is(CHAT_API) and "base_url" in self._given else False

    @property
    def may_change(self) -> bool:
        return (
            self._is(API) and "base_url" in self._given and self.options.check_weights and not self.options.deployment
        )

    @property
    def cache_tag(self) -> str:
        """Entries without it may hold thoughts, be cut off unmarked, or come from settings that lm-eval changed."""
        return "whole-answers"

    async def generate(self, request: GenerateRequest) -> Completion:
        if self._loaded is None:
            self._loaded = self._load() if self._is(API) else resident(self.label, self._arguments, self._load)
        loaded, chat, sampling = self._loaded, self._loaded.chat, request.sampling
        if chat:
            kept, ids = chat.fit(request.messages, sampling.max_tokens)
            prompt, prompt_tokens = ids if self._is(API) else chat.render(kept), len(ids)
        else:
            kept, prompt = list(request.messages), self._their_prompt(loaded.model, request.messages)
            prompt_tokens = sum(self.count_tokens(said["content"]) for said in request.messages)
        settings = self._settings(sampling, loaded)
        if isinstance(loaded, ApiModel):
            done = await asyncio.get_running_loop().run_in_executor(
                self._api_threads, loaded.complete, prompt, settings
            )
        else:
            done = await self._requests.submit(Prompted(prompt, settings, sampling.seed))
        counted = len(chat.tokens(done.text)) if chat else self.count_tokens(done.text)
        return replace(
            done,
            text=self._with_thoughts_marked(done.text, loaded),
            tokens=done.tokens or min(counted, sampling.max_tokens),
            prompt_tokens=done.prompt_tokens or prompt_tokens,
            truncated=len(kept) < len(request.messages),
        )

    async def close(self) -> None:
        if isinstance(self._loaded, ApiModel):
            self._loaded.close()
        self._loaded = None

    def _their_prompt(self, model: Any, messages: Sequence[Message]) -> Any:
        if self._is({"LocalCompletionsAPI"}) and not self._is(CHAT_API):
            return as_plain_text(messages)
        try:
            return model.apply_chat_template(alternate(messages), add_generation_prompt=True)
        except NotImplementedError:
            return as_plain_text(messages)

    def _with_thoughts_marked(self, text: str, loaded: ApiModel | LocalModel) -> str:
        if getattr(loaded.model, "think_end_token", None):  # a token's id, and lm-eval has removed the thoughts
            return text
        if (closer := self._given.get("think_end_token")) and closer not in CLOSERS:
            text = text.replace(str(closer), CLOSERS[0])
        return (loaded.chat.opening if loaded.chat else "") + text

    @cached_property
    def _is_openai_reasoning(self) -> bool:
        name = self._given.get("model") or self._given.get("pretrained") or ""
        return self._is({"OpenAIChatCompletion"}) and bool(REASONING_MODEL.search(str(name)))

    @cached_property
    def _left_out(self) -> list[str]:
        takes_a_seed = self._is(TAKE_A_SEED | TAKE_TOP_K) and not self._is({"AnthropicChat"})
        unsent = {*self.options.omit, *(REJECTED_WHEN_REASONING if self._is_openai_reasoning else ())}
        return sorted(
            unsent
            | {name for name, is_taken in (("seed", takes_a_seed), ("top_k", self._is(TAKE_TOP_K))) if not is_taken}
        )

    @cached_property
    def _api_threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(int(self._given.get("num_concurrent", 1)))

    @cached_property
    def _class(self) -> Any:
        require_extra("lm_eval", "lm-eval")
        import lm_eval.models  # noqa: F401  (registers the types)
        from lm_eval.api.registry import get_model, model_registry

        if self.name not in model_registry:
            raise unknown("lm-eval model type", self.name, model_registry.keys())
        try:
            return get_model(self.name)
        except ImportError as error:
            raise ConfigError(f"lm-eval's type '{self.name}' needs a package that is missing: {error}") from error

    def _is(self, kinds: set[str]) -> bool:
        return is_kind(self._class, kinds)

    @cached_property
    def _stored(self) -> Stored | None:
        name = self._given.get("pretrained")
        return Stored(str(name), self._given.get("revision")) if name and "gguf_file" not in self._given else None

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        if not self._is(TAKE_TOP_K):
            return self._given | ({"num_concurrent": 1} if self._is(API) else {})
        if "pretrained" not in self._given:
            raise ConfigError(f"lm-eval:{self.name} needs a model: --set models.ROLE.pretrained=NAME")

        from harness.nn.hardware import choose_device

        pinned = {"revision": self._stored.revision} if self._stored and self._stored.revision else {}
        device = {"device": str(choose_device("auto"))} if self._is({"HFLM"}) else {}  # lm-eval assumes CUDA
        return device | self._given | pinned

    @cached_property
    def _recorded(self) -> dict[str, Any]:
        is_named = bool(self.options.deployment)
        return recorded({key: value for key, value in self._arguments.items() if not (is_named and key == "base_url")})

    def _load(self) -> ApiModel | LocalModel:
        silence_loading()
        try:
            model = self._class(**self._arguments)
            chat = chat_of(model)
            if self._is(API):
                give_key(model, self._key(), bool(self.options.api_key_env), self._given.get("header"))
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise unloadable(self.label, error) from None
            raise ConfigError(f"{self.label} cannot be loaded: {self._reason(error)}") from None
        if isinstance(getattr(model, "think_end_token", None), str):
            model.think_end_token = None  # lm-eval would discard the thoughts, and take a cut-off one for the reply
        if self._is(API):
            return ApiModel(model, chat, self.label, self._left_out, self.options.finish_reasons, self._quote)
        if self._is({"HFLM"}):
            require_whole(model, self.label, self._stored.location if self._stored else None, self._arguments)
        return LocalModel(model, chat, self.label, self._reason)

    def _key(self) -> str | None:
        """The key that the user named for this server, if any."""
        if not self.options.api_key_env:
            return self._given.get("auth_token")
        if key := os.environ.get(self.options.api_key_env, "").strip():
            return key
        raise ConfigError(f"{self.label} needs a key, but the variable named in api_key_env is not set.")

    def _settings(self, sampling: Sampling, loaded: ApiModel | LocalModel) -> dict[str, Any]:
        settings: dict[str, Any] = {
            **(end_settings(loaded.model, loaded.chat) if loaded.chat else {}),
            "until": list(sampling.stop),
            "max_gen_toks": sampling.max_tokens,
            "temperature": sampling.temperature,
        }
        if sampling.temperature == 0:
            return settings | {"do_sample": False}
        top_k = {"top_k": sampling.top_k or 0} if self._is(TAKE_TOP_K) else {}
        seed = {"seed": sampling.seed} if self._is(TAKE_A_SEED) else {}
        return settings | {"do_sample": True, "top_p": sampling.top_p} | top_k | seed

    def _reason(self, error: Exception) -> str:
        return self._quote(f"{type(error).__name__}: {error}".partition("\n")[0])

    def _quote(self, words: str) -> str:
        """Another program's words, without the keys that they may repeat."""
        variables = (OPENAI_KEY, "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", self.options.api_key_env or OPENAI_KEY)
        keys = {f"{name}.api_key": os.environ.get(name, "").strip() for name in variables}
        words = " ".join(redact(words, keys | self._given).split())[:QUOTED_CHARACTERS]
        return words.encode(errors="replace").decode()
