"""All default metrics with their intervals, against one plain pass of the libraries."""

import asyncio
import random
from collections.abc import Iterator, Sequence

from nltk.tokenize import word_tokenize
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from benchmarks.workload import Timing, Workload, load_task, timed
from harness import Sample
from harness.core.settings import ScoreOptions
from harness.runs.resolve.lookup import choose_scorers
from harness.runs.results.schema import NamedSection, RunConfig, Settings, TaskSection, Turns
from harness.runs.scoring import Panel, score_samples
from harness.tasks.esconv import STRATEGIES


def metrics(work: Workload) -> Iterator[Timing]:
    """MultiWOZ's test turns get validation replies as answers, and random strategies so that every metric applies."""
    dataset, dice = load_task("multiwoz", work.data_dir), random.Random(0)
    examples = dataset.examples("test")
    answers = dice.sample(dataset.examples("validation"), len(examples))
    samples = [
        Sample(
            each.turn.id,
            each.turn.dialogue,
            answer.reference,
            each.reference,
            dice.choice(STRATEGIES),
            dice.choice(STRATEGIES),
        )
        for each, answer in zip(examples, answers, strict=True)
    ]
    turns = Turns(count=len(samples), available=len(samples), sha256="")
    config = RunConfig(
        name="",
        settings=Settings(
            method=NamedSection(name=""),
            task=TaskSection(name=""),
            split=None,
            turns=turns,
            strategies=list(STRATEGIES),
        ),
    )
    panel = Panel(choose_scorers(), ScoreOptions(), {}, use_cache=False)

    def ours(count: int) -> None:
        asyncio.run(score_samples(config, samples[:count], {}, panel))

    ours(50)
    _plain_pass(samples[:50])
    seconds, peer = timed(lambda: ours(len(samples)))[0], timed(lambda: _plain_pass(samples))[0]
    title = f"{len(panel.scorers)} metrics, {panel.options.resamples:,} resamples, {len(samples):,} turns"
    yield Timing(title, "BLEU-2, ROUGE-L and CIDEr, once", seconds, peer)


def _plain_pass(samples: Sequence[Sample]) -> None:
    responses = [word_tokenize(sample.response.lower(), preserve_line=True) for sample in samples]
    references = [word_tokenize(sample.reference.lower(), preserve_line=True) for sample in samples]
    corpus_bleu([[each] for each in references], responses, (0.5, 0.5), SmoothingFunction().method3)
    joined = [{at: [" ".join(words)] for at, words in enumerate(texts)} for texts in (references, responses)]
    Rouge().compute_score(*joined)
    Cider().compute_score(*joined)
