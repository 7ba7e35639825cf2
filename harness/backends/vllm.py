"""A model on vLLM, in this process or behind servers. It is sent token ids, so prompts match transformers'."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.backends.arguments import recorded
from harness.backends.budget import Budget
from harness.backends.model_cache import resident, shared
from harness.backends.server import ServerOptions, shown, split_address
from harness.backends.token_model import TokenModel, TokenModelOptions
from harness.backends.vllm_adapters import Adapter
from harness.backends.vllm_engine import VllmEngine, check_arguments, sampling_settings
from harness.backends.vllm_rollouts import Colocated, RolloutServer
from harness.backends.vllm_servers import VllmServers
from harness.core.errors import CallError, ConfigError
from harness.core.hashing import digest
from harness.core.launch import process_count
from harness.core.options import OpenOptions, option
from harness.core.records import Message, StopReason
from harness.engine.backend import backend
from harness.engine.requests import GenerateRequest

if TYPE_CHECKING:
    from harness.nn import Sampled
    from harness.nn.chat import ChatTokenizer
    from harness.nn.footprint import Shape

# vLLM reserves memory for one request of the full window, and dialogues need far less than 128k tokens.
USUAL_WINDOW = 8192


class VllmOptions(TokenModelOptions, ServerOptions, OpenOptions):
    source: str | None = option(None, "The hub name or folder that a server loaded, if NAME is an alias.")
    concurrency: int = option(256, "The most requests in flight at each server.", ge=1, execution=True)


@backend("vllm", options=VllmOptions)
class VllmBackend(TokenModel):
    """vllm:NAME in this process, where any other key, such as tensor_parallel_size, goes to vllm.LLM.
    vllm:NAME@URL,URL for one or more servers whose URLs end in /v1.
    """

    capabilities = frozenset({"generate", "prefill", "grammar", "probabilities", "rollouts"})
    options: VllmOptions

    def __init__(self, name: str, options: VllmOptions, trained: Path | None = None) -> None:
        self._model, urls = split_address("vllm", name)
        super().__init__(name, options, options.source or self._model, trained)
        if urls and options.model_extra:
            raise ConfigError(
                f"'{next(iter(options.model_extra))}' is not an option for vLLM servers. See `harness list vllm`."
            )
        if urls and self._trained_copy:
            raise ConfigError(f"A running server can load only LoRA adapters. Use vllm:{self._model}, in process.")
        self._servers = VllmServers(self.label, self._model, urls, options) if urls else None
        self._engine: VllmEngine | None = None
        self._colocated: Colocated | None = None
        self._budget = Budget(self.label, options.budget_calls, options.budget_tokens)

    @property
    def label(self) -> str:
        return f"vllm:{self._short_name}"

    def check(self) -> None:
        if self._servers:
            self._servers.check(self._named.label)
        elif process_count() > 1:
            raise ConfigError(f"Under a launcher every process would start its own vLLM. Use vllm:{self._model}@URL.")
        else:
            check_arguments(self.options.model_extra or {})
        super().check()
        self._adapter  # noqa: B018

    def describe(self) -> dict[str, Any]:
        checked = {"applied": True} if self._adapter else {}  # unchecked, the answers may be the base model's
        return super().describe() | self._engine_settings | checked

    @property
    def is_server(self) -> bool:
        return bool(self._servers)

    @property
    def may_change(self) -> bool:
        return bool(self._servers) and self.options.check_weights and not self.options.deployment

    def listing(self) -> str:
        return self._servers.listing() if self._servers else ""

    def pinned(self) -> dict[str, Any]:
        return super().pinned() | {"name": shown(f"{self.kind}:{self.name}")}

    def shape(self) -> "Shape | None":
        from harness.nn.footprint import Shape

        return None if self._servers else Shape.read(*self._weights_at, self.options.trust_remote_code, weight_bytes=2)

    def rollouts(self) -> RolloutServer:
        if self._own_adapter:
            raise ConfigError("vLLM applies one adapter at a time. For rollouts, merge this one into its base.")
        if not self._colocated and (shape := self.shape()):
            self._colocated = Colocated(self.label, self._arguments, shape)
        engine = self._servers or self._colocated
        assert engine is not None
        return RolloutServer(engine, self._chat)

    def with_trained(self, folder: Path) -> "VllmBackend":
        return VllmBackend(self.name, self.options.model_copy(update={"revision": self._named.revision}), folder)

    async def close(self) -> None:
        self._engine = None
        if running := self._servers or self._colocated:
            await running.close()

    async def _continue(self, prompt: list[int], request: GenerateRequest) -> "Sampled":
        from harness.nn import Sampled

        sampling, adapter = request.sampling, self._adapter
        settings = sampling_settings(sampling, self._chat.end_tokens)
        async with self._budget.spending(len(prompt) + sampling.max_tokens) as charge:
            if self._servers:
                output = await self._servers.complete(prompt, settings, adapter, request.messages)
            else:
                self._engine = self._engine or self._start_engine()
                output = await self._engine.complete(prompt, settings, adapter)
            tokens, finish = output.tokens, output.finish_reason
            charge.tokens = len(prompt) + len(tokens)
        if finish not in ("stop", "length"):
            raise CallError(f"{self.label} gave no whole answer (finish_reason: {finish}).")
        text = self._chat.text(tokens)
        kept = sampling.before_stop(text)
        reason: StopReason = "stop" if kept != text else "length" if finish == "length" else "end"
        return Sampled(tuple(tokens), kept, reason, alternatives=output.alternatives)

    def _start_engine(self) -> VllmEngine:
        start = partial(VllmEngine, self.label, self._arguments)
        return resident(self.label, self._arguments, lambda: shared(digest(self._arguments), start))

    @cached_property
    def _adapter(self) -> Adapter | None:
        trained = self._trained_adapter
        if trained and self._own_adapter:
            raise ConfigError(
                f"vLLM applies one adapter at a time, and this checkpoint was trained on top of {self._own_adapter}. "
                "To run it on transformers, name the model without vllm: and any @URL."
            )
        if not (folder := trained or self._own_adapter):
            return None

        from harness.nn import adapters
        from harness.nn.loading import skeleton

        with self._loading():
            adapters.check(skeleton(*self._weights_at, self.options.trust_remote_code), folder)
        return Adapter.read(folder, str(self._trained_hash if trained else self._adapter_hash))

    @cached_property
    def _engine_settings(self) -> dict[str, Any]:
        if self._servers:
            return self._servers.describe()

        from harness.nn.hardware import choose_device

        # The kind of device decides what vLLM makes of dtype=auto.
        return {"device": choose_device("auto").type, "arguments": recorded(self._passed_on)}

    @property
    def _passed_on(self) -> dict[str, Any]:
        trust = self.options.model_dump(include={"trust_remote_code"}, exclude_unset=True)
        return (self.options.model_extra or {}) | trust

    @property
    def _arguments(self) -> dict[str, Any]:
        location, revision = self._weights_at
        lora = {"enable_lora": True, "max_lora_rank": self._adapter.slot_rank} if self._adapter else {}
        usual: dict[str, Any] = {"enable_prefix_caching": True, "max_model_len": self.context_window, **lora}
        usual["language_model_only"] = True  # an image tower would take memory, and need its processor's files
        if self._suits_llguidance:
            usual["structured_outputs_config"] = {"backend": "guidance"}
        return usual | self._passed_on | {"model": location, "revision": revision}

    @property
    def _suits_llguidance(self) -> bool:
        """It masks our expressions many times faster than xgrammar, which vLLM would choose.

        But in vLLM it lets only the tokenizer's own end token end an answer, and cannot read Mistral's older files.
        """
        chat = self._chat
        is_old_mistral = "[INST]" in chat.render([Message(role="user", content="")]) and len(chat.tokenizer) < 2**16
        return bool(chat.grammars) and chat.end_of_turn == chat.tokenizer.eos_token_id and not is_old_mistral

    @cached_property
    def _chat(self) -> "ChatTokenizer":
        chat = super()._chat
        asked = self._servers.window if self._servers else (self.options.model_extra or {}).get("max_model_len")
        chat.window = asked if isinstance(asked, int) and asked > 0 else min(chat.window, USUAL_WINDOW)
        return chat
