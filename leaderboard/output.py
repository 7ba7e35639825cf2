"""A folder that the leaderboard writes again and again, without ever touching a user's own files."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.core.errors import ConfigError

SCRATCH = ".harness-partial-"


@contextmanager
def rewriting(folder: Path, marker: str, *, adding: bool) -> Iterator[Path]:
    """Give a place to write. On success its files replace those that `marker` lists from before.

    When `adding`, the earlier entries of the folder that were not written again stay.
    """
    _require_ours(folder, marker)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot create {folder}: {error.strerror}.") from error
    for left_by_a_kill in folder.glob(f"{SCRATCH}*"):  # it may hold text that this call is to leave out
        shutil.rmtree(left_by_a_kill)
    present = _files(folder)
    former = present & set((folder / marker).read_text("utf-8").splitlines()) if marker in present else set()
    with TemporaryDirectory(prefix=SCRATCH, dir=folder) as scratch:
        yield Path(scratch)
        written = _files(Path(scratch))
        for name in (present - former) & written:
            raise ConfigError(f"{folder / name} was not written by this command, and is in its way.")
        _list(folder / marker, former | written)
        entries = {name.partition("/")[0] for name in written}
        outdated = {name for name in former - written if not adding or name.partition("/")[0] in entries}
        for name in outdated:
            (folder / name).unlink()
            with suppress(OSError):  # unless it holds more
                (folder / name).parent.rmdir()
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).replace(folder / name)
        _list(folder / marker, (former | written) - outdated)


def _require_ours(folder: Path, marker: str) -> None:
    """Hidden entries, such as .git, do not make a folder someone else's."""
    if not folder.exists() or (folder / marker).is_file():
        return
    if not folder.is_dir() or any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise ConfigError(f"{folder} holds files that this command did not write. Choose a new or empty folder.")


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _list(marker: Path, names: Collection[str]) -> None:
    marker.write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")
