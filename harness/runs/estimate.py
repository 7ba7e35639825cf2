"""What `--dry-run` expects a run to ask of its models. The prompts are the real ones, and no model is called."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from harness.core import console
from harness.core.errors import HarnessError, explain
from harness.core.forms.fields import Field, Number, OneOf, Repeat, Spans, Tagged
from harness.core.hashing import digest
from harness.core.plugins import Demand
from harness.core.records import Completion, Concept, Example, Message, Reply, Sample, Step, Turn
from harness.core.settings import Decoding
from harness.data.dataset import Dataset
from harness.engine.asking import RESPONDER
from harness.engine.backend import Backend
from harness.engine.concurrency import run_blocking
from harness.engine.engine import Engine
from harness.engine.filling import being_filled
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
from harness.engine.window import prompt_tokens
from harness.metrics.statistic import Scoring
from harness.runs.conversations import prepare_player
from harness.runs.generation import answer_with_floors, floor_methods
from harness.runs.resolve.checkpoint import IN_RUN
from harness.runs.resolve.plan import Plan
from harness.runs.scoring import apply_scorer
from harness.runs.training import training_for, training_simulator

TRACED_TURNS = 200
TRACED_CONVERSATIONS = 20
PLACEHOLDER_WORDS = 40  # stands for an answer that a later prompt quotes
GPU_COUNTS = (1, 2, 4, 8, 16)

Tally = Counter[str]


@dataclass(frozen=True)
class Expected:
    """One role's work with an empty cache. The costs assume no output, and the longest allowed."""

    calls: int
    prompt_tokens: int
    max_completion_tokens: int
    min_cost: float | None
    max_cost: float | None


@dataclass(frozen=True)
class TrainingNeeds:
    calls: dict[str, int]
    gpu_gigabytes: dict[int, float]
    """The memory needed on each GPU, by their number."""


class Outline(Backend):
    """A model's abilities without the model. Counting calls needs no tokeniser."""

    kind = "outline"

    def __init__(self, model: Backend) -> None:
        super().__init__(model.label, model.options)
        self._model = model

    @property
    def label(self) -> str:
        return self._model.label

    def describe(self) -> dict[str, object]:
        return {}

    def can(self, capability: str) -> bool:
        return capability in self._model.capabilities

    def speaks(self, language: str) -> bool:
        return self._model.speaks(language)


class Meter(Outline):
    """Counts what a model would be asked."""

    kind = "meter"

    def __init__(self, model: Backend) -> None:
        super().__init__(model)
        self.tally: Tally = Counter()

    def can(self, capability: str) -> bool:
        return self._model.can(capability)

    @property
    def context_window(self) -> int:
        return self._model.context_window

    @property
    def thinks(self) -> bool:
        return self._model.thinks

    def count_tokens(self, text: str) -> int:
        return self._model.count_tokens(text)

    async def generate(self, request: GenerateRequest) -> Completion:
        self._count(request.messages, request.sampling.max_tokens)
        words = min(PLACEHOLDER_WORDS, request.sampling.max_tokens)
        if not (form := being_filled.get()):
            return Completion(request.prefill + " word" * words, 0)
        # No two are alike, or a method that votes among distinct candidates would have none to compare.
        said = " ".join([f"No{self.tally['calls']}", *["word"] * (words - 1)])
        text = form.write(**{name: _placeholder(each, said) for name, each in form.fields.items()})
        tokens = re.findall(rb"\s*\S+", text.removeprefix(request.prefill).encode())
        return Completion(text, 0, steps=tuple(Step.of(token, [(token, 0.0)]) for token in tokens))

    async def score_choices(self, request: ChoiceRequest) -> ChoiceScores:
        self._count(request.messages)
        return ChoiceScores((0.0,) * len(request.choices))

    async def embed(self, request: EmbedRequest) -> Embedding:
        self._count([Message(role="user", content=request.text)])
        return Embedding((1.0,))

    async def likelihood(self, request: LikelihoodRequest) -> Likelihood:
        self._count(request.messages)
        return Likelihood(0, 1)

    async def match(self, request: MatchRequest) -> Matched:
        self._count([Message(role="user", content=text) for text in (request.candidate, request.reference)])
        return Matched(0, 0)

    async def state(self, request: StateRequest) -> Embedding:
        self._count(request.messages)
        return Embedding((0.0,))

    async def rate(self, request: RateRequest) -> dict[str, float]:
        self._count([])
        return {"unrated": 0.0}

    async def reward(self, request: RewardRequest) -> Rewarded:
        self._count([])
        return Rewarded({"unrated": 0.0})

    def _count(self, messages: Sequence[Message], completion_tokens: int = 0) -> None:
        self.tally.update(calls=1, prompt_tokens=prompt_tokens(messages, self), max_completion_tokens=completion_tokens)


def _placeholder(field: Field, said: str) -> Any:
    """A value that fills a field. Lists are as long as they may be."""
    match field:
        case OneOf():
            return field.labels[0]
        case Number():
            return field.low
        case Repeat():
            return [_placeholder(field.item, f"{said}{number}") for number in range(field.most)]
        case Spans():
            tags = field.tags[field.required] if field.required else next(iter(field.tags.values()), ["Tag"])
            return Tagged(said, (Concept(tags[0], text=said),))
    return said


