"""A hub model or a local folder, run in this process with batching and shared prefixes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from harness.backends.base import Backend
from harness.backends.batching import Batcher, Take
from harness.backends.hub import Stored, silence_loading
from harness.config.options import Options, option
from harness.engine.requests import ChoiceRequest, ChoiceScores, GenerateRequest, Sampling
from harness.errors import ConfigError
from harness.hashing import folder_digest
from harness.plugins import backend
from harness.records import Completion

if TYPE_CHECKING:
    from harness.nn import Network, Sampled
    from harness.nn.chat import ChatTokenizer
    from harness.nn.prefix_tree import Tokens
    from harness.nn.weights import Source


class TransformersOptions(Options):
    revision: str | None = option(None, "A branch, tag or commit on the hub. The commit is recorded.")
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = option(
        "auto", "Precision; auto is bfloat16 where the hardware has it, else float32."
    )
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.", execution=True)
    batch_size: int = option(256, "The most requests in a batch.", ge=1, execution=True)
    batch_tokens: int = option(16384, "The most prompt tokens computed in a batch.", ge=1, execution=True)
    share_prefixes: bool = option(True, "Compute shared tokens once, where the model allows.", execution=True)


@backend("transformers", options=TransformersOptions)
class TransformersBackend(Backend):
    """A hub name or a folder, on CUDA, MPS or CPU."""

    capabilities = frozenset({"generate", "prefill", "choices", "weights"})
    options: TransformersOptions

    def __init__(self, name: str, options: TransformersOptions, trained: Path | None = None) -> None:
        super().__init__(name, options)
        self._stored = Stored(name, options.revision)
        self._trained = trained
        self._is_adapter = trained is not None and (trained / "adapter_config.json").exists()
        self._network: Network | None = None
        self._generations: Batcher[tuple[Tokens, Sampling], Sampled] = Batcher(lambda take: self.network().stream(take))
        self._choices: Batcher[tuple[Tokens, tuple[str, ...]], list[float]] = Batcher(self._score_all)
        self._count_tokens = lru_cache(maxsize=8192)(lambda text: len(self._chat.tokens(text)))

    @property
    def label(self) -> str:
        return self._stored.label

    def check(self) -> None:
        self._chat  # noqa: B018

    def describe(self) -> dict[str, Any]:
        base = self._base
        found = {"revision": base.revision, "sha256": base.content_hash, "trained": self._trained_hash}
        return {"name": self.label, "backend": self.kind, "dtype": base.dtype} | {
            key: value for key, value in found.items() if value
        }

    @property
    def context_window(self) -> int:
        return self._chat.window

    def count_tokens(self, text: str) -> int:
        return self._count_tokens(text)

    async def generate(self, request: GenerateRequest) -> Completion:
        ids, truncated = self._chat.prompt(request.messages, request.sampling.max_tokens, request.prefill)
        sampled = await self._generations.submit((ids, request.sampling))
        text = request.prefill + sampled.text
        return Completion(text, len(sampled.tokens), sampled.stop_reason, len(ids), truncated)

    async def score_choices(self, request: ChoiceRequest) -> ChoiceScores:
        longest = max(map(self.count_tokens, request.choices))
        ids, truncated = self._chat.prompt(request.messages, longest)
        return ChoiceScores(tuple(await self._choices.submit((ids, request.choices))), len(ids), truncated)

    def network(self) -> "Network":
        from harness.nn import Network
        from harness.nn.weights import shared_weights

        if self._network is None:
            try:
                weights = shared_weights(self._source)
                adapter = weights.load_adapter(self._trained) if self._trained and self._is_adapter else None
            except Exception as error:
                raise self._unusable(error) from error
            self._network = Network(weights, adapter, self.options.batch_tokens, self.options.batch_size)
        return self._network

    def with_trained(self, folder: Path) -> "TransformersBackend":
        pinned = self.options.model_copy(update={"revision": self._base.revision})
        return TransformersBackend(self.name, pinned, folder)

    def pinned(self) -> dict[str, Any]:
        return {"name": self._base.location, "revision": self._base.revision, "dtype": self.options.dtype}

    async def close(self) -> None:
        self._network = None

    @cached_property
    def _base(self) -> "Source":
        revision, content_hash = (
            self._stored.revision,
            self._stored.content_hash,
        )  # a wrong name need not wait for torch

        from harness.nn.hardware import choose_device, choose_dtype
        from harness.nn.weights import Source

        device = choose_device(self.options.device)
        return Source(
            location=self._stored.location,
            revision=revision,
            content_hash=content_hash,
            device=str(device),
            dtype=choose_dtype(self.options.dtype, device),
            share_prefixes=self.options.share_prefixes,
        )

    @cached_property
    def _trained_hash(self) -> str | None:
        return folder_digest(self._trained) if self._trained else None

    @property
    def _source(self) -> "Source":
        if self._trained is None or self._is_adapter:
            return self._base
        return replace(self._base, location=str(self._trained), revision=None, content_hash=self._trained_hash)

    @cached_property
    def _chat(self) -> "ChatTokenizer":
        source = self._source
        from harness.nn.weights import load_chat

        silence_loading()
        try:
            return load_chat(source)
        except Exception as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> ConfigError:
        reason = str(error).strip().partition("\n")[0]
        where = f" with the weights in {self._trained}" if self._trained else ""
        return ConfigError(f"The model '{self.name}' cannot be loaded{where}: {reason}")

    def _score_all(self, take: Take[tuple["Tokens", tuple[str, ...]]]) -> Iterator[list[tuple[int, list[float]]]]:
        requests, network = take(), self.network()
        for choices in dict.fromkeys(choices for _, choices in requests):
            rows = [row for row, request in enumerate(requests) if request[1] == choices]
            scores = network.stream_scores([requests[row][0] for row in rows], list(map(network.tokens, choices)))
            for finished in scores:
                yield [(rows[place], values) for place, values in finished]
