"""Find plugins by kind and name. Nothing is imported until its kind is asked for."""

import importlib
import importlib.util
import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from harness import console
from harness.errors import ConfigError, unknown
from harness.hashing import digest, file_digest

ENTRY_POINT_GROUP = "dialogue_harness.plugins"


class Named(Protocol):
    @property
    def name(self) -> str: ...


Spec = TypeVar("Spec", bound=Named)


class Registry(Generic[Spec]):
    """The plugins of one kind. Built-in ones are the public modules of `package`."""

    def __init__(self, kind: str, package: str) -> None:
        self.kind = kind
        self._package = package
        self._specs: dict[str, Spec] = {}
        self._modules: dict[str, str] = {}

    def add(self, spec: Spec, module: str) -> None:
        if not module.startswith(f"{self._package}."):
            _import_package(self._package)  # so that an outsider can never take a built-in name first
        key = spec.name.lower()
        # A module may register its own name again, as a notebook cell does when it is run twice.
        if self._modules.setdefault(key, module) != module:
            raise ConfigError(f"The {self.kind} name '{spec.name}' is already taken. Choose another.")
        self._specs[key] = spec

    def all(self) -> dict[str, Spec]:
        _import_package(self._package)
        _import_entry_points()
        return dict(sorted(self._specs.items()))

    def get(self, name: str) -> Spec:
        specs = self.all()
        if name.lower() not in specs:
            raise unknown(self.kind, name, specs)
        return specs[name.lower()]


def load_plugin_file(path: Path) -> dict[str, str]:
    """Run a file of plugins, and return the name and hash under which a run records it."""
    name = f"harness_plugin_{digest(str(path.resolve()))[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise ConfigError(f"The plugin {path} is not a Python file.")
    if (beside := str(path.resolve().parent)) not in sys.path:
        sys.path.append(beside)  # so that it can import its neighbours, as a script can
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ConfigError(f"The plugin {path} failed to load: {type(error).__name__}: {error}") from error
    return {"name": path.name, "sha256": file_digest(path)}


@cache
def _import_package(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{package}.{module.name}")


@cache
def _import_entry_points() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            console.warn(f"The installed plugin '{entry.name}' failed to load: {type(error).__name__}: {error}")
