"""`harness analyse`: bring a run's analyses up to date, and add a planner's values."""

from contextlib import nullcontext
from pathlib import Path

from harness.core.errors import ConfigError
from harness.core.storage import can_write_in, write_file
from harness.engine.engine import Engine
from harness.runs.analysis.analyse import analyse, stored_analyses
from harness.runs.analysis.schema import Analyses
from harness.runs.resolve.lookup import choose_scorers, load_plugins
from harness.runs.resolve.request import Request
from harness.runs.results.replies import Replies
from harness.runs.scoring import apply_scorer, scoring_of, signed
from harness.studies.valuing import Valuing


async def update_analyses(path: Path, request: Request, use_cache: bool) -> tuple[Replies, Analyses, Path | None]:
    """The run, its analyses, and their file unless the folder is read-only."""
    request.require_only("analysing a run", "checkpoint", "models", "plugins")
    load_plugins(request)
    run = Replies.open(path)
    settings = run.config.settings
    valuing = Valuing(run, request, use_cache) if request.checkpoint else None
    if not valuing and (key := request.first_key("models.")):
        raise ConfigError(f"{key} has no effect without --checkpoint.")
    options = settings.score.options()
    file = run.folder.analyses_file if can_write_in(path) else None
    with run.folder.lock() if file else nullcontext():
        earlier = stored_analyses(run.folder)
        groups = (
            *earlier.by_gold_strategy.values(),
            *earlier.by_predicted_strategy.values(),
            *earlier.by_round.values(),
        )
        analysed = {name for group in groups for name in group.metrics}
        statistics = {name: kept for name in run.metrics if (kept := run.stored(name))}
        async with Engine({}) as engine:
            scoring = scoring_of(settings, engine, options)
            for scorer in choose_scorers(simulated=settings.is_simulated, environment=settings.environment):
                for name, statistic in (await apply_scorer(scorer, run.samples, scoring)).items():
                    # Groups that follow an earlier definition stay, since the run's own score does too.
                    if name in run.metrics and (
                        run.metrics[name].signature == signed(statistic.signature, settings)
                        or name not in analysed | statistics.keys()
                    ):
                        statistics[name] = statistic
        analyses = analyse(run, {name: statistics[name] for name in run.metrics if name in statistics}, scoring)
        if valuing:
            analyses.values.update([await valuing.finish(options)])
        if file:
            write_file(file, analyses)
    return run, analyses, file
