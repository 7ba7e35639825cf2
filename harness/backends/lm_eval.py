"""Any model of lm-evaluation-harness."""

import asyncio
import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.backends.arguments import recorded, redact
from harness.backends.batching import Batcher, Take
from harness.backends.hub import Stored, silence_loading
from harness.backends.residents import resident
from harness.backends.server import OPENAI_KEY
from harness.config.options import OpenOptions
from harness.engine.backend import Backend
from harness.engine.messages import alternate, as_plain_text
from harness.engine.requests import GenerateRequest, Sampling
from harness.errors import CallError, ConfigError, HarnessError, require_extra, unknown
from harness.plugins import backend
from harness.records import Completion

if TYPE_CHECKING:
    from harness.nn.chat import ChatTokenizer

REQUESTS_PER_STEP = 128
API = {"TemplateAPI"}
API_LOGGER = "lm_eval.models.api_models"
TAKE_A_SEED = {*API, "VLLM"}
TAKE_TOP_K = {"HFLM", "VLLM"}


@backend("lm-eval", options=OpenOptions)
class LmEvalBackend(Backend):
    """lm-eval:TYPE, with the model's arguments under models.ROLE.*, as in models.responder.pretrained=NAME."""

    options: OpenOptions

    def __init__(self, name: str, options: OpenOptions) -> None:
        super().__init__(name, options)
        self._given = options.model_extra or {}
        self._loaded: tuple[Any, ChatTokenizer | None] | None = None
        self._requests: Batcher[tuple[Any, Sampling], str] = Batcher(self._generate_all)

    @property
    def label(self) -> str:
        model = self._stored.label if self._stored else self._given.get("model")
        return (
            f"{super().label}({Path(model).name if Path(model).is_absolute() else model})" if model else super().label
        )

    def check(self) -> None:
        self.describe()

    def describe(self) -> dict[str, Any]:
        left_out = [
            name for name, kinds in (("seed", TAKE_A_SEED | TAKE_TOP_K), ("top_k", TAKE_TOP_K)) if not self._is(kinds)
        ]
        return super().describe() | {"arguments": self._recorded} | ({"left_out": left_out} if left_out else {})

    async def generate(self, request: GenerateRequest) -> Completion:
        """lm-eval returns only text, so tokens are counted by encoding it again."""
        if self._loaded is None:
            self._loaded = self._load() if self._is(API) else resident(self.label, self._arguments, self._load)
        model, chat = self._loaded
        sampling, truncated = request.sampling, False
        if chat:
            kept, ids = chat.fit(request.messages, sampling.max_tokens)
            prompt, prompt_tokens, truncated = chat.render(kept), len(ids), len(kept) < len(request.messages)
        else:
            prompt_tokens = sum(self.count_tokens(said["content"]) for said in request.messages)
            try:
                prompt = model.apply_chat_template(alternate(request.messages), add_generation_prompt=True)
            except NotImplementedError:
                prompt = as_plain_text(request.messages)
        text = await (self._ask_api if self._is(API) else self._requests.submit)((prompt, sampling))
        tokens = len(chat.tokens(text)) if chat else min(self.count_tokens(text), sampling.max_tokens)
        is_cut = chat is not None and tokens >= sampling.max_tokens
        opening = chat.opening if chat and "think_end_token" not in self._given else ""
        return Completion(opening + text, tokens, "length" if is_cut else "end", prompt_tokens, truncated)

    async def close(self) -> None:
        self._loaded = None
        logging.getLogger(API_LOGGER).removeFilter(self._redact_log)

    async def _ask_api(self, request: tuple[Any, Sampling]) -> str:
        """A call per request: lm-eval would send requests with different seeds in turn, and lose all if one failed."""
        from lm_eval.models.api_models import LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER

        (text,) = await asyncio.get_running_loop().run_in_executor(self._api_threads, self._generate, [request])
        if text in ("", LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER):  # also what it makes of an error under status 200
            raise CallError(f"{self.label} gave no text, and lm-eval does not say why. An openai: model would.")
        return text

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
        """By name, since importing a class needs all that it depends on."""
        return any(ancestor.__name__ in kinds for ancestor in self._class.__mro__)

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
        return recorded(self._arguments)

    def _load(self) -> tuple[Any, "ChatTokenizer | None"]:
        from harness.nn.chat import ChatTokenizer

        silence_loading()
        try:
            model = self._class(**self._arguments)
        except Exception as error:
            raise ConfigError(f"{self.label} cannot be loaded: {self._reason(error)}") from None
        if self._is(API):
            from lm_eval.models import api_models

            # It ignores disable_tqdm, and would draw a bar per call.
            api_models.tqdm = partial(api_models.tqdm, disable=True)
            logging.getLogger(API_LOGGER).addFilter(self._redact_log)
        if self._is({"HFLM"}):
            # A checkpoint's own sampling defaults must never apply unrecorded.
            defaults = model.model.generation_config
            kept = {name: getattr(defaults, name) for name in ("eos_token_id", "decoder_start_token_id")}
            model.model.generation_config = type(defaults)(**kept)
        # Its own templating drops the system text where a template has no such role, and truncates from the left.
        has_template = self._is(TAKE_TOP_K) and hasattr(model.tokenizer, "apply_chat_template")
        thinking = bool(self._given.get("enable_thinking"))
        return model, ChatTokenizer(model.tokenizer, model.max_length, thinking) if has_template else None

    def _generate_all(self, take: Take[tuple[Any, Sampling]]) -> Iterator[list[tuple[int, str]]]:
        waiting = list(enumerate(take()))
        # These draw from one global generator, so a seed holds only for a request that runs alone.
        alone = [] if self._is(TAKE_A_SEED) else [each for each in waiting if each[1][1].seed is not None]
        together = sorted((each for each in waiting if each not in alone), key=lambda each: len(each[1][0]))
        steps = [together[start : start + REQUESTS_PER_STEP] for start in range(0, len(together), REQUESTS_PER_STEP)]
        for step in [*steps, *([each] for each in alone)]:
            numbers, requests = zip(*step, strict=True)
            # On a thread, because some models start an event loop of their own.
            with ThreadPoolExecutor(1) as pool:
                yield list(zip(numbers, pool.submit(self._generate, requests).result(), strict=True))

    def _generate(self, requests: Sequence[tuple[Any, Sampling]]) -> list[str]:
        from lm_eval.api.instance import Instance
        from transformers import set_seed

        assert self._loaded
        if (seed := requests[0][1].seed) is not None and not self._is(API):
            set_seed(seed)
        instances = [Instance("generate_until", {}, (prompt, self._settings(asked)), 0) for prompt, asked in requests]
        try:
            texts = self._loaded[0].generate_until(
                instances, **({"disable_tqdm": True} if self._is(TAKE_TOP_K) else {})
            )
        except Exception as error:
            raise HarnessError(f"{self.label} failed: {self._reason(error)} Finished work is saved.") from None
        if len(texts) != len(requests) or not all(isinstance(text, str) for text in texts):
            raise CallError(f"{self.label} did not return a text for each request.")
        return list(texts)

    def _settings(self, sampling: Sampling) -> dict[str, Any]:
        settings = {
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
        return self._redact(f"{type(error).__name__}: {error}".partition("\n")[0])

    def _redact(self, text: str) -> str:
        return redact(text, {"environment.api_key": os.environ.get(OPENAI_KEY), **self._given})

    def _redact_log(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._redact(record.getMessage()), ()
        return True
