"""A hash of our own prompts and logic, which moving code, commenting it or rewording an error leaves as it is."""

import ast
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from harness.core.fingerprint.syntax import constants, imports, is_for_types, outline, parse
from harness.core.hashing import digest, file_digest

KIT = "harness.rl"
# These shape nothing, or only the settings and data, which a run records as they came out.
NOT_FOLLOWED = re.compile(
    r"harness\.(core\.(console|errors|fingerprint|options|plugins|registry|settings|storage|text|yaml_text)"
    r"|data\.reading\.tables|runs\.(resolve|results))\b"
)


def built_in_code(roots: Iterable[str]) -> str:
    """The hash of some modules of ours, and of all that they import."""
    waiting = [module for name in roots if (module := _module_of(name))]
    reached = set(waiting)
    while waiting:
        for module in _read(waiting.pop())[1] - reached:
            reached.add(module)
            waiting.append(module)
    statements = {statement for module in reached for statement in _read(module)[0]}
    # A program may replace a method's prompt in memory. All of them are imported by now.
    methods = (sys.modules[name] for name in reached if name.startswith("harness.methods.") and name in sys.modules)
    return digest(sorted(statements | {each for module in methods for each in constants(vars(module))}))


@cache
def _read(module: str) -> tuple[frozenset[str], frozenset[str]]:
    """The hashes of a module's statements and of the data files that it names, and the modules that it imports."""
    path = _files()[module]
    tree = ast.parse(path.read_bytes())
    imported = (_module_of(name) for name in (_kit_names() if module == KIT else imports(tree)))
    followed = frozenset(name for name in imported if name and not NOT_FOLLOWED.match(name))
    texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    data = [file_digest(file) for file in path.parent.iterdir() if file.name in texts and file.is_file()]
    return frozenset([*data, *(digest(outline(each)) for each in _Logic().visit(tree).body)]), followed


def _module_of(name: str) -> str | None:
    """The module of ours in which a dotted name is defined."""
    name = _exported().get(name, name)
    return next((each for each in (name, name.rpartition(".")[0]) if each in _files()), None)


@cache
def _exported() -> dict[str, str]:
    """Where each public name is defined."""
    packages = {"harness": imports(parse(_files()["harness.public"])), KIT: _kit_names()}
    return {f"{package}.{name.rpartition('.')[2]}": name for package, names in packages.items() for name in names}


def _kit_names() -> list[str]:
    """The kit loads most of its names lazily, and imports those only for type checkers."""
    statements = (node for node in ast.walk(parse(_files()[KIT])) if isinstance(node, ast.ImportFrom))
    return [name for statement in statements for name in imports(statement)]


@cache
def _files() -> dict[str, Path]:
    """Our modules by name. None is imported, for some import torch."""
    core = Path(__file__).parents[2]
    found = {f"harness.{path.stem}": path for path in core.glob("[!_]*.py")}
    for package in {"methods", "tasks", "trainers", *(path.parent.name for path in core.glob("*/__init__.py"))}:
        spec = find_spec(f"harness.{package}")
        folder = Path(str(spec and spec.origin)).parent
        for path in folder.rglob("*.py"):
            parts = ("harness", package, *path.relative_to(folder).with_suffix("").parts)
            found[".".join(parts).removesuffix(".__init__")] = path
    return found


class _Logic(ast.NodeTransformer):
    """Leaves out imports, docstrings, the types in signatures, and the wording of errors."""

    def visit(self, node: ast.AST) -> ast.Module:
        match node:
            case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                return None  # type: ignore[return-value]
            case ast.If(orelse=[]) if is_for_types(node):
                return None  # type: ignore[return-value]
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.returns = None
            case ast.Raise(exc=ast.Call() as error):
                error.args = []
        return self.generic_visit(node)  # type: ignore[return-value]
