"""`harness rate import` from start to end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev

from harness.core.errors import ConfigError, DataError
from harness.core.records import Sample
from harness.core.settings import ScoreOptions
from harness.core.storage import can_write_in, read_file, write_file
from harness.engine.backend import Backend
from harness.engine.engine import Engine
from harness.judges.criteria import CRITERIA, HIGHEST, LOWEST, REPORTED, applies, with_composite
from harness.judges.rubric import RUBRIC, rate_reply
from harness.metrics.agreement import Correlation, agreement, correlation
from harness.metrics.judging import judge_each
from harness.metrics.rubric import RATER
from harness.metrics.statistic import Scoring, mean_where, turn_values
from harness.runs.resolve.lookup import load_plugins
from harness.runs.resolve.models import check_backends, named_judge, unused_roles
from harness.runs.resolve.request import Request
from harness.runs.results.caveats import FLAG_NOTES, reward_flags
from harness.runs.results.fingerprint import replicate_id
from harness.runs.results.replies import Replies
from harness.runs.results.summary import summarise
from harness.studies.rating.reading import SUFFIXES, Grades, read_ratings
from harness.studies.rating.schema import KEY, RATINGS, Key, Rated, Ratings

OTHER_SPREADSHEETS = (".xls", ".xlsm", ".ods", ".numbers")
SUSPICIOUS_AGREEMENT = 0.95
ENOUGH_TO_MATCH = 4
ENOUGH_TO_TRIM = 3
COPY_NOTE = (
    "{one} and {other} agree in {same} of the {shared} cells that both filled. "
    "If one is a copy, remove it: it overstates kappa and counts twice in the means."
)
DRAFT_NOTE = "{copy} is a draft or a copy of {original}, with the same rows and grades, and is left out."
NO_MODEL_NOTE = "For Spearman's rho against a model, add --judge, or score the runs with --scorer rubric."


async def import_ratings(paths: Sequence[Path], key_file: Path | None, request: Request, use_cache: bool) -> Ratings:
    request.require_only("importing ratings", "models", "plugins")
    load_plugins(request)
    backends = named_judge(RATER, request)
    if unused := unused_roles(dict.fromkeys(backends, RATER), request):
        raise ConfigError(f"No {unused[0]} is called here, so its settings have no effect.")
    files, key_file = _sheet_files(paths), _find_key(paths, key_file)
    key = read_file(key_file, Key)
    raters, notes = read_ratings(files, key)
    for copy, original in _drafts(raters).items():
        del raters[copy]
        notes.append(DRAFT_NOTE.format(copy=copy, original=original))
    notes += _lookalikes(raters)
    by_item = {code: [with_composite(each[code]) for each in raters.values() if code in each] for code in key.items}
    judges, unread = _stored_ratings(key, key_file.parent)
    if backends:
        check_backends(backends)
        judges |= await _new_ratings(key, [code for code in by_item if by_item[code]], backends, use_cache)
    systems = {name: _means(key, name, by_item) for name in key.systems}
    models = {judge: _against(key, judge, grades, by_item) for judge, grades in judges.items()}
    flags = {flag for means in systems.values() for each in means.values() for flag in each.flags}
    flags |= {flag for found in models.values() for each in found.values() for flag in each.flags}
    notes += [*unread, *(note for flag, note in FLAG_NOTES.items() if flag in flags - {"model_rated"})]
    ratings = Ratings(
        items=len(key.items),
        raters={name: len(grades) for name, grades in raters.items()},
        systems=systems,
        agreement={name: agreement([_column(grades, name) for grades in raters.values()]) for name in CRITERIA},
        models=models,
        notes=[*notes, *key.notes, *([] if models else [NO_MODEL_NOTE])],
        file=key_file.with_name(RATINGS) if can_write_in(key_file.parent) else None,
    )
    if ratings.file:
        write_file(ratings.file, ratings)
    return ratings


def _sheet_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.exists():
            raise DataError(f"There is no sheet or folder at {path}.")
        inside = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in (*SUFFIXES, *OTHER_SPREADSHEETS))
        # Spreadsheets keep such files beside those that are open.
        files += [each for each in inside if not each.name.startswith(("~$", "."))] if path.is_dir() else [path]
    if not files:
        raise DataError(f"There are no sheets in {', '.join(map(str, paths))}.")
    return list({file.resolve(): file for file in files}.values())


def _find_key(paths: Sequence[Path], given: Path | None) -> Path:
    if given:
        return given / KEY if given.is_dir() else given
    for folder in (paths[0], paths[0].parent, paths[0].absolute().parent.parent):
        if (folder / KEY).is_file():
            return folder / KEY
    raise DataError(f"There is no {KEY} in or above {paths[0]}. Name the export's with --key.")


def _drafts(raters: Mapping[str, Grades]) -> dict[str, str]:
    """The sheets that a fuller one repeats whole. Each rater's rows have an order of their own, which a copy shares."""
    found: dict[str, str] = {}
    fullest_first = sorted(raters, key=lambda name: (-sum(map(len, raters[name].values())), len(name)))
    for original, copy in combinations(fullest_first, 2):
        whole, part = raters[original], raters[copy]
        is_in_order = [code for code in whole if code in part] == list(part)
        if (
            len(part) >= ENOUGH_TO_MATCH
            and is_in_order
            and all(part[code].items() <= whole[code].items() for code in part)
        ):
            found.setdefault(copy, original)
    return found


