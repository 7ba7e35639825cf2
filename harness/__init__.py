"""Train, run and score dialogue methods. The names in `__all__`, and those in `harness.nn`, are public."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.public import *  # noqa: F403
    from harness.public import __version__ as __version__
else:
    # The names load on first use, so that the command can take over Ctrl-C before the slow imports begin.
    def __getattr__(name: str) -> object:
        if find_spec(f"{__name__}.{name}") or not hasattr(public := import_module("harness.public"), name):
            raise AttributeError(f"module 'harness' has no attribute '{name}'")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__"), "__version__"]