async def estimate_work(plan: Plan, dataset: Dataset, examples: Sequence[Example]) -> dict[str, Expected]:
    """Trace generation and scoring on a spread of the turns, and scale up. Training is left out.

    A model that plays the user is taken to stay until the cap.
    """
    traced = sorted(examples, key=lambda example: digest(example.turn.id))
    traced = traced[: TRACED_CONVERSATIONS if dataset.options.simulate else TRACED_TURNS]
    meters = {role: Meter(backend) for role, backend in plan.backends.items()}
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))

    def collect(scale: float, usual_calls: float | None = None) -> None:
        calls = sum(meter.tally["calls"] for meter in meters.values())
        scale *= usual_calls * len(samples) / calls if usual_calls and calls else 1
        for role, meter in meters.items():
            for unit, amount in meter.tally.items():
                totals[role][unit] += scale * amount
            meter.tally.clear()

    share = len(examples) / len(traced)
    samples: list[Sample] = []
    try:
        systems = 1 + len(
            floor_methods() if dataset.options.simulate else (await answer_with_floors(traced, dataset)).replies
        )
        async with Engine(meters, plan.decoding, plan.selection.seed) as engine:
            play = await prepare_player(plan, engine, dataset, plan.checkpoint)
            collect(1)
            for example in traced:
                samples += await play(example)
            _warn_of_early_endings(plan, samples)
            for role in plan.user_backends().keys() - plan.method.roles.keys():  # each floor talks to the user too
                for unit in list(tally := meters[role].tally):
                    totals[role][unit] += share * systems * tally.pop(unit)
            collect(share, plan.method.calls(plan.method_options) if plan.method.calls else None)
        as_long_as_gold = [replace(sample, response=sample.reference or sample.response) for sample in samples]
        async with Engine(meters, Decoding(), plan.selection.seed) as engine:
            scoring = Scoring(engine, plan.score_options, dataset.corpus.strategies, "", dataset.options.language)
            for scorer in (scorer for scorer in plan.scorers if scorer.roles):
                is_of_the_method = RESPONDER in scorer.roles  # it reads the method's calls, and floors make none
                with console.no_progress():
                    await apply_scorer(scorer, samples if is_of_the_method else as_long_as_gold, scoring)
                collect(share * (1 if is_of_the_method else systems), scorer.calls)
    except Exception as error:  # a plugin may need a real answer, or a file that training writes
        console.warn(f"The calls cannot be estimated without the models. {explain(error)}")
        return {}
    return {role: priced(amounts, plan.backends[role]) for role, amounts in totals.items()}


def _warn_of_early_endings(plan: Plan, samples: Sequence[Sample]) -> None:
    """An environment's own rules may end a conversation that real replies would keep going."""
    endings = [sample.ending for sample in samples if sample.ending]
    if not endings or not plan.environment or plan.environment.is_standard:
        return
    played, cap = len(samples) / len(endings), plan.task_options.simulator.max_turns
    if played < cap:
        console.warn(
            f"Placeholder replies ended the conversations after {played:.2g} of at most {cap} turns, "
            f"so real replies may need {cap / played:.2g} times the estimated calls."
        )


def declared_demand(plan: Plan, dataset: Dataset, folder: Path) -> Demand | None:
    """What the trainer says that it needs, if it does. It may refuse its settings here."""
    if not (plan.trainer and plan.trainer.demand):
        return None
    engine = Engine(plan.backends_for(plan.method, plan.trainer), plan.decoding, plan.selection.seed)
    return plan.trainer.demand(training_for(plan, dataset, engine, folder / IN_RUN))


async def training_calls(plan: Plan, dataset: Dataset, demand: Demand) -> dict[str, int]:
    """The trainer's own calls, and for each of its turns as many as the environment made in any traced turn."""
    if not (plan.environment and plan.trains_in_environment and demand.turns):
        return dict(demand.calls)

    async def act(turns: Sequence[Turn]) -> list[Reply]:
        return [Reply(" word" * PLACEHOLDER_WORDS) for _ in turns]

    most: Tally = Counter()
    meters = {role: Meter(backend) for role, backend in plan.backends_for(plan.environment.spec).items()}
    try:
        async with Engine(meters, plan.decoding, plan.selection.seed) as engine:
            simulator = training_simulator(plan, dataset, engine)
            assert simulator is not None
            episodes = [simulator.open(id, id) for id in simulator.dialogue_ids[:TRACED_CONVERSATIONS]]
            for exchange in chain.from_iterable(await simulator.play(episodes, act)):
                most |= Counter(call.role for call in exchange.calls)
    except HarnessError as error:  # it may need a real answer
        console.warn(f"The environment's calls cannot be estimated without the models. {error}")
    return {role: demand.calls.get(role, 0) + demand.turns * most[role] for role in (*demand.calls, *most)}


def estimate_training(plan: Plan, dataset: Dataset, demand: Demand) -> TrainingNeeds:
    from harness.nn.footprint import colocated_bytes, training_bytes

    assert plan.trainer is not None
    backends = plan.backends_for(plan.method, plan.trainer)
    shapes = {role: shape for role, backend in backends.items() if (shape := backend.shape())}
    counts = GPU_COUNTS if plan.trainer.distributed else (1,)
    beside = colocated_bytes(shapes.pop("rollouts")) if "rollouts" in shapes else 0
    memory = {count: round((training_bytes(demand, shapes, count) + beside) / 1e9, 1) for count in counts}
    return TrainingNeeds(run_blocking(training_calls(plan, dataset, demand)), memory)


def priced(amounts: Mapping[str, float], backend: Backend) -> Expected:
    calls, prompt, completion = (round(amounts[unit]) for unit in ("calls", "prompt_tokens", "max_completion_tokens"))
    price_in, price_out = (getattr(backend.options, name, None) for name in ("input_price", "output_price"))
    if price_in is None or (price_out is None and completion):
        return Expected(calls, prompt, completion, None, None)
    least = prompt * price_in / 1e6
    return Expected(calls, prompt, completion, least, least + completion * (price_out or 0) / 1e6)
