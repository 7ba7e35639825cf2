"""Where a user's plugin came from, and the hashes of the files behind it."""

import inspect
import linecache
import marshal
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.core.fingerprint.syntax import constants, imports, only_passed_to_run, parse, source_digest, variables_read
from harness.core.fingerprint.watching import ABSENT, brought, executed, is_users, listen, watching
from harness.core.hashing import digest

CELL = "<cell>"


@dataclass
class Sources:
    """A module of the user's, with all of theirs that it imports or loads with."""

    path: Path | None = None
    files: dict[str, str] = field(default_factory=dict)
    modules: set[Path] = field(default_factory=set)
    built_in: set[str] = field(default_factory=set)
    """What they import of ours."""
    are_certain: bool = True
    """If not, some of it ran before it could be watched, and what is in memory may be more than the files say."""


@dataclass(eq=False)
class Origin:
    """Of one plugin."""

    plugin: Callable[..., Any]
    loaded: Sources | None
    """None if the user's own program defined it, as a notebook or a script does."""
    read: dict[Path, str | None] = field(default_factory=dict)
    """What it has read under `watched`. A file that it keeps in memory still counts in later calls."""

    def __post_init__(self) -> None:
        if not self.loaded:  # a script may be edited while it runs, so its files are hashed now
            listen()
            self.sources()

    def sources(self) -> Sources:
        return self.loaded or _in_memory(self.plugin)

    def digest(self) -> str:
        return digest([self.sources().files, by_name(self.read)])

    @contextmanager
    def watched(self) -> Iterator[None]:
        with watching(noting(self.read)):
            yield


_loaded_with: dict[str, dict[Path, str | None]] = {}
"""The modules that plugins brought into this process, each with what was read while it loaded."""


@contextmanager
def loading(module: str, sources: Sources) -> Iterator[None]:
    """Fill in `sources`, while a module of plugins is imported."""
    read: dict[Path, str | None] = {}
    before = sys.modules.keys() - {module}
    try:
        with watching(noting(read)):
            yield
    finally:
        _loaded_with.update(dict.fromkeys(sys.modules.keys() - before, read))
    modules = _gather(sources, vars(sys.modules[module]))
    _loaded_with.update(dict.fromkeys(set(modules.values()) - before, read))
    earlier = {path: found for name in modules.values() for path, found in _loaded_with.get(name, {}).items()}
    data = {path: found for path, found in earlier.items() if path.resolve() not in modules and not path.is_dir()}
    sources.files |= by_name(data, taken=sources.files)
    variables = {name for path in modules for name in variables_read(parse(path))} & os.environ.keys()
    sources.files |= {f"${name}": digest(os.environ[name]) for name in sorted(variables)}
    sources.are_certain = all(name in _loaded_with for name in modules.values())


def forget_neighbours(folder: Path) -> None:
    """Have the modules beside a plugin imported anew with it, so that their edits take effect too."""
    neighbours = {path for path in brought if path.is_relative_to(folder)}
    stems = {path.stem for path in neighbours} | {path.parent.name for path in neighbours}
    for name in [name for name in sys.modules if name.rpartition(".")[2] in stems]:
        file = Path(getattr(sys.modules[name], "__file__", None) or "").resolve()
        if file in neighbours and file.with_suffix("").is_relative_to(folder / name.partition(".")[0]):
            del sys.modules[name]


def noting(read: dict[Path, str | None]) -> Callable[[Path, str | None], None]:
    """A file that the plugin writes is its output, even if it also reads it."""

    def note(path: Path, found: str | None) -> None:
        read[path] = read.get(path, found) and found

    return note


def by_name(read: Mapping[Path, str | None], taken: Iterable[str] = ()) -> dict[str, str]:
    """Hashes under bare names, since runs are shared and a path tells of its machine."""
    named: dict[str, str] = {}
    for path, found in sorted(read.items(), key=lambda pair: (pair[0].parts[::-1], pair[1] or "")):
        if found not in (None, ABSENT):
            name = path.name + "'" * (path.name in taken)
            named[name] = digest([named[name], found]) if name in named else str(found)
    return named


def _in_memory(plugin: Callable[..., Any]) -> Sources:
    function, sources = inspect.unwrap(plugin), Sources(are_certain=False)
    if inspect.isclass(plugin):  # only a function knows its cell
        function = next(filter(inspect.isfunction, vars(plugin).values()), plugin)
    code = getattr(function, "__code__", None)
    namespace = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    if Path(namespace.get("__file__") or "").is_file():
        _gather(sources, namespace, code.co_names if code else ())
    elif code:
        text = "".join(linecache.getlines(code.co_filename)) or marshal.dumps(code, 2).hex()
        sources.files[CELL] = digest([text, constants(namespace, code.co_names)])
    return sources


def _gather(sources: Sources, namespace: Mapping[str, Any], names: Sequence[str] = ()) -> dict[Path, str]:
    """Follow a module's imports through the user's files, also those that it has yet to run. Returns their names."""
    sources.path = root = Path(namespace["__file__"]).resolve()
    modules, waiting = {root: namespace["__name__"]}, [(root, namespace.get("__package__") or "")]
    while waiting:
        path, package = waiting.pop()
        for name in imports(parse(path), package):
            if name.partition(".")[0] == "harness":
                sources.built_in.add(name)
                continue
            for spec in _specs(name):
                if (file := Path(str(spec.origin)).resolve()) not in modules:
                    modules[file] = spec.name
                    waiting.append((file, spec.parent or ""))
    imported = {path for path, name in modules.items() if name in sys.modules}
    executed.update({path: source_digest(path) for path in imported - executed.keys()})
    hashes = {path: executed[path] if path in imported else source_digest(path) for path in modules}
    settings = only_passed_to_run(parse(root))
    namespace = {name: value for name, value in namespace.items() if name not in settings}
    sources.modules = set(modules)
    sources.files = by_name(hashes | {root: digest([hashes[root], constants(namespace, names)])})
    return modules


def _specs(name: str) -> Iterator[ModuleSpec]:
    """The user's packages and module along a dotted name, found without importing them."""
    top, *parts = name.split(".")
    try:
        spec = find_spec(top)
    except ValueError:  # a module that was made in memory
        return
    while spec and is_users(spec.origin or next(iter(spec.submodule_search_locations or ()), "")):
        if (spec.origin or "").endswith(".py"):
            yield spec
        if not (parts and spec.submodule_search_locations):
            return
        spec = PathFinder.find_spec(f"{spec.name}.{parts.pop(0)}", list(spec.submodule_search_locations))
