"""Find plugins by kind and name. Nothing is imported until its kind is asked for."""

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

from harness.core import console
from harness.core.errors import ConfigError, explain, unknown
from harness.core.fingerprint.origins import Origin, Sources, forget_neighbours, loading
from harness.core.fingerprint.watching import installed
from harness.core.hashing import digest
from harness.core.plugins import Plugin

ENTRY_POINT_GROUP = "dialogue_harness.plugins"


Spec = TypeVar("Spec", bound=Plugin)


@dataclass
class Loaded:
    """What came of loading one file or installed package of plugins."""

    title: str
    record: dict[str, str] | None = None
    """The name and hash under which a run records a file; None if it failed to load."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """The kind and name of each plugin whose name was taken."""
    undo: list[Callable[[], object]] = field(default_factory=list)
    sources: Sources = field(default_factory=Sources)


_loading: ContextVar[Loaded | None] = ContextVar("loading", default=None)
_failed: list[str] = []


class Registry(Generic[Spec]):
    """The plugins of one kind. Built-in ones are the public modules of `packages`."""

    def __init__(self, kind: str, *packages: str) -> None:
        self.kind = kind
        self._packages = packages
        self._entries: dict[str, tuple[Spec, str]] = {}

    def add(self, spec: Spec, plugin: Callable[..., Any]) -> Spec:
        """Register a function or class. The spec gains its docstring's first paragraph, and where it came from."""
        module, loaded = plugin.__module__, None
        spec = replace(spec, help=" ".join((inspect.getdoc(plugin) or "").partition("\n\n")[0].split()))
        if not module.startswith("harness."):
            _import_packages(self._packages)  # so that an outsider can never take a built-in name first
            loaded = _loading.get()
            spec = replace(spec, origin=Origin(plugin, loaded.sources if loaded else None))
        key = spec.name.lower()
        # A module may register its own name again, as a notebook cell does when it is run twice.
        if key in self._entries and self._entries[key][1] != module:
            taken = f"The {self.kind} name '{spec.name}' is already taken"
            if loaded is None:
                raise ConfigError(f"{taken}. Choose another.")
            console.warn(f"{taken}, so the one in {loaded.title} is left out. Choose another name for it.")
            loaded.refused.append((self.kind, key))
            return spec
        self._entries[key] = spec, module
        if loaded:
            loaded.undo.append(lambda: self._entries.pop(key, None))
        return spec

    def forget(self, module: str) -> None:
        self._entries = {key: entry for key, entry in self._entries.items() if entry[1] != module}

    def all(self) -> dict[str, Spec]:
        _import_packages(self._packages)
        _import_entry_points()
        return {key: self._entries[key][0] for key in sorted(self._entries)}

    def get(self, name: str) -> Spec:
        specs = self.all()
        if name.lower() not in specs:
            mend = f"If it is in {_failed[-1]}, mend the error that kept that from loading." if _failed else ""
            raise unknown(self.kind, name, specs, mend or "For one of your own, add --plugin FILE.py.")
        return specs[name.lower()]


def load_plugin_file(path: Path, *registries: Registry[Any]) -> Loaded:
    """Run a file of plugins, in place of whatever an earlier version of it registered."""
    path = path.expanduser()
    name = f"harness_plugin_{digest(str(path.resolve()))[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.exists():
        raise ConfigError(f"There is no plugin file at {path}. `harness new method NAME` writes one.")
    if spec is None or not path.is_file():
        raise ConfigError(f"The plugin {path} is not a Python file.")
    if (beside := str(path.resolve().parent)) not in sys.path:
        sys.path.append(beside)  # so that it can import its neighbours, as a script can
    for registry in registries:
        registry.forget(name)
    forget_neighbours(path.resolve().parent)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loaded = Loaded(str(path))
    if _load(loaded, name, lambda: exec(compile(path.read_bytes(), path, "exec"), vars(module))):
        loaded.record = {"name": path.name, "sha256": digest(loaded.sources.files)}
    return loaded


def _load(loaded: Loaded, module: str, run: Callable[[], object]) -> bool:
    """A plugin that fails is reported, and leaves nothing half registered."""
    token = _loading.set(loaded)
    _failed[:] = [title for title in _failed if title != loaded.title]
    # Python's bytecode cache misses an edit of equal length within one second.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with loading(module, loaded.sources):
            run()
    except (Exception, SystemExit) as error:
        console.warn(f"The plugin {loaded.title} failed to load, and is left out. {explain(error)}")
        _failed.append(loaded.title)
        for undo in loaded.undo:
            undo()
        return False
    finally:
        _loading.reset(token)
        sys.dont_write_bytecode = wrote_none
    return True


@cache
def _import_packages(packages: tuple[str, ...]) -> None:
    for package in packages:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            if not module.name.startswith("_"):
                importlib.import_module(f"{package}.{module.name}")


@cache
def _import_entry_points() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        installed.update(Path(file.locate()) for file in (entry.dist and entry.dist.files) or ())
        _load(Loaded(f"'{entry.name}' ({entry.module})"), entry.module, entry.load)