def _lookalikes(raters: Mapping[str, Grades]) -> list[str]:
    """Two sheets that differ a little may be one rater's before and after corrections, or two people's."""
    cells = {
        rater: {(code, name): grade for code in grades for name, grade in grades[code].items()}
        for rater, grades in raters.items()
    }
    notes = []
    for one, other in combinations(cells, 2):
        same = [cells[one][cell] == cells[other][cell] for cell in cells[one].keys() & cells[other].keys()]
        if len(same) >= len(CRITERIA) and fmean(same) > SUSPICIOUS_AGREEMENT:
            notes.append(COPY_NOTE.format(one=one, other=other, same=sum(same), shared=len(same)))
    return notes


def _column(grades: Grades, dimension: str) -> dict[str, float]:
    return {code: each[dimension] for code, each in grades.items() if dimension in each}


def _grades(raters: Sequence[Mapping[str, float]], dimension: str) -> list[float]:
    return [each[dimension] for each in raters if dimension in each]


def _means(key: Key, system: str, by_item: Mapping[str, Sequence[Mapping[str, float]]]) -> dict[str, Rated]:
    own = {code: item.sample for code, item in key.items.items() if item.system == system}
    means = {
        name: _rated(list(own.values()), [_grades(by_item[code], name) for code in own], name) for name in REPORTED
    }
    for mean in means.values():
        mean.flags += key.systems[system].flags
    return means


def _rated(samples: Sequence[Sample], grades: Sequence[Sequence[float]], dimension: str) -> Rated:
    """From each reply's grades on one dimension. A reply that nobody rated is unscored."""
    statistic = mean_where(
        [fmean(each) if each else None for each in grades],
        [applies(dimension, sample) for sample in samples],
        f"raters:people|agg:mean|scale:{LOWEST}-{HIGHEST}|part:{dimension}",
        (LOWEST, HIGHEST),
    )
    single = [grade for each in grades for grade in each]
    trimmed = [fmean(sorted(each)[1:-1]) for each in grades if len(each) >= ENOUGH_TO_TRIM]
    return Rated(
        **summarise(statistic, samples, "higher", ScoreOptions().resamples).model_dump(),
        ratings=len(single),
        std=stdev(single) if len(single) > 1 else None,
        trimmed=fmean(trimmed) if trimmed else None,
        trimmed_n=len(trimmed),
    )


def _against(
    key: Key, judge: str, grades: Grades, by_item: Mapping[str, Sequence[Mapping[str, float]]]
) -> dict[str, Correlation]:
    rewards = {key.systems[key.items[code].system].reward for code in grades}
    flags = ["model_rated", *{flag for reward in rewards for flag in reward_flags(reward, [judge])}]
    people = {
        name: {code: fmean(found) for code, each in by_item.items() if (found := _grades(each, name))}
        for name in REPORTED
    }
    return {name: correlation(people[name], _column(grades, name), flags) for name in REPORTED}


def _stored_ratings(key: Key, folder: Path) -> tuple[dict[str, Grades], list[str]]:
    """What `--scorer rubric` left in the runs, by judge, and notes on the runs that cannot be read."""
    judges: defaultdict[str, Grades] = defaultdict(lambda: defaultdict(dict))
    notes = []
    for name, origin in key.systems.items():
        if origin.replicate is None:
            continue
        items = {
            (each.sample.id, each.sample.response): code for code, each in key.items.items() if each.system == name
        }
        try:
            run = Replies.open(folder / origin.run)
            if replicate_id(run.config) != origin.replicate:
                raise DataError(f"{run.folder.path} now holds another run.")
            for metric, described in run.metrics.items():
                if metric.startswith("rubric/") and (statistic := run.stored(metric)):
                    judge = judges[_rater(described.signature)]
                    for sample, grade in zip(run.samples, turn_values(statistic) or (), strict=True):
                        if grade is not None and (code := items.get((sample.id, sample.response))):
                            judge[code][metric.split("/")[1]] = grade
        except DataError as error:
            notes.append(f"No model's ratings of {name} were read. {error}")
    return dict(judges), notes


def _rater(signature: str) -> str:
    """One model under two prompts, or read in two ways, is two raters."""
    parts = signature.split("|")
    return "|".join(each for each in parts if each.startswith(("judge:", "prompt:", "grades:"))).removeprefix("judge:")


async def _new_ratings(
    key: Key, codes: Sequence[str], backends: Mapping[str, Backend], use_cache: bool
) -> dict[str, Grades]:
    samples = [replace(key.items[code].sample, id=code) for code in codes]
    async with Engine(backends, use_cache=use_cache) as engine:
        verdicts = await judge_each(samples, Scoring(engine, ScoreOptions(), (), "the rated replies"), rate_reply)
        rater = f"{engine.signature('judge')}|{RUBRIC.signature(probabilities=False)}"
        return {rater: {code: each or {} for code, each in zip(codes, verdicts, strict=True)}}
