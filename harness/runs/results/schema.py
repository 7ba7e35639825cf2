"""The contents of `config.json`, `metrics.json` and `floors.json`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from harness.core.hashing import digest
from harness.core.options import flatten, parse
from harness.core.plugins import Better
from harness.core.records import ASSESSOR, Format, Sample
from harness.core.settings import ScoreOptions
from harness.core.storage import Versioned
from harness.metrics.statistic import stated_range


class Turns(BaseModel):
    """The evaluated turns, and how many the split has. A simulation counts the conversations' openings."""

    count: int
    available: int
    sha256: str


class Code(BaseModel):
    """Hashes of what shaped a run besides its options and models."""

    corpus: str
    """Every split, with the labels' definitions, since methods and floors may read them all."""
    harness: str
    """The built-in prompts and logic behind the replies, training included."""
    files: dict[str, str] = {}
    """By name, the files of the user's method, trainer and back ends, and those that they import or load with."""
    read: dict[str, str] = {}
    """By name, the files that they went on to read while running. It is filled in once the replies are complete."""
    version: str | None = None
    """Which version of a method this is, if it was defined where its files do not tell, as in a notebook."""
    scoring: str
    """The scorers, judges and floors."""
    simulator: str | None = None
    """The built-in simulated user's prompts, if it played."""

    @model_serializer(mode="wrap")
    def _as_recorded(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Other runs keep their hashes."""
        return {key: value for key, value in dump(self).items() if key != "simulator" or value}


class Section(BaseModel):
    """Options as a run recorded them. Those that the harness itself reads are declared, and a plugin's pass through."""

    model_config = ConfigDict(extra="allow")

    @model_serializer(mode="wrap")
    def _as_recorded(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A default that was not recorded must not change a stored run's hashes."""
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class NamedSection(Section):
    name: str


class TaskSection(NamedSection):
    release: str | None = None
    language: str | None = None
    background: str | None = None
    simulate: bool = False
    protocol: Any = None
    simulator: dict[str, Any] = {}


class ModelSection(NamedSection):
    backend: str | None = None
    left_out: list[str] = []
    """The sampling settings that it was not sent."""


class EnvironmentSection(BaseModel):
    """Enough of an environment to tell it from any other, and to score its runs without its code."""

    name: str
    options: dict[str, Any]
    roles: list[str]
    endings: list[str]
    pays: bool
    code: str | None
    """The hash of its files if it is the user's, and otherwise of its prompts."""
    cases: str
    """The hash of the evaluated split, with the private parts that its openings do not show."""


class CheckpointSection(Section):
    sha256: str


class SourceSection(NamedSection):
    """A file of outputs, or of plugins."""

    sha256: str = ""
    flags: list[str] = []


class ScoreSection(Section):
    scorers: list[str] = []

    def dotted(self) -> dict[str, Any]:
        return flatten(self.model_dump(include=set(ScoreOptions.model_fields)), "score.")

    def options(self) -> ScoreOptions:
        return parse(ScoreOptions, "score.", self.dotted())


class Settings(BaseModel):
    """All that shapes the result. Outputs made elsewhere have a `source` and no profile."""

    method: NamedSection
    task: TaskSection
    split: str | None
    turns: Turns
    strategies: list[str]
    profile: str | None = None
    seed: int | None = None
    models: dict[str, ModelSection] = {}
    decoding: Section | None = None
    train: Section | None = None
    checkpoint: CheckpointSection | None = None
    source: SourceSection | None = None
    score: ScoreSection = ScoreSection()
    plugins: list[SourceSection] = []
    code: Code | None = None
    """None for outputs made elsewhere, and for runs from before code was recorded."""
    environment: EnvironmentSection | None = None
    """None also for the standard environments, which the simulator and its options describe."""

    @model_serializer(mode="wrap")
    def _as_recorded(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A run from before environments were recorded keeps its hashes."""
        return {key: value for key, value in dump(self).items() if key != "environment" or value}

    @property
    def is_simulated(self) -> bool:
        return self.task.simulate

    @property
    def user(self) -> str:
        """Who answered the agent in a simulation."""
        if not self.environment:
            return self.models["simulator"].name
        names = {role: self.models[role].name for role in self.environment.roles}
        assessor = names.pop(ASSESSOR, None)
        details = [*dict.fromkeys(names.values()), *([f"assessed by {assessor}"] if assessor else [])]
        details += [f"{persona} personas"] if (persona := self.task.simulator.get("persona")) else []
        details += [f"{self.task.protocol}'s rule"] if self.task.protocol else []
        return self.environment.name + (f" ({', '.join(details)})" if details else "")

    @property
    def responder(self) -> str | None:
        return self.models["responder"].name if "responder" in self.models else None

    @property
    def simulation(self) -> str:
        """Who played the user and how, on which every measure of a simulated conversation depends."""
        if not self.is_simulated:
            return ""
        options = self.task.simulator
        if environment := self.environment:
            models = {role: self.models[role].model_dump(mode="json") for role in environment.roles}
            parts = [environment.model_dump(), models, options]
            rule = f"|protocol:{self.task.protocol}" if self.task.protocol else ""
            return f"environment:{environment.name}#{digest(parts)[:8]}|cap:{options['max_turns']}{rule}"
        user = self.models["simulator"]
        prompts = [self.code.simulator] if self.code and self.code.simulator else []
        played = digest([user.model_dump(mode="json"), options, *prompts])
        return f"simulator:{user.name}#{played[:8]}|cap:{options['max_turns']}"

    @property
    def protocol(self) -> dict[str, Any] | None:
        """What the method was allowed to see and how it decoded. None for runs that called no model."""
        if self.decoding is None:
            return None
        # A constraint opens its own answers. How a back end met it is no part of the protocol.
        opened = {"prefill": True} if self.decoded["format"] == "constrained" else {}
        return flatten({"task": {"background": self.task.background}, "decoding": self.decoded | opened})

    @property
    def decoded(self) -> dict[str, Any]:
        """The decoding settings. A run that records no format was free."""
        return {"format": "free"} | self.decoding.model_dump() if self.decoding else {}

    @property
    def unit(self) -> str:
        """What `turns` counts."""
        return "conversations" if self.is_simulated else "turns"

    @property
    def subject(self) -> str:
        """What was evaluated, in the words that every message and heading uses."""
        turns = self.turns
        share = f" of {turns.available:,}" if turns.count < turns.available else ""
        return f"{self.task.name}{f', {self.split} split' if self.split else ''}: {turns.count:,}{share} {self.unit}"


class Provenance(BaseModel):
    """What a reader should know about the data and the training, kept so that scoring again repeats it."""

    notes: list[str] = []
    flags: list[str] = []
    reward: str | None = None
    earlier_rewards: list[str] = []
    """Those that trained its start."""
    environment_files: dict[str, str] = {}
    """The hashes of the files that the environment read as it played."""

    def environment_files_unlike(self, other: "Provenance") -> list[str]:
        """Replies decide which files an environment opens, so only those that both runs read can tell them apart."""
        ours, theirs = self.environment_files, other.environment_files
        return [name.rpartition("#")[0] for name in ours if theirs.get(name, ours[name]) != ours[name]]


class RunConfig(Versioned):
    name: str
    settings: Settings
    execution: dict[str, Any] = {}
    provenance: Provenance = Provenance()


class Metric(BaseModel):
    """A score with its 95% interval. A value of None means that the metric does not apply."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    unscored: int
    flags: list[str]
    signature: str
    better: Better
    lowest: float | None = None
    highest: float | None = None
    """The ends of the metric's range, where it has them."""
    ceiling: float | None = None
    """What people's own replies score on the same turns, for a metric that they bound."""

    @property
    def margin(self) -> float | None:
        """The interval's longer arm; the metric's bounds may have cut the other."""
        if self.value is None or self.low is None or self.high is None:
            return None
        return max(self.high - self.value, self.value - self.low)

    @property
    def judge(self) -> str | None:
        """The signature of the model that gave the score, if one did."""
        kind, _, judge = self.signature.partition("|")[0].partition(":")
        return judge if kind == "judge" else None

    @property
    def bounds(self) -> tuple[float, float]:
        """The metric's range. A score that was stored without one has what its signature states."""
        lowest, highest = stated_range(self.signature)
        return lowest if self.lowest is None else self.lowest, highest if self.highest is None else self.highest


def family(metric: str) -> str:
    """A metric's name without its variant or part."""
    return metric.partition("/")[0]


class Result(Versioned):
    """A finished run: `metrics.json`, and what `harness.run` returns."""

    examples: int = Field(gt=0)
    dialogues: int
    clusters: int | None = None
    """How many groups the dialogues are resampled in, if the task groups them, as bargains are by their listing."""
    metrics: dict[str, Metric]
    floors: dict[str, dict[str, Metric]] = {}
    """The model-free methods' metrics on the same turns."""
    flags: dict[str, int] = {}
    """How many turns carry each flag."""
    remarks: list[str] = []
    """The flags that some turn carries without a fallback. They cost no score its rank."""
    usage: dict[str, int] = {}
    """The method's calls and tokens, cached or not."""
    formats: dict[str, dict[Format, int]] = {}
    """By role, how many calls met their form in each way, such as `grammar` or `refused`."""
    notes: list[str] = []
    folder: Path | None = Field(default=None, exclude=True)


def with_reply(sample: Sample, response: str, strategy: str | None) -> Sample:
    """The same turn under another's reply, with nothing left of the method's own."""
    return replace(sample, response=response, strategy=strategy, emotion=None, concepts=(), flags=(), calls=())


class FloorReply(BaseModel):
    response: str
    strategy: str | None


class Floors(Versioned):
    replies: dict[str, dict[str, FloorReply]]
    """By floor, then by turn id."""
    simulated: list[str] = []
    """The floors that played conversations of their own, which are in `floors/`."""

    def samples(self, run: Sequence[Sample]) -> dict[str, list[Sample]]:
        """A run's samples with each floor's replies in place of its own."""
        return {
            name: [with_reply(sample, **replies[sample.id].model_dump()) for sample in run]
            for name, replies in self.replies.items()
        }
