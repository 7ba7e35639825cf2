"""Where a task finds its files."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core import console
from harness.core.errors import DataError
from harness.core.storage import cache_folder

DOWNLOAD_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    """A task's options and its files: the user's copies under `data_dir`, else verified downloads."""

    task: str
    options: Any
    data_dir: Path | None = None
    fetching: bool = False
    """Download into `data_dir` too. Only `harness data fetch` writes there."""
    path: Path | None = None
    """The file that `--task` named, for a task that declares `suffixes`."""

    @property
    def folder(self) -> Path:
        return (self.data_dir or cache_folder() / "data") / self.task

    def local(self, name: str) -> Path | None:
        """The user's copy of a file, in the task's subfolder or in the data folder itself."""
        places = [self.folder / name, self.data_dir / name] if self.data_dir else []
        return next((path for path in places if path.is_file()), None)

    def file(self, name: str, url: str, sha256: str) -> Path:
        """The user's copy as it stands, or a download that matches its checksum."""
        if copy := self.local(name):
            return copy
        if self.data_dir and not self.fetching:
            fetch = f"harness data fetch {self.task} --data-dir {self.data_dir}"
            raise self._missing(name, url, f"There is no {name} in {self.folder}; `{fetch}` downloads it.")

        import pooch

        if not (self.folder / name).exists():
            console.say(f"Downloading {url}")
        pooch.get_logger().setLevel(logging.WARNING)
        downloader = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_SECONDS)
        try:
            return Path(pooch.retrieve(url, f"sha256:{sha256}", name, self.folder, downloader=downloader))
        except ValueError as error:
            raise self._missing(name, url, f"The download of {name} does not match its checksum.") from error
        except OSError as error:
            raise self._missing(name, url, f"The download of {name} failed ({type(error).__name__}).") from error

    def _missing(self, name: str, url: str, problem: str) -> DataError:
        return DataError(
            f"{problem}\nGet it from {url}, save it as DIR/{self.task}/{name} and pass --data-dir DIR "
            "(or set HARNESS_DATA).\nTo try the harness without it, use --task sample."
        )
