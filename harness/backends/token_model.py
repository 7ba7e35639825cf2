"""What back ends share when we hold the tokenizer: a prompt is the same token ids on each of them."""

from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.backends.hub import ADAPTER_CONFIG, MERGE, Stored, StoredOptions, loading
from harness.core.errors import ConfigError
from harness.core.hashing import folder_digest
from harness.core.options import option
from harness.core.records import Completion, Step
from harness.engine.backend import Backend
from harness.engine.requests import GenerateRequest

if TYPE_CHECKING:
    from harness.nn import Sampled
    from harness.nn.chat import ChatTokenizer


class TokenModelOptions(StoredOptions):
    thinking: bool = option(
        False, "Let a reasoning model think first. A responder then needs a higher decoding.max_tokens."
    )
    adapter: str | None = option(
        None, "A PEFT adapter for this model: a folder or a hub name. Servers must see its path.", omit_default=True
    )


class TokenModel(Backend):
    """`trained` is a PEFT adapter for the model at `location`, or a full copy of it with other weights."""

    options: TokenModelOptions

    def __init__(self, name: str, options: TokenModelOptions, location: str, trained: Path | None) -> None:
        super().__init__(name, options)
        self._named = Stored(location, options.revision)
        self._named_adapter = Stored(options.adapter, None) if options.adapter else None
        self._short_name = (self._named_adapter or self._named).label
        self._trained, self.is_trained = trained, trained is not None
        self._trained_adapter = trained if trained and (trained / ADAPTER_CONFIG).exists() else None
        self._trained_copy = None if self._trained_adapter else trained
        self._count_tokens = lru_cache(maxsize=8192)(lambda text: len(self._chat.tokens(text)))

    def check(self) -> None:
        self._chat  # noqa: B018

    def describe(self) -> dict[str, Any]:
        found = {
            "name": self.label,
            "backend": self.kind,
            "revision": self._stored.revision,
            "sha256": self._stored.content_hash,
            "adapter": self._adapter_hash,
            "trained": self._trained_hash,
            "thinking": self.options.thinking,
            "template": self._chat.describe(),
        }
        return {key: value for key, value in found.items() if value}

    def can(self, capability: str) -> bool:
        """A started answer or a grammar would land inside the thoughts, and a trainer would reward them."""
        if not super().can(capability) or (
            capability in ("prefill", "grammar", "weights", "likelihood") and self.thinks
        ):
            return False
        return capability not in ("grammar", "probabilities") or self._chat.grammars is not None

    @property
    def thinks(self) -> bool:
        return self._chat.thinks

    @property
    def context_window(self) -> int:
        return self._chat.window

    def count_tokens(self, text: str) -> int:
        return self._count_tokens(text)

    async def generate(self, request: GenerateRequest) -> Completion:
        ids, truncated = self._chat.prompt(request.messages, request.sampling.max_tokens, request.prefill)
        sampled = await self._continue(ids, request)
        text = self._chat.opening + request.prefill + self._lost_space(request.prefill, sampled) + sampled.text
        steps = self._steps(sampled)
        return Completion(text, len(sampled.tokens), sampled.stop_reason, len(ids), truncated, steps=steps)

    def _lost_space(self, prefill: str, sampled: "Sampled") -> str:
        """SentencePiece drops the space that opens a text, which after a prefill stands between two words."""
        if not (prefill and sampled.tokens and self._chat.grammars) or sampled.text.startswith(" "):
            return ""
        return " " if sampled.text and self._chat.grammars.spelling(sampled.tokens[0]).startswith(b" ") else ""

    def _steps(self, sampled: "Sampled") -> tuple[Step, ...]:
        if len(sampled.alternatives) != len(sampled.tokens) or not (sampled.tokens and self._chat.grammars):
            return ()
        spelling = self._chat.grammars.spelling
        return tuple(
            Step.of(spelling(token), ((spelling(each), value) for each, value in likeliest.items()))
            for token, likeliest in zip(sampled.tokens, sampled.alternatives, strict=True)
        )

    async def _continue(self, prompt: list[int], request: GenerateRequest) -> "Sampled":
        raise NotImplementedError

    @cached_property
    def _stored(self) -> Stored:
        """The whole model: the one that was named, or else the named adapter's base."""
        stored = self._named.base() if self._named.adapter and not self._named_adapter else self._named
        if stored.adapter:
            raise ConfigError(f"{stored.location} is an adapter, so it cannot be another's base. {MERGE}")
        return stored

    @cached_property
    def _own_adapter(self) -> Path | None:
        """The adapter that is part of the named model. A full copy that was trained from it already holds it."""
        if self._named_adapter and not self._named_adapter.adapter:
            raise ConfigError(
                f"{self.options.adapter} is not a PEFT adapter, with an adapter_config.json and no whole weights. "
                "If it is a model, name it as one."
            )
        return None if self._trained_copy else (self._named_adapter or self._named).adapter

    @cached_property
    def _adapter_hash(self) -> str | None:
        return folder_digest(self._own_adapter) if self._own_adapter else None

    @property
    def _weights_at(self) -> tuple[str, str | None]:
        """The location and revision of the whole weights."""
        self._stored.content_hash  # noqa: B018  (a folder that is no model is named here)
        return (str(self._trained_copy), None) if self._trained_copy else (self._stored.location, self._stored.revision)

    @cached_property
    def _trained_hash(self) -> str | None:
        return folder_digest(self._trained) if self._trained else None

    @cached_property
    def _chat(self) -> "ChatTokenizer":
        (location, revision), adapter = self._weights_at, self._own_adapter  # a wrong name need not wait for torch

        from harness.nn.chat import ChatTokenizer

        with self._loading():
            thinking, own_code = self.options.thinking, self.options.trust_remote_code
            chat = ChatTokenizer.load(location, revision, thinking, own_code, self.prompt_format, adapter)
            chat.describe()  # a template that cannot be rendered is named here
        return chat

    def _loading(self) -> AbstractContextManager[None]:
        return loading(self.name, self._trained or (self._own_adapter if self._named_adapter else None))
