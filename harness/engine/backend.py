"""What a back end provides."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from harness.core.errors import ConfigError
from harness.core.fingerprint.origins import Origin, Sources
from harness.core.options import Options, dump
from harness.core.plugins import Plugin, require_name
from harness.core.records import Completion
from harness.core.registry import Registry
from harness.engine.messages import PROMPT_FORMAT
from harness.engine.q_scale import QScale
from harness.engine.requests import (
    ChoiceRequest,
    ChoiceScores,
    Embedding,
    EmbedRequest,
    GenerateRequest,
    Likelihood,
    LikelihoodRequest,
    Matched,
    MatchRequest,
    RateRequest,
    Rewarded,
    RewardRequest,
    StateRequest,
)

CAPABILITIES = {
    "generate": "generate text",
    "prefill": "continue a started answer",
    "grammar": "keep to a regular expression",
    "schema": "keep to a JSON schema",
    "probabilities": "give the probabilities of its tokens",
    "choices": "score choices by their logits",
    "likelihood": "give the probability of a text, as a model on transformers does",
    "embed": "embed text",
    "match": "match two texts token by token, as an encoder does",
    "weights": "be trained",
    "encoder": "be trained as an encoder",
    "steer": "take input embeddings",
    "rollouts": "serve rollouts, as vllm:NAME does",
    "rate": "score replies itself",
    "reward": "score replies on a scale of its own",
    "replay": "replay a corpus's user turns",
}
UNBOUNDED = (-math.inf, math.inf)


class Backend:
    """One model behind a spelling such as `openai:NAME`. Override the calls named in `capabilities`.

    Creating a back end must be cheap. Load weights or open connections on the first call.
    """

    capabilities: ClassVar[frozenset[str]] = frozenset({"generate"})
    kind: ClassVar[str]
    """The name under which the class is registered."""
    caveat: str = ""
    """Shown beside every result in which this back end took part."""
    is_cached: ClassVar[bool] = True
    """Whether its answers may be stored and used again."""
    bounds: tuple[float, float] = (0, 5)
    """The range of its scores as a reward or judge: that of satisfaction, unless it can `reward`."""
    prompt_format = PROMPT_FORMAT
    """A checkpoint sets its own, before the first use."""
    q_scale: QScale | None = None
    """What turns its scores of choices into Q values, if a checkpoint has made it a planner."""
    is_trained = False
    """Whether it has a checkpoint's weights."""
    in_conversations = False
    """Whether most prompts will carry on from earlier ones, so that it pays to keep what was computed for those."""
    _sources: Sources | None = None
    """The files, or the notebook's cell, of a user's back end. They key the cache, as `describe` does."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith("harness.") and "_sources" not in vars(cls):
            cls._sources = Origin(cls, None).sources()

    def __init__(self, name: str, options: Any) -> None:
        self.name = name
        self.options = options

    @property
    def label(self) -> str:
        """The model's name in tables and files, which never holds a secret or a local path."""
        return f"{self.kind}:{self.name}" if self.name else self.kind

    def check(self) -> None:
        """Raise a `ConfigError` now, before anything loads, if this model cannot be used."""

    def describe(self) -> dict[str, Any]:
        """All that shapes this model's answers. Runs record it, and it keys the cache."""
        return {"name": self.label, "backend": self.kind, **dump(self.options)}

    def files_read(self) -> str:
        """A digest of the user's files that it has read while answering, if there are any."""
        return ""

    def can(self, capability: str) -> bool:
        """Whether this model has a capability. A model may lack one that its class has."""
        return capability in self.capabilities

    def require(self, capability: str) -> None:
        if not self.can(capability):
            raise self._lacks(capability)

    def speaks(self, language: str) -> bool:
        """Whether the model can work in a language, given by its code."""
        return True

    @property
    def context_window(self) -> int:
        return 2**20

    @property
    def thinks(self) -> bool:
        """Whether the model is known to think before it answers. Others get room to think once they are seen to."""
        return False

    @property
    def opens_thoughts(self) -> bool | None:
        """Whether answers begin inside a thought that no marker opens. With None, the engine finds out."""
        return False

    @property
    def is_server(self) -> bool:
        """Whether its capabilities are only hopes, which a server may refuse."""
        return False

    @property
    def may_change(self) -> bool:
        """Whether other weights could answer under the same description, as a server's can. They are then probed."""
        return False

    @property
    def names_snapshots(self) -> bool:
        """Whether `snapshot` tells the weights apart, so that no answers need be compared."""
        return False

    async def snapshot(self, request: GenerateRequest) -> str:
        """The service's name for the exact weights that answer a request."""
        raise NotImplementedError

    def listing(self) -> str:
        """A digest of what a server says about its weights, if it says anything."""
        return ""

    @property
    def cache_tag(self) -> str:
        """Change this to disown the answers that an earlier version of the back end cached."""
        return ""

    def is_failure(self, done: Completion) -> bool:
        """Whether a cached completion is one that this back end now raises for, and must be asked for again."""
        return False

    def count_tokens(self, text: str) -> int:
        """An estimate that errs high for English, for back ends without a tokenizer."""
        return len(text.encode()) // 3 + 1

    async def generate(self, request: GenerateRequest) -> Completion:
        raise self._lacks("generate")

    async def score_choices(self, request: ChoiceRequest) -> ChoiceScores:
        raise self._lacks("choices")

    async def embed(self, request: EmbedRequest) -> Embedding:
        raise self._lacks("embed")

    async def likelihood(self, request: LikelihoodRequest) -> Likelihood:
        raise self._lacks("likelihood")

    async def match(self, request: MatchRequest) -> Matched:
        raise self._lacks("match")

    async def rate(self, request: RateRequest) -> dict[str, float]:
        raise self._lacks("rate")

    async def reward(self, request: RewardRequest) -> Rewarded:
        raise self._lacks("reward")

    def network(self) -> Any:
        """The loaded weights as a `harness.nn.Network`, for a trainer."""
        raise self._lacks("weights")

    async def state(self, request: StateRequest) -> Embedding:
        raise self._lacks("steer")

    def encoder(self) -> Any:
        """A new copy of the weights as a `harness.nn.Encoder`, for a trainer."""
        raise self._lacks("encoder")

    def rollouts(self) -> Any:
        """The servers that sample for a trainer."""
        raise self._lacks("rollouts")

    def shape(self) -> Any:
        """The sizes of weights that this process would hold, as `nn.footprint` takes them, or None."""
        return None

    def with_trained(self, folder: Path) -> "Backend":
        """This model with the weights that `Network.save` wrote to a folder."""
        raise ConfigError(f"The model {self.label} cannot load a checkpoint's weights.")

    def pinned(self) -> dict[str, Any]:
        """The values of `models.ROLE.*` that would load exactly this model again, for a checkpoint."""
        return {"name": f"{self.kind}:{self.name}", **dump(self.options)}

    async def close(self) -> None:
        """Free weights and connections. A later call may open them again."""

    def _lacks(self, capability: str) -> Exception:
        return ConfigError(f"The model {self.label} cannot {CAPABILITIES[capability]}.")


BackendClass = TypeVar("BackendClass", bound=type[Backend])


@dataclass(frozen=True)
class BackendSpec(Plugin):
    create: type[Backend]


BACKENDS: Registry[BackendSpec] = Registry("back end", "harness.backends", "harness.environments", "harness.judges")


def backend(name: str, *, options: type[Options] = Options) -> Callable[[BackendClass], BackendClass]:
    """Register a `Backend` class under the spelling `name:MODEL`."""
    require_name(name, "backend")

    def register(create: BackendClass) -> BackendClass:
        origin = BACKENDS.add(BackendSpec(name, options, create), create).origin
        create.kind, create._sources = name, (origin and origin.loaded) or create._sources
        return create

    return register
