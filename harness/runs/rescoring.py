"""`harness score`: add scores to a run, or score outputs that were made elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.backends.hub import UnknownModel
from harness.core import console
from harness.core.errors import ConfigError, DataError
from harness.core.hashing import digest, file_digest
from harness.core.language import language_name, require_english
from harness.core.options import flatten
from harness.core.plugins import Role
from harness.core.records import Sample
from harness.core.settings import ScoreOptions, TaskOptions, in_effect
from harness.core.storage import write_file
from harness.data.dataset import Dataset
from harness.data.outputs.pairs import OutputFiles
from harness.data.outputs.predictions import Prediction, read_predictions
from harness.data.task import TASKS
from harness.engine.asking import RESPONDER
from harness.engine.backend import Backend
from harness.metrics.adherence import ADHERENCE
from harness.metrics.bertscore import BERTSCORE
from harness.metrics.strategy_reader import strategy_reader
from harness.runs.generation import answer_with_floors, make_sample
from harness.runs.identity.code import corpus_hash
from harness.runs.identity.provenance import provenance
from harness.runs.identity.recording import describe_machine, describe_task, describe_turns
from harness.runs.resolve.checkpoint import Checkpoint
from harness.runs.resolve.lookup import GOAL_SCORERS, choose_scorers, find_task, named_for_judge, roles_of
from harness.runs.resolve.models import (
    check_backends,
    check_scorers,
    create_backends,
    require_probabilities,
    unused_roles,
)
from harness.runs.resolve.request import Request
from harness.runs.results.folder import RunFolder, find_folders
from harness.runs.results.samples import with_missing_strategies, write_samples
from harness.runs.results.schema import (
    NamedSection,
    Result,
    RunConfig,
    ScoreSection,
    Settings,
    SourceSection,
    TaskSection,
)
from harness.runs.runner import Places
from harness.runs.scoring import Panel, score_folder, score_samples

NO_DIALOGUES = "The file names no dialogues, so intervals treat turns as independent and may be too narrow."


def score_targets(path: Path) -> list[Path]:
    """A file or a run itself, or the finished runs in a folder of them."""
    if not path.exists():
        raise DataError(f"There is no run folder or file at {path}.")
    if not path.is_dir() or RunFolder(path).config_file.exists():
        return [path]
    folders = find_folders([path])
    for folder in (folder for folder in folders if not folder.metrics_file.exists()):
        console.warn(f"{folder.path} is unfinished, and is left out.")
    return [folder.path for folder in folders if folder.metrics_file.exists()] or [path]


async def score_path(files: OutputFiles, request: Request, places: Places) -> tuple[RunConfig, Result]:
    """The caller loads the plugins, so that a model which one holds serves a whole folder of runs."""
    path = files.path
    if not path.is_dir():
        return await _score_file(files, request, places)
    if flags := files.flags():
        raise ConfigError(f"{flags[0]} applies to a file of outputs, but {path} is a folder. Name the file.")
    if places.out:
        raise ConfigError("A run's scores are added to its own folder, so --out does not apply.")
    reads_corpus = ADHERENCE in map(str.lower, request.scorers)
    request.require_only("scoring a run", "score", "scorers", "models", "plugins", *["task"] * reads_corpus)
    folder = RunFolder(path)
    config = folder.config()
    panel = _panel(request.over(config.settings.score.dotted()), places, config.settings, folder)
    if "score.gamma" in request.options and config.settings.is_simulated and not panel.backends:
        console.warn("score.gamma changes nothing without --judge, whose scores the returns are made of.")
    if reads_corpus:
        panel = replace(panel, reader=strategy_reader(_corpus_of(config.settings, request, places)))
    _check(panel)
    with folder.lock():
        return config, await score_folder(folder, panel)


async def _score_file(files: OutputFiles, request: Request, places: Places) -> tuple[RunConfig, Result]:
    request.require_only("scoring a file", "score", "scorers", "models", "plugins", "task", "split", "name")
    panel, split = _panel(request, places), request.selection().split
    dataset = None
    if request.task:
        task = find_task(request)
        dataset = Dataset.load(task, request.read(task.options, "task"), places.data_dir)
        if dataset.options.simulate:
            raise ConfigError("A simulated conversation needs its method at hand, so a file of replies cannot be one.")
        panel = replace(panel, reader=strategy_reader(dataset))
    read = read_predictions(files, dataset, split, is_tokenised=panel.options.tokenizer == "spaces")
    examples = [each.example for each in read.items]
    language = (dataset.options if dataset else request.read(TaskOptions, "task")).language
    if language is None:
        require_english((example.reference for example in examples), str(files.path))
    if not read.from_task:
        spoken = language_name(language)
        examples = [replace(each, turn=replace(each.turn, language=spoken)) for each in examples]
    if panel.backends.keys() - {BERTSCORE} and not read.from_task:
        raise ConfigError(
            "A judge must see each reply's dialogue. Give each row its id from `harness data export`, and pass --task."
        )
    _check(panel)

    source = dataset if read.from_task else None
    turns = describe_turns(examples, len(source.examples(split)) if source else len(examples))
    if any(others := [each.other_references for each in read.items]):
        turns = turns.model_copy(update={"sha256": digest([turns.sha256, others])})
    settings = Settings(
        method=NamedSection(name="external"),
        task=describe_task(source) if source else TaskSection(name="own references", language=language),
        split=split if source else None,
        turns=turns,
        strategies=list(read.strategies),
        source=_describe_source(files),
        score=ScoreSection(**in_effect(panel.options, simulated=False)),
    )
    known = provenance(settings, source, examples)
    known.notes += read.notes
    if not read.has_dialogues:
        known.flags.append("no_dialogues")
        known.notes.append(NO_DIALOGUES)
    name = request.name or files.path.stem
    config = RunConfig(name=name, settings=settings, execution=describe_machine(), provenance=known)
    shared = source.corpus.clusters if source else {}
    samples = with_missing_strategies([_sample(each, shared) for each in read.items])
    floors = await answer_with_floors(examples, dataset)
    if places.out is None:
        return config, await score_samples(config, samples, floors.samples(samples), panel)
    folder = RunFolder(places.out)
    with folder.claim(config):
        if folder.metrics_file.exists() and _texts(folder.samples()) != _texts(samples):
            raise ConfigError(f"{folder.path} holds scores of this file as it was once read. Choose another --out.")
        write_samples(folder.samples_file, samples)
        write_file(folder.floors_file, floors)
        return config, await score_folder(folder, panel)


def _corpus_of(settings: Settings, given: Request, places: Places) -> Dataset:
    """The task of a stored run, loaded as that run loaded it. A run knows a file by its name alone."""
    if not settings.split:
        raise ConfigError("This file was scored against its own references. Score it again with --task.")
    name = settings.task.name
    if not (given.task or name in TASKS.all()):
        raise ConfigError(f"Adherence needs the run's corpus. Give the path of {name} with --task, or its --plugin.")
    stored = flatten(settings.task.model_dump(exclude={"name", "release"}, exclude_unset=True), "task.")
    request = given.over({"task": name, **stored})
    task = find_task(request)
    dataset = Dataset.load(task, request.read(task.options, "task"), places.data_dir)
    is_alike = (dataset.corpus.release, list(dataset.corpus.strategies)) == (settings.task.release, settings.strategies)
    if not is_alike or (settings.code and settings.code.corpus != corpus_hash(dataset)):
        raise DataError(f"{request.task} is not the corpus of this run, or has changed since.")
    return dataset


def _describe_source(files: OutputFiles) -> SourceSection:
    more = {"flags": files.flags(), "parallel_sha256": list(map(file_digest, files.parallel))}
    return SourceSection(
        name=files.path.name, sha256=file_digest(files.path), **{key: more[key] for key in more if more[key]}
    )


def _sample(prediction: Prediction, clusters: Mapping[str, str]) -> Sample:
    sample = make_sample(prediction.example, prediction.reply)
    unclosed = ("unclosed_reasoning",) if prediction.thought and not sample.response else ()
    flags, cluster = (*sample.flags, *unclosed), clusters.get(sample.dialogue)
    return replace(sample, other_references=prediction.other_references, flags=flags, cluster=cluster)


def _texts(samples: Sequence[Sample]) -> list[tuple[str | None, ...]]:
    return [(sample.dialogue, sample.response, sample.strategy) for sample in samples]


def _check(panel: Panel) -> None:
    check_backends(panel.backends)
    check_scorers(panel.scorers, panel.backends, panel.options)


def _responder_of(settings: Settings | None, folder: RunFolder | None, role: Role, request: Request) -> Backend:
    """The model that wrote a run's replies, with its trained weights. The user may name their copy of its base."""
    if not (folder and settings and RESPONDER in settings.models):
        raise ConfigError("This scorer measures the responder, and no model of the harness wrote these replies.")
    stored = settings.models[RESPONDER].model_dump()
    if stored["backend"] != "transformers":
        raise ConfigError(f"This scorer needs a responder on transformers, and this run's was {stored['name']}.")
    if settings.checkpoint:
        raise ConfigError("This run's weights are elsewhere. Add the --scorer to its `harness run --checkpoint`.")
    known = ("dtype",) if request.names(RESPONDER) else ("dtype", "name", "revision")
    request = request.over({f"models.{RESPONDER}.{key}": stored[key] for key in known if stored.get(key)})
    advice = f"Name the run's own, {stored['name']}, with --role {RESPONDER}=FOLDER."
    backends = create_backends({RESPONDER: role}, request)
    try:
        found = backends[RESPONDER].describe()
    except UnknownModel as error:
        raise ConfigError(f"The responder was not found. {advice}") from error
    if any(found.get(key) != stored.get(key) for key in ("revision", "sha256", "adapter", "thinking")):
        raise ConfigError(f"{found['name']} did not write these replies. {advice}")
    return (Checkpoint.open(folder.path).apply(backends) if settings.train else backends)[RESPONDER]


def _panel(request: Request, places: Places, run: Settings | None = None, folder: RunFolder | None = None) -> Panel:
    """No judge is loaded unless the user names one, or a scorer that needs one."""
    scorers = choose_scorers(
        *(name for name in GOAL_SCORERS if run and run.environment and name in run.score.scorers),
        *request.scorers,
        judged=request.names("judge"),
        simulated=bool(run and run.is_simulated),
        has_corpus=bool(request.task),
        environment=run.environment if run else None,
    )
    roles = roles_of(*scorers)
    unused_roles(roles, request)
    backends = create_backends({name: role for name, role in roles.items() if name != RESPONDER}, request)
    backends |= {RESPONDER: _responder_of(run, folder, roles[RESPONDER], request)} if RESPONDER in roles else {}
    options = request.read(ScoreOptions, "score")
    if options.probabilities:
        require_probabilities(backends.get("judge"), "score.probabilities")
    return Panel(named_for_judge(scorers, backends), options, backends, places.use_cache)
