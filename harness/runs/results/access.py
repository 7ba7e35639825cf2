"""Runs may lie where their reader cannot write: in a colleague's folder, or on a mounted archive."""

import errno
from pathlib import Path
from tempfile import TemporaryFile


def can_write_in(folder: Path) -> bool:
    """Tried rather than read from the permissions, which say nothing of mounts and network drives."""
    try:
        with TemporaryFile(dir=next(path for path in (folder, *folder.parents) if path.exists())):
            return True
    except PermissionError:
        return False
    except OSError as error:
        if error.errno == errno.EROFS:
            return False
        raise
