"""A hub model or a local folder, run in this process with batching and shared prefixes."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from harness.backends.batching import Batcher, Take
from harness.backends.model_cache import resident, shared
from harness.backends.token_model import TokenModel, TokenModelOptions
from harness.core.hashing import digest
from harness.core.options import option
from harness.engine.backend import backend
from harness.engine.requests import (
    ChoiceRequest,
    ChoiceScores,
    Embedding,
    GenerateRequest,
    Likelihood,
    LikelihoodRequest,
    Sampling,
    StateRequest,
    SteeredRequest,
)

if TYPE_CHECKING:
    from harness.nn import Network, Sampled, Span
    from harness.nn.footprint import Shape
    from harness.nn.prefix_cache import PrefixCache
    from harness.nn.prefix_tree import Tokens
    from harness.nn.weights import Source


class TransformersOptions(TokenModelOptions):
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = option(
        "auto", "Precision; auto is bfloat16 where the hardware has it, else float32."
    )
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.", execution=True)
    batch_size: int = option(256, "The most requests in a batch.", ge=1, execution=True)
    batch_tokens: int = option(16384, "The most prompt tokens computed in a batch.", ge=1, execution=True)
    share_prefixes: bool = option(True, "Compute shared tokens once, where the model allows.", execution=True)
    cuda_graphs: bool = option(True, "On CUDA, record a decode step once and replay it.", execution=True)
    prefix_cache_gb: float = option(
        1.5, "Memory for what simulated conversations have read so far. 0 rereads it.", ge=0, le=1e6, execution=True
    )


@backend("transformers", options=TransformersOptions)
class TransformersBackend(TokenModel):
    """A hub name or a folder, on CUDA, MPS or CPU."""

    capabilities = frozenset(
        {"generate", "prefill", "grammar", "probabilities", "choices", "likelihood", "weights", "steer"}
    )
    options: TransformersOptions

    def __init__(self, name: str, options: TransformersOptions, trained: Path | None = None) -> None:
        super().__init__(name, options, name, trained)
        self._network: Network | None = None
        self._earlier: PrefixCache | None = None
        self._generations: Batcher[tuple[Tokens, Sampling], Sampled] = Batcher(self._generate_all)
        self._choices: Batcher[tuple[Tokens, tuple[str, ...]], list[float]] = Batcher(self._score_all)
        self._spans: Batcher[Span, float] = Batcher(self._weigh_all)
        self._states: Batcher[Tokens, list[float]] = Batcher(
            lambda take: iter([list(enumerate(self.network().states(take()).tolist()))])
        )

    @property
    def label(self) -> str:
        return self._short_name

    def check(self) -> None:
        super().check()
        source = self._source

        from transformers import AutoConfig

        from harness.nn.loading import check_files, language_model_class

        with self._loading():
            kind = language_model_class(AutoConfig.from_pretrained(source.location, **source.pinned))
            check_files(kind, source.location, **source.pinned)

    def describe(self) -> dict[str, Any]:
        own_code = {"trust_remote_code": True} if self.options.trust_remote_code else {}
        return super().describe() | {"dtype": self._source.dtype} | own_code

    async def score_choices(self, request: ChoiceRequest) -> ChoiceScores:
        longest = max(map(self.count_tokens, request.choices))
        ids, truncated = self._chat.choice_prompt(request.messages, longest)
        return ChoiceScores(tuple(await self._choices.submit((ids, request.choices))), len(ids), truncated)

    async def likelihood(self, request: LikelihoodRequest) -> Likelihood:
        from harness.nn import Span

        self.require("likelihood")
        prompt, tokens = self._chat.continued(request.messages, request.opening, request.text)
        return Likelihood(await self._spans.submit(Span(prompt, tokens)) if tokens else 0, len(tokens), len(prompt))

    async def state(self, request: StateRequest) -> Embedding:
        ids, truncated = self._chat.prompt(request.messages, request.reserve)
        return Embedding(tuple(await self._states.submit(ids)), len(ids), truncated)

    def shape(self) -> "Shape":
        from harness.nn.footprint import Shape

        return Shape.read(
            *self._weights_at, self.options.trust_remote_code, weight_bytes=4 if self.options.dtype == "float32" else 2
        )

    def suits_colocation(self) -> bool:
        """Whether it is on the first GPU, and of a kind whose adapters vLLM is known to apply."""
        from transformers import AutoConfig

        from harness.nn.attention import TREE_MODEL_TYPES

        source = self._source
        if source.device not in ("cuda", "cuda:0") or source.adapter or source.trust_remote_code:
            return False
        with self._loading():
            config = AutoConfig.from_pretrained(source.location, **source.pinned)
        return source.dtype == "bfloat16" and config.model_type in TREE_MODEL_TYPES

    def network(self) -> "Network":
        from harness.nn import Network
        from harness.nn.weights import Weights

        if self._network is None:
            with self._loading():
                load = partial(shared, self._source, partial(Weights, self._source))
                is_base = not self._trained_copy
                weights = resident(self.label, self._source, load, Weights.drop_adapters) if is_base else load()
                adapter = weights.load_adapter(self._trained_adapter) if self._trained_adapter else None
            limits = self.options.batch_tokens, self.options.batch_size
            self._network = Network(weights, adapter, *limits, self._chat, origin=self._trained_adapter)
        return self._network

    def with_trained(self, folder: Path) -> "TransformersBackend":
        pinned = self.options.model_copy(update={"revision": self._named.revision})
        return TransformersBackend(self.name, pinned, folder)

    def pinned(self) -> dict[str, Any]:
        adapter = {"adapter": self._named_adapter.location} if self._named_adapter else {}
        return {"name": self._named.location, "revision": self._named.revision, "dtype": self.options.dtype} | adapter

    async def close(self) -> None:
        self._network = self._earlier = None

    async def _continue(self, prompt: list[int], request: GenerateRequest) -> "Sampled":
        if not isinstance(request, SteeredRequest):
            return await self._generations.submit((prompt, request.sampling))

        import torch

        network = self.network()
        with network.steered([prompt], torch.tensor([request.prefix], device=network.device)) as (steered,):
            return await self._generations.submit((steered, request.sampling))

    @cached_property
    def _source(self) -> "Source":
        location, revision = self._weights_at

        from harness.nn.hardware import choose_device, choose_dtype
        from harness.nn.weights import Source

        device = choose_device(self.options.device)
        content_hash = self._trained_hash if self._trained_copy else self._stored.content_hash
        return Source(
            location=location,
            revision=revision,
            content_hash=digest([content_hash, self._adapter_hash]),
            device=str(device),
            dtype=choose_dtype(self.options.dtype, device),
            share_prefixes=self.options.share_prefixes,
            trust_remote_code=self.options.trust_remote_code,
            cuda_graphs=self.options.cuda_graphs,
            adapter=self._own_adapter,
        )

    def _generate_all(self, take: Take[tuple["Tokens", Sampling]]) -> Iterator[list[tuple[int, "Sampled"]]]:
        from harness.nn.prefix_cache import PrefixCache

        if self.in_conversations and self.options.prefix_cache_gb and self._earlier is None:
            self._earlier = PrefixCache(int(self.options.prefix_cache_gb * 1e9))
        return self.network().stream(take, self._earlier)

    def _weigh_all(self, take: Take["Span"]) -> Iterator[list[tuple[int, float]]]:
        spans = take()
        yield from self.network().stream_likelihoods(spans)

    def _score_all(self, take: Take[tuple["Tokens", tuple[str, ...]]]) -> Iterator[list[tuple[int, list[float]]]]:
        requests, network = take(), self.network()
        for choices in dict.fromkeys(choices for _, choices in requests):
            rows = [row for row, request in enumerate(requests) if request[1] == choices]
            scores = network.stream_scores([requests[row][0] for row in rows], list(map(network.tokens, choices)))
            for finished in scores:
                yield [(rows[place], values) for place, values in finished]
