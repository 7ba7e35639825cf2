"""The satisfaction model that needs no key or GPU."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.backends.batching import Batcher, Take
from harness.backends.hub import UnknownModel, hub_revision, silence_loading
from harness.backends.model_cache import resident
from harness.core.errors import ConfigError
from harness.core.language import is_english
from harness.core.options import Options, option
from harness.engine.backend import Backend, backend
from harness.engine.requests import RateRequest
from harness.judges.local.models import MODELS, VERSION

if TYPE_CHECKING:
    from harness.judges.local.judge import LocalJudge

REPLIES_PER_STEP = 32


class LocalOptions(Options):
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.", execution=True)


@backend("local", options=LocalOptions)
class LocalBackend(Backend):
    """Satisfaction from small pretrained models, as --reward or --judge. English only."""

    capabilities = frozenset({"rate"})

    def __init__(self, name: str, options: LocalOptions) -> None:
        super().__init__(name, options)
        self._judge: LocalJudge | None = None
        self._ratings: Batcher[RateRequest, dict[str, float]] = Batcher(self._rate_all)

    def check(self) -> None:
        self._revisions  # noqa: B018
        if self.options.device != "auto":  # which always exists, and spares importing torch
            from harness.nn.hardware import choose_device

            choose_device(self.options.device)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"version": VERSION, "revisions": self._revisions}

    def speaks(self, language: str) -> bool:
        return is_english(language)

    async def rate(self, request: RateRequest) -> dict[str, float]:
        return await self._ratings.submit(request)

    async def close(self) -> None:
        self._judge = None

    @cached_property
    def _revisions(self) -> list[str]:
        try:
            return [f"{name}@{hub_revision(name)}" for name in MODELS]
        except UnknownModel as error:
            raise ConfigError(
                f"The local judge needs {' and '.join(MODELS)}, which the Hugging Face Hub did not supply. "
                "Run once with a connection, or name another --judge or --reward."
            ) from error

    def _rate_all(self, take: Take[RateRequest]) -> Iterator[list[tuple[int, dict[str, float]]]]:
        from harness.judges.local.judge import LocalJudge
        from harness.nn.hardware import choose_device

        requests = take()
        if self._judge is None:
            silence_loading()
            device = str(choose_device(self.options.device))
            self._judge = resident(self.label, device, lambda: LocalJudge(device))
        for start in range(0, len(requests), REPLIES_PER_STEP):
            replies = [(request.turn, request.response) for request in requests[start : start + REPLIES_PER_STEP]]
            yield list(enumerate(self._judge.rate(replies), start))
