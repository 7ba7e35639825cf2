"""Write the site: a front page, a page per task and per run, one to compare runs, and one of published figures."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from harness.core.errors import DataError
from harness.core.options import flatten
from harness.core.yaml_text import parse_yaml
from harness.leaderboard import cells, charts
from harness.leaderboard.command import reproducing
from harness.leaderboard.crossings import crossings
from harness.leaderboard.entry import Entry, entry_of, on_same_turns
from harness.leaderboard.export import run_names, without_text
from harness.leaderboard.output import rewriting
from harness.leaderboard.privacy import public_text
from harness.leaderboard.ratings import distinct
from harness.leaderboard.schema import Board
from harness.leaderboard.site.data import write_all_turns, write_data, write_rollouts, write_verdicts
from harness.leaderboard.site.overview import across_tasks
from harness.leaderboard.site.pairs import write_pairs
from harness.runs.analysis.analyse import stored_analyses
from harness.runs.analysis.schema import Analyses
from harness.runs.results.caveats import FLAG_NOTES, training_outcome
from harness.runs.results.eligibility import reasons_for_no_rank
from harness.runs.results.replies import REFERENCE
from harness.runs.results.schema import Metric, family
from harness.studies.comparing.schema import System

MARKER = ".harness-site"
FRONT = "index.html"
"""Of a site with one task, that task's page."""


def build_site(
    boards: Sequence[Board],
    entries: Sequence[Entry],
    skipped: Mapping[str, str],
    folder: Path,
    with_samples: bool | None,
    sources: Sequence[Path],
) -> dict[str, str]:
    """`sources` are the folders that were searched. Returns the parts of runs that had to be left out, and why."""
    with rewriting(folder, MARKER, adding=False) as scratch:
        site = _Site(scratch, boards, entries, with_samples, sources)
        site.write_runs()
        site.write_comparisons()
        site.write_boards(skipped)
        site.write_fixed_files()
    return site.damaged


def is_quoted(entry: Entry, with_samples: bool | None) -> bool:
    """Unless the user chose, only a corpus that ships with the package is quoted: others are licensed or private."""
    is_bundled = str(entry.config.settings.task.release).startswith("bundled,")
    return is_bundled if with_samples is None else with_samples


