"""Have a method answer turns."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import console
from harness.config.options import Options
from harness.config.settings import Decoding
from harness.data.corpus import Corpus
from harness.data.dataset import Dataset
from harness.engine.concurrency import for_each
from harness.engine.context import FALLBACK, RESPONDER, Context, Model, Trace
from harness.engine.engine import Engine
from harness.errors import HarnessError, explain
from harness.parsing import match_label
from harness.plugins import METHODS, MethodSpec
from harness.records import INVALID, Concept, Example, Reply, Sample, Turn
from harness.runs.folder import RunFolder
from harness.runs.schema import FloorReply, Floors


class Setup:
    """What a method's one-time set-up may use. What it returns becomes `Context.shared`."""

    def __init__(self, engine: Engine, dataset: Dataset | None, options: Any, checkpoint: Path | None) -> None:
        self._engine = engine
        self._dataset = dataset
        self._trace = Trace("setup")
        self.options = options
        corpus = dataset.corpus if dataset else Corpus({})
        self.strategies, self.emotions, self.topics = corpus.strategies, corpus.emotions, corpus.topics
        self.checkpoint = checkpoint
        """The folder that the method's trainer wrote, if it has one."""

    def training_examples(self) -> list[Example]:
        return self._dataset.examples("train") if self._dataset else []

    def model(self, role: str) -> Model:
        return Model(self._engine, role, self._trace)


Answerer = Callable[[Example, dict[str, Any]], Coroutine[Any, Any, Sample]]
"""From an example and the method's `state` to its sample."""


async def prepare_method(
    method: MethodSpec,
    options: Options,
    engine: Engine,
    dataset: Dataset | None,
    checkpoint: Path | None = None,
) -> Answerer:
    """Run the method's set-up, and return a function that answers one example."""
    shared = await method.setup(Setup(engine, dataset, options, checkpoint)) if method.setup else None

    async def answer(example: Example, state: dict[str, Any]) -> Sample:
        trace = Trace(example.turn.id)
        context = Context(engine, trace, options, shared)
        context.state = state
        turn = dataset.for_method(example.turn) if dataset else example.turn
        if RESPONDER in method.roles:
            turn = context.model(RESPONDER).fit(turn)
        reply = await method.reply(turn, context)
        if not isinstance(reply, Reply) or not isinstance(reply.response, str):
            raise TypeError(f"The method must return Reply(text), not {reply!r:.80}.")
        sample = make_sample(example, reply)
        calls = tuple(call for call in trace.calls if call)
        return replace(sample, flags=tuple(sorted({*sample.flags, *trace.flags})), calls=calls)

    return answer


def make_sample(example: Example, reply: Reply) -> Sample:
    turn, response = example.turn, reply.response.strip()
    strategy = None if reply.strategy is None else str(match_label(reply.strategy, turn.strategies) or INVALID)
    faults = {"empty_response": not response, "invalid_strategy": strategy == INVALID}
    faults[FALLBACK] = any(faults.values())
    concepts = [reply.concepts] if isinstance(reply.concepts, str) else reply.concepts
    return Sample(
        id=turn.id,
        dialogue=turn.dialogue,
        response=response,
        reference=example.reference,
        strategy=strategy,
        gold_strategy=example.strategy and str(example.strategy),
        emotion=reply.emotion and str(reply.emotion),
        concepts=tuple(each if isinstance(each, Concept) else _typed(str(each), turn) for each in concepts),
        flags=tuple(name for name, happened in faults.items() if happened),
        description=turn.description,
        user_emotion=turn.emotion and str(turn.emotion),
        history=turn.history,
    )


def _typed(name: str, turn: Turn) -> Concept:
    for kind, labels in (("strategy", turn.strategies), ("emotion", turn.emotions), ("topic", turn.topics)):
        if label := match_label(name, labels):
            return Concept(str(label), kind)
    return Concept(name)


async def generate(prepare: Callable[[], Awaitable[Answerer]], examples: Sequence[Example], folder: RunFolder) -> None:
    """Answer the turns that the folder lacks. If some fail, the others are still finished and kept."""
    done = {sample.id: sample for sample in folder.samples()}
    folder.write_samples(list(done.values()))  # drops a line that a kill cut short
    missing = [example for example in examples if example.turn.id not in done]
    failures = []
    if missing:
        answer = await prepare()
        with (
            folder.appending_samples() as append,
            console.progress("Generating", len(examples), len(done)) as advance,
        ):

            async def finish(example: Example) -> None:
                sample = await answer(example, {})
                append(sample)
                done[sample.id] = sample
                advance()

            failures = await for_each(missing, finish)
    folder.write_samples([done[example.turn.id] for example in examples if example.turn.id in done])
    if failures:
        example, error = failures[0]
        raise HarnessError(
            f"{len(failures)} of {len(examples)} turns failed, so nothing was scored. "
            f"Turn {example.turn.id}: {explain(error)}\n"
            f"The other turns are saved in {folder.path}. Run the same command again to retry the failed ones."
        ) from error


async def answer_with_floors(examples: Sequence[Example], dataset: Dataset | None) -> Floors:
    """Every model-free method's replies. One that can only fall back, for lack of history, is left out."""
    replies = {}
    async with Engine({}, Decoding(), seed=0, use_cache=False) as engine:
        for floor in (method for method in METHODS.all().values() if method.floor):
            try:
                answer = await prepare_method(floor, floor.options(), engine, dataset)
                samples = [await answer(example, {}) for example in examples]
            except Exception as error:  # an installed plugin's floor joins every run, and must not spoil them
                console.warn(f"The floor '{floor.name}' failed, and is left out. {explain(error)}")
                continue
            if not all(sample.flags for sample in samples):
                replies[floor.name] = {
                    sample.id: FloorReply(response=sample.response, strategy=sample.strategy) for sample in samples
                }
    return Floors(replies=replies)
