"""`harness analyse`: bring a run's analyses up to date, and add a planner's values."""

from pathlib import Path

from harness.analysis.analyse import analyse
from harness.analysis.schema import Analyses
from harness.config.options import parse
from harness.config.request import Values, require_sections
from harness.config.settings import ScoreOptions
from harness.engine.engine import Engine
from harness.errors import ConfigError
from harness.planning.lookup import choose_scorers, load_plugins
from harness.results.replies import Replies
from harness.runs.evaluation import apply_scorer, scoring_of, signed, stored_options
from harness.runs.valuing import Valuing
from harness.storage import write_file


async def update_analyses(path: Path, values: Values, use_cache: bool) -> tuple[Replies, Analyses]:
    require_sections(values, "analysing a run", "checkpoint", "models", "plugins")
    load_plugins(values)
    run = Replies.open(path)
    settings = run.config.settings
    valuing = Valuing(run, values, use_cache) if values.get("checkpoint") else None
    if not valuing and (key := next((key for key in values if key.startswith("models.")), None)):
        raise ConfigError(f"{key} has no effect without --checkpoint.")
    options = parse(ScoreOptions, "score.", stored_options(settings))
    with run.folder.lock():
        statistics = {name: kept for name in run.metrics if (kept := run.stored(name))}
        async with Engine({}) as engine:
            scoring = scoring_of(settings, engine, options)
            for scorer in choose_scorers({}, False, settings.is_simulated):
                for name, statistic in (await apply_scorer(scorer, run.samples, scoring)).items():
                    if name in run.metrics and run.metrics[name].signature == signed(statistic.signature, settings):
                        statistics[name] = statistic
        analyses = analyse(run, {name: statistics[name] for name in run.metrics if name in statistics}, scoring)
        if valuing:
            analyses.values.update([await valuing.finish(options)])
        write_file(run.folder.analyses_file, analyses)
    return run, analyses
