"""The hashes of the code and the corpus behind a run."""

import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.core.fingerprint.built_in import built_in_code
from harness.core.fingerprint.origins import CELL, Sources
from harness.core.hashing import digest
from harness.core.plugins import Plugin
from harness.core.records import Dialogue
from harness.data.dataset import Dataset
from harness.engine.backend import Backend
from harness.environments.environment import SIMULATED
from harness.environments.simulated import wording
from harness.runs.generation import floor_methods
from harness.runs.resolve.plan import Plan
from harness.runs.results.schema import Code

ANSWERING = ("harness.runs.conversations",)
TRAINING = ("harness.runs.training",)
SCORING = ("harness.runs.scoring", "harness.runs.results.summary")


def describe_code(plan: Plan, dataset: Dataset) -> Code:
    method, trainer, floors = plan.method, plan.trainer, floor_methods()
    judges = plan.backends_for(*plan.scorers)
    environment = plan.environment.spec if plan.environment else None
    playing = plan.backends_for(method, environment)
    players = [backend for role, backend in plan.backends.items() if role not in judges or role in playing]
    beside = [each for each in (trainer, environment) if each]
    own, others = _sources([method], []), _sources(beside, players)
    version = None
    if own and not own[0].are_certain:
        version = digest(own[0].files)[:12]  # only a first guess, which `placing.py` puts to the test
    files = _files(others if version else [*own, *others])
    # Other cells may have changed, and these cannot be asked again cheaply to find out.
    if any(map(is_from_a_notebook, beside)) or (trainer and has_reward_from_a_notebook(players)):
        files[CELL] = uuid.uuid4().hex
    shaping = [*ANSWERING, method.reply.__module__, *([*TRAINING, trainer.train.__module__] if trainer else ())]
    shaping += [environment.create.__module__] if environment else []
    scoring = [*SCORING, *(each.score.__module__ for each in plan.scorers if not each.code)]
    scoring += [floor.reply.__module__ for floor in floors]
    of_scoring = _sources([*plan.scorers, *floors], judges.values())
    return Code(
        corpus=corpus_hash(dataset),
        harness=_ours(shaping, players, [*own, *others]),
        files=files,
        version=version,
        simulator=digest(wording())[:8]
        if dataset.options.simulate and environment and environment.name == SIMULATED
        else None,
        scoring=digest(
            [_ours(scoring, judges.values(), of_scoring), _files(of_scoring), [each.code for each in plan.scorers]]
        ),
    )


def used_sources(plan: Plan) -> list[Sources]:
    """Of the user's plugins in this run."""
    plugins: list[Plugin] = [plan.method, *([plan.trainer] if plan.trainer else []), *plan.scorers, *floor_methods()]
    plugins += [plan.environment.spec] if plan.environment else []
    return _sources(plugins, plan.backends.values())


def is_from_a_notebook(plugin: Plugin) -> bool:
    return bool(plugin.origin and CELL in plugin.origin.sources().files)


def has_reward_from_a_notebook(backends: Iterable[Backend]) -> bool:
    return any(CELL in each.files for each in _sources([], (each for each in backends if not each.is_cached)))


def plugin_files(plan: Plan) -> list[Path]:
    return sorted({each.path for each in used_sources(plan) if each.path})


def _sources(plugins: Iterable[Plugin], backends: Iterable[Backend]) -> list[Sources]:
    of_backends = (backend._sources for backend in backends)
    return [*(plugin.origin.sources() for plugin in plugins if plugin.origin), *filter(None, of_backends)]


def _files(sources: Sequence[Sources]) -> dict[str, str]:
    """Two plugins may each have a file of one name."""
    hashes: dict[str, set[str]] = {}
    for name, found in (pair for each in sources for pair in each.files.items()):
        hashes.setdefault(name, set()).add(found)
    return {name: digest(sorted(found)) for name, found in sorted(hashes.items())}


def _ours(modules: Iterable[str], backends: Iterable[Backend], sources: Iterable[Sources]) -> str:
    classes = (kind for backend in backends for kind in type(backend).__mro__)
    imported = (name for each in sources for name in each.built_in)
    return built_in_code([*modules, *(kind.__module__ for kind in classes), *imported])


def dialogues_hash(dialogues: Iterable[Dialogue]) -> str:
    return digest(
        [vars(each) | {"utterances": [list(vars(said).values()) for said in each.utterances]} for each in dialogues]
    )


def corpus_hash(dataset: Dataset) -> str:
    corpus = dataset.corpus
    labels = [
        [[each, each.definition, each.aliases] for each in kind]
        for kind in (corpus.strategies, corpus.emotions, corpus.topics)
    ]
    splits = {split: dialogues_hash(dialogues) for split, dialogues in corpus.splits.items()}
    return digest([corpus.persona, labels, splits])
