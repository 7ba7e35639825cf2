"""A warm start: a short fine-tuning that teaches a responder to follow strategies, and the trial that calls for it."""

import gc
import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from harness.core.forms.fields import Speech
from harness.core.forms.form import Form
from harness.core.hashing import derive_seed
from harness.core.records import Example, Label, Turn
from harness.core.storage import Versioned, read_file, write_file
from harness.engine.requests import Sampling
from harness.metrics.strategy_reader import StrategyReader, adheres
from harness.nn import Network, Span, Team
from harness.rl.curriculum import Lesson
from harness.rl.optimiser import Optimiser
from harness.rl.options import WeightOptions
from harness.rl.passes import fork
from harness.rl.prompts import reply_prompt
from harness.rl.steps import Steps, phase_folder
from harness.rl.typical import last_exchange, typical_turns
from harness.runs.results.caveats import WARM_START
from harness.runs.trainer import Training

PHASE = "warm"
TRIAL_FILE = "trial.json"
TRIALS = 48
TRIAL_SAMPLING = Sampling(32, 0.7)
FOLLOWS = 45  # people's own replies on ESConv reach about 50
UNGUIDED_EVERY = 9
OPENING_TOKENS = 2
OWN_OPENING_WEIGHT = 2
SHARED_OPENING_WEIGHT = 15
ANSWER_TOKENS = 64

Teach = Callable[[Example, Turn, bool], Lesson]
"""The lesson for an example, from its shortened turn and whether the prompt should name the strategy."""


class Trial(Versioned):
    replies: int
    adherence: float


def warm_start(training: Training, teach: Teach) -> Path:
    """Fine-tune the responder on a few typical turns, unless an interrupted run did. Returns the weights' folder."""
    warm = training.options.warm
    examples = typical_turns(training.examples("train"), training._reader, warm.turns)
    folder = training.checkpoint / phase_folder(PHASE) / "responder"
    if not folder.exists():
        _fine_tune(training, examples, teach)
        gc.collect()  # free its weights before the actor's are loaded
    training.note(f"{WARM_START} on the gold replies of {len(examples)} typical turns.")
    return folder


def _fine_tune(training: Training, examples: Sequence[Example], teach: Teach) -> None:
    options, warm = training.options, training.options.warm
    shape = options if isinstance(options, WeightOptions) else WeightOptions()
    network = fork(training.network("responder"), shape, derive_seed(training.seed, "responder"))
    # A few lessons name no strategy, for the methods that have none. They must not all fall on one strategy's turn.
    kinds = len({example.strategy for example in examples})
    period = next(every for every in count(UNGUIDED_EVERY) if math.gcd(every, kinds) == 1)
    guided = [number % period > 0 for number in range(1, len(examples) + 1)]
    lessons = map(teach, examples, (_shown(training, example) for example in examples), guided)
    spans = [network.span(each.prompt, each.answer, ANSWER_TOKENS, each.prefill) for each in lessons]
    asked = [example.strategy if is_guided else None for example, is_guided in zip(examples, guided, strict=True)]
    openings = defaultdict(list)
    for strategy, span in zip(asked, spans, strict=True):
        openings[strategy].append(span.continuation[0])

    # The batches stay together in every epoch, so each is balanced and the frozen layers read it only once.
    batches = [slice(at, at + warm.batch_size) for at in range(0, len(spans), warm.batch_size)]
    dice = random.Random(derive_seed(training.seed, PHASE))
    schedule = [batch for _ in range(warm.epochs) for batch in dice.sample(batches, len(batches))]
    optimiser = Optimiser(network.parameters(), warm.learning_rate, len(schedule))
    rarely_saved = options.model_copy(update={"save_every": len(batches)})
    with Steps(training, rarely_saved, len(schedule), {"responder": optimiser}, {"responder": network}, PHASE) as steps:
        for step in steps:
            batch = schedule[step - 1]
            loss = openings_first(network, spans[batch], [openings[strategy] for strategy in asked[batch]])
            steps.end(step, optimiser.update(network, spans[batch], options, loss))


def openings_first(
    network: Network, spans: Sequence[Span], openings: Sequence[Sequence[int]]
) -> Callable[[list[int]], Tensor]:
    """Cross-entropy in which a reply's first tokens weigh most, since there the request must make its difference.

    Each span is also taught its `openings`: the first tokens of all the lessons with its strategy.
    """
    total = sum(len(span.continuation) + OWN_OPENING_WEIGHT * OPENING_TOKENS + SHARED_OPENING_WEIGHT for span in spans)

    def loss(rows: list[int]) -> Tensor:
        part = [spans[row] for row in rows]
        each = network.logits(part).log_softmax(dim=-1).split([len(span.continuation) for span in part])
        likelihoods = []
        for row, log_probs in zip(rows, each, strict=True):
            own = log_probs[range(len(log_probs)), list(spans[row].continuation)]
            shared = log_probs[0, list(openings[row])].mean()
            likelihoods.append(
                own.sum() + OWN_OPENING_WEIGHT * own[:OPENING_TOKENS].sum() + SHARED_OPENING_WEIGHT * shared
            )
        return -torch.stack(likelihoods).sum() / total

    return loss


def reply_lesson(example: Example, turn: Turn, is_guided: bool) -> Lesson:
    strategy = _label(turn, example.strategy) if is_guided else None
    return Lesson(reply_prompt(turn, strategy), Form(response=Speech()).write(response=example.reference))


def needs_teaching(training: Training) -> bool:
    """Whether the responder can be taught strategies, and fails to follow them as it is."""
    if not (training.has_weights("responder") and training.has_references and training._reader):
        return False
    path = training.checkpoint / phase_folder(PHASE) / TRIAL_FILE
    # It is kept, since a run that resumes on another machine must not decide otherwise.
    trial = read_file(path, Trial) if path.exists() else _try_strategies(training, training._reader)
    if not trial.replies:
        return False
    if Team().is_main and not path.exists():
        write_file(path, trial)
    training.note(
        f"Untrained, the responder followed its strategy in {trial.adherence:.0f}% of {trial.replies} trial replies."
    )
    return trial.adherence < FOLLOWS


def _try_strategies(training: Training, reader: StrategyReader) -> Trial:
    """Ask for every strategy in the same few states. The run's seed has no part, so all runs decide alike."""
    known, backend = typical_turns(training.examples("train"), reader, TRIALS), training._engine.backend("responder")
    strategies = list(dict.fromkeys(example.strategy for example in known))
    if not known or backend.describe().get("dtype") == "float16":  # in which nothing can be trained
        return Trial(replies=0, adherence=0)
    turns = [_shown(training, example) for example in known[: TRIALS // len(strategies)]]
    asked = [(turn, _label(turn, strategy)) for turn in turns for strategy in strategies]
    network, team = backend.network(), Team()  # not `training.network`, which would bind a checkpoint to this model
    prompts = [network.encode(reply_prompt(*each), TRIAL_SAMPLING.max_tokens) for each in asked]
    settings = [replace(TRIAL_SAMPLING, seed=number) for number in range(len(asked))]
    replies = team.gather([each.reply() for each in network.sample(team.share(prompts), team.share(settings))])
    return Trial(replies=len(asked), adherence=fmean(adheres([label for _, label in asked], reader.read(replies))))


def _shown(training: Training, example: Example) -> Turn:
    return training.present(last_exchange(example.turn), "responder")


def _label(turn: Turn, strategy: str | None) -> Label | None:
    return next((label for label in turn.strategies if label == strategy), None)