class _Site:
    def __init__(
        self,
        root: Path,
        boards: Sequence[Board],
        entries: Sequence[Entry],
        with_samples: bool | None,
        sources: Sequence[Path],
    ) -> None:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        self._root, self._boards, self._entries, self._with_samples = root, boards, entries, with_samples
        self._sources = sources
        self._names = run_names(entries)
        self._results = {entry.folder.path: entry.result for entry in entries}
        self._with_turns: set[str] = set()
        self.damaged: dict[str, str] = {}
        largest_first = sorted(boards, key=lambda board: -len(board.rows))
        tasks = list(dict.fromkeys(board.task for board in largest_first))
        self._pages = {
            task: f"pages/{number}-{re.sub(r'[^a-z0-9]+', '-', task.lower())[:60]}.html" if len(tasks) > 1 else FRONT
            for number, task in enumerate(tasks)
        }
        loader = PackageLoader("harness.leaderboard.site")
        self._templates = Environment(
            loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        self._templates.filters["short_name"] = cells.short_name
        self._templates.tests["minor"] = cells.is_minor
        self._templates.globals.update(
            cells=cells,
            charts=charts,
            flag_notes=FLAG_NOTES,
            reasons_for_no_rank=reasons_for_no_rank,
            tasks=self._pages,
            names=self._names,
            side_id=self._side_id,
            own_name=self._own_name,
        )

    def write_runs(self) -> None:
        quoted = {
            self._names[entry.folder.path]: entry
            for entry in self._entries
            if is_quoted(entry, self._with_samples) and entry.folder.samples_file.exists()
        }
        faults = write_all_turns(self._root, quoted)
        self._with_turns = quoted.keys() - faults.keys()
        for entry in self._entries:
            self._write_run(entry, faults.get(self._names[entry.folder.path]))

    def _write_run(self, entry: Entry, fault_in_turns: DataError | None) -> None:
        folder, name = entry.folder, self._names[entry.folder.path]
        analyses, drawn, problems = Analyses(), {}, list[str]()
        with self._surviving(f"analyses of {folder.path}", problems):
            analyses = stored_analyses(folder)
            analyses = analyses if is_quoted(entry, self._with_samples) else without_text(analyses)
        with self._surviving(f"curves of {folder.path}", problems):
            drawn = charts.curves(folder)
        if fault_in_turns:
            self._leave_out(f"dialogues of {folder.path}", fault_in_turns, problems)
        has_rollouts = False
        with self._surviving(f"rollouts of {folder.path}", problems):
            has_rollouts = is_quoted(entry, self._with_samples) and write_rollouts(self._root, name, folder)
        command, needs = reproducing(entry.config)
        self._page(
            f"pages/{name}.html",
            "run.html",
            id=name,
            config=entry.config,
            result=entry.result,
            settings=flatten(entry.config.settings.model_dump(mode="json", exclude_none=True)),
            execution=flatten(entry.config.execution),
            command=command,
            needs=needs,
            curves=drawn,
            training=training_outcome(entry.config.provenance.notes),
            has_rollouts=has_rollouts,
            analyses=analyses,
            heat_maps=list(charts.heat_maps(analyses)),
            has_turns=name in self._with_turns,
            problems=problems,
        )

    def write_comparisons(self) -> None:
        groups: list[dict[str, Any]] = []
        for entries in sorted(on_same_turns(self._entries), key=len, reverse=True):  # the page opens on the first
            matches: list[dict[str, Any]] = []
            for each in distinct([comparison for entry in entries for comparison in entry.comparisons]):
                key, has_reasons = f"verdicts/{len(groups)}-{len(matches)}", False
                with self._surviving(f"reasons of {each.file}", []):
                    has_reasons = is_quoted(entries[0], self._with_samples) and write_verdicts(self._root, key, each)
                matches.append(
                    {
                        "a": self._side_id(each.a),
                        "b": self._side_id(each.b),
                        "judge": each.judge,
                        "pairs": each.examples,
                        "unscored": each.metrics["win"].unscored,
                        "shares": {name: cells.score_text(each.metrics[name], 1) for name in ("win", "tie", "lose")},
                        "notes": each.notes,
                        "reasons": key if has_reasons else None,
                    }
                )
            groups.append(write_pairs(self._root, entries, self._names) | {"matches": matches})
        write_data(self._root, "sides", {"groups": groups, "withTurns": sorted(self._with_turns)})
        self._page("pages/compare.html", "compare.html")

    def write_boards(self, skipped: Mapping[str, str]) -> None:
        left_out = [(self._public(place), self._public(why)) for place, why in {**skipped, **self.damaged}.items()]
        for task, page in self._pages.items():
            boards = [board for board in self._boards if board.task == task]
            self._page(page, "task.html", task=task, boards=boards, crossings=crossings(boards), skipped=left_out)
        if FRONT not in self._pages.values():
            boards = [board for task in self._pages for board in self._boards if board.task == task]
            main = [board for board in boards if not board.apart]
            self._page(FRONT, "front.html", boards=boards, main=main, systems=across_tasks(main), skipped=left_out)

    def write_fixed_files(self) -> None:
        package = files("harness.leaderboard")
        papers = parse_yaml(package.joinpath("published.yaml").read_text("utf-8"), "published.yaml")
        self._page("pages/published.html", "published.html", papers=papers)
        (self._root / "assets").mkdir()
        for asset in package.joinpath("site/assets").iterdir():
            (self._root / "assets" / asset.name).write_bytes(asset.read_bytes())

    def _page(self, path: str, template: str, **values: Any) -> None:
        text = self._templates.get_template(template).render(root="../" * path.count("/"), page=path, **values)
        (self._root / path).parent.mkdir(exist_ok=True)
        (self._root / path).write_text(text, "utf-8", errors="replace")

    @contextmanager
    def _surviving(self, part: str, problems: list[str]) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self._leave_out(part, error, problems)

    def _leave_out(self, part: str, error: DataError, problems: list[str]) -> None:
        self.damaged[part] = str(error)
        problems.append(self._public(str(error)))

    def _public(self, message: str) -> str:
        """A site is published, so it does not say where the runs lay on their owner's disk."""
        for place in (place for place in self._sources if place.is_absolute()):
            message = message.replace(str(place), place.name)
        return public_text(message)

    def _side_id(self, system: System) -> str:
        """Empty if the run is not on this site."""
        if system.runs == [system.configuration]:
            return REFERENCE if system.name == REFERENCE else f"floor:{system.name}"
        entry = entry_of(system, self._entries)
        return self._names[entry.folder.path] if entry else ""

    def _own_name(self, folder: Path, column: str, metric: Metric) -> str:
        """What a run calls the metric in a board's column."""
        metrics = self._results[folder].metrics.items()
        alike = (name for name, each in metrics if (family(name), each.signature) == (family(column), metric.signature))
        return next(alike, column)
