"""An embedding model on transformers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from harness.backends.batching import Batcher, Take
from harness.backends.hub import Stored, StoredOptions, silence_loading, unloadable
from harness.backends.model_cache import resident
from harness.core.options import option
from harness.engine.backend import Backend, backend
from harness.engine.requests import Embedding, EmbedRequest

if TYPE_CHECKING:
    from harness.nn.encoder import Encoder
    from harness.nn.footprint import Shape

TEXTS_PER_STEP = 64


class EncoderOptions(StoredOptions):
    max_tokens: int = option(512, "Longer texts lose their end.", ge=8)
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.", execution=True)


@backend("encoder", options=EncoderOptions)
class EncoderBackend(Backend):
    """A hub name or a folder in a role that embeds: the mean of its last layer, as E5 requires."""

    capabilities = frozenset({"embed", "encoder"})
    options: EncoderOptions

    def __init__(self, name: str, options: EncoderOptions) -> None:
        super().__init__(name, options)
        self._stored = Stored(name, options.revision)
        self._encoder: Encoder | None = None
        self._texts: Batcher[str, Embedding] = Batcher(self._embed_all)

    @property
    def label(self) -> str:
        return self._stored.label

    def check(self) -> None:
        self.describe()

        from transformers import AutoModel

        from harness.nn.loading import BrokenWeights, check_files

        silence_loading()
        pinned = {"revision": self._stored.revision, "trust_remote_code": self.options.trust_remote_code}
        try:
            check_files(AutoModel, self._stored.location, **pinned)
        except BrokenWeights as error:
            raise unloadable(self.name, error) from error

    def describe(self) -> dict[str, Any]:
        found = super().describe() | {"revision": self._stored.revision, "sha256": self._stored.content_hash}
        return {key: value for key, value in found.items() if value}

    async def embed(self, request: EmbedRequest) -> Embedding:
        return await self._texts.submit(request.text)

    async def close(self) -> None:
        self._encoder = None

    def _embed_all(self, take: Take[str]) -> Iterator[list[tuple[int, Embedding]]]:
        texts = take()
        encoder = self._encoder = self._encoder or resident(self.label, (self.name, self.options), self.encoder)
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

        return Shape.read(
            self._stored.location,
            self._stored.revision,
            self.options.trust_remote_code,
            weight_bytes=4,
            is_encoder=True,
        )

    def encoder(self) -> "Encoder":
        from harness.nn.encoder import Encoder
        from harness.nn.hardware import choose_device

        silence_loading()
        options, device = self.options, str(choose_device(self.options.device))
        try:
            return Encoder(
                self._stored.location,
                device,
                options.max_tokens,
                self._stored.revision,
                trust_remote_code=options.trust_remote_code,
            )
        except Exception as error:
            raise unloadable(self.name, error) from error
