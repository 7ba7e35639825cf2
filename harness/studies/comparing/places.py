"""Where a run's comparisons are kept. Verdicts cost money, so those on a read-only run go to the cache folder."""

from pathlib import Path

from harness.core.hashing import digest
from harness.core.storage import cache_folder, can_write_in
from harness.runs.results.folder import RunFolder


def place_for_verdicts(run: RunFolder) -> Path:
    return run.comparisons if keeps_comparisons(run) else _in_the_cache(run)


def keeps_comparisons(run: RunFolder) -> bool:
    """In someone else's run, a link could lead anywhere."""
    return not run.comparisons.is_symlink() and can_write_in(run.comparisons)


def comparison_files(run: RunFolder, pattern: str = "*.json") -> list[Path]:
    return [path for place in (run.comparisons, _in_the_cache(run)) for path in sorted(place.glob(pattern))]


def _in_the_cache(run: RunFolder) -> Path:
    path = run.path.resolve()
    return cache_folder() / "comparisons" / f"{path.name[:60]}-{digest(str(path))[:8]}"
