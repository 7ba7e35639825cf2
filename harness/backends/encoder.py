"""An embedding model on transformers, which a trainer may fine-tune and give a head."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.backends.batching import Batcher, Take
from harness.backends.hub import Stored, StoredOptions, loading
from harness.backends.model_cache import resident
from harness.core.errors import ConfigError
from harness.core.options import option
from harness.engine.backend import Backend, backend
from harness.engine.requests import ChoiceRequest, ChoiceScores, Embedding, EmbedRequest, Matched, MatchRequest

if TYPE_CHECKING:
    from harness.nn.encoder import Encoder
    from harness.nn.footprint import Shape

TEXTS_PER_STEP = 64


class EncoderOptions(StoredOptions):
    max_tokens: int = option(512, "A longer text loses its end or, under a trained head, its start.", ge=8)
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.", execution=True)


class SmallModel(Backend):
    """An encoder or a classifier, from the hub or a folder. `auto_class` names the class that loads it."""

    auto_class: str
    options: Any
    _stored: Stored

    def check(self) -> None:
        self.describe()

        import transformers

        from harness.nn.loading import check_files

        self._device()
        with loading(self.name):
            check_files(getattr(transformers, self.auto_class), self._stored.location, **self._pinned)

    def describe(self) -> dict[str, Any]:
        found = super().describe() | {"revision": self._stored.revision, "sha256": self._stored.content_hash}
        return {key: value for key, value in found.items() if value}

    @property
    def _pinned(self) -> dict[str, Any]:
        return {"revision": self._stored.revision, "trust_remote_code": self.options.trust_remote_code}

    def _device(self) -> str:
        from harness.nn.hardware import choose_device

        return str(choose_device(self.options.device))


@backend("encoder", options=EncoderOptions)
class EncoderBackend(SmallModel):
    """A hub name or a folder in a role that embeds: the mean of its last layer, as E5 requires."""

    capabilities = frozenset({"embed", "encoder", "match"})
    auto_class = "AutoModel"
    options: EncoderOptions

    def __init__(self, name: str, options: EncoderOptions, trained: Path | None = None) -> None:
        super().__init__(name, options)
        self._named = Stored(name, options.revision)
        self._trained = trained
        self._stored = Stored(str(trained), None) if trained else self._named
        self._encoder: Encoder | None = None
        self._texts: Batcher[str, Embedding] = Batcher(self._embed_all)
        self._choices: Batcher[ChoiceRequest, ChoiceScores] = Batcher(self._score_all)
        self._matches: Batcher[MatchRequest, Matched] = Batcher(self._match_all)

    @property
    def label(self) -> str:
        return self._named.label

    async def embed(self, request: EmbedRequest) -> Embedding:
        return await self._texts.submit(request.text)

    async def score_choices(self, request: ChoiceRequest) -> ChoiceScores:
        """The logits of a trained head, whose labels the choices must be."""
        return await self._choices.submit(request)

    async def match(self, request: MatchRequest) -> Matched:
        return await self._matches.submit(request)

    def with_trained(self, folder: Path) -> "EncoderBackend":
        return EncoderBackend(self.name, self.options, folder)

    def pinned(self) -> dict[str, Any]:
        return super().pinned() | {"name": f"{self.kind}:{self._named.location}", "revision": self._named.revision}

    async def close(self) -> None:
        self._encoder = None

    def _loaded(self) -> "Encoder":
        settings = self.name, self.options, self._stored.content_hash
        self._encoder = self._encoder or resident(self.label, settings, self.encoder)
        return self._encoder

    def _score_all(self, take: Take[ChoiceRequest]) -> Iterator[list[tuple[int, ChoiceScores]]]:
        import torch

        requests, encoder = take(), self._loaded()
        if unknown := {choice for request in requests for choice in request.choices} - set(encoder.labels):
            raise ConfigError(
                f"The encoder {self.label} has no head that scores '{min(unknown)}'. "
                "Its trainer must give it one for these choices, with add_head, and save it."
            )
        texts = ["\n".join(message["content"] for message in request.messages) for request in requests]
        rows = list(map(encoder.tokens, texts))
        with torch.no_grad():
            logits = encoder.logits(rows).tolist()
        for row, request in enumerate(requests):
            scores = tuple(logits[row][encoder.labels.index(choice)] for choice in request.choices)
            yield [(row, ChoiceScores(scores, len(rows[row]), encoder.count_tokens(texts[row]) > len(rows[row])))]

    def _match_all(self, take: Take[MatchRequest]) -> Iterator[list[tuple[int, Matched]]]:
        from harness.nn.token_matching import match_tokens

        requests, encoder = take(), self._loaded()
        for layer in {request.layer for request in requests}:
            rows = [row for row, request in enumerate(requests) if request.layer == layer]
            for start in range(0, len(rows), TEXTS_PER_STEP):
                batch = rows[start : start + TEXTS_PER_STEP]
                found = match_tokens(
                    encoder, [(requests[row].candidate, requests[row].reference) for row in batch], layer
                )
                yield [(row, Matched(*each)) for row, each in zip(batch, found, strict=True)]

    def _embed_all(self, take: Take[str]) -> Iterator[list[tuple[int, Embedding]]]:
        texts, encoder = take(), self._loaded()
        for start in range(0, len(texts), TEXTS_PER_STEP):
            batch = texts[start : start + TEXTS_PER_STEP]
            vectors, limit = encoder.embed(batch), encoder.max_tokens
            embeddings = (
                Embedding(tuple(vectors[text].tolist()), min(length, limit), length > limit)
                for text, length in zip(batch, map(encoder.count_tokens, batch), strict=True)
            )
            yield list(enumerate(embeddings, start))

    def shape(self) -> "Shape":
        from harness.nn.footprint import Shape

        return Shape.read(self._stored.location, **self._pinned, weight_bytes=4, is_encoder=True)

    def encoder(self) -> "Encoder":
        from harness.nn.encoder import Encoder

        device = self._device()
        with loading(self.name):
            encoder = Encoder(self._stored.location, device, self.options.max_tokens, **self._pinned)
            if self._trained:
                encoder.load_head(self._trained)
        return encoder
