"""What Python source says, apart from its comments and layout."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from harness.core.hashing import digest

DATA_FILE = re.compile(r"[\w./-]+\.(txt|md|jsonl?|ya?ml|toml|[ct]sv|j2|jinja2?|np[yz]|pkl|pt)")
STORE = re.compile(r"[\w./-]+\.(db|sqlite3?|duckdb|parquet|arrow|feather|faiss|index|h5|onnx|gguf|safetensors|bin)")
# Keys, and what a launcher or a machine sets, may change while the work stays the same.
NOT_OF_THE_WORK = re.compile(
    r"(\w*_)?(KEY|TOKEN|SECRET|PASSWORD|CACHE|HOME|PORT|DEVICES?)|(LOCAL_)?RANK|WORLD_SIZE|PATH|USER|TMPDIR"
    r"|(SLURM|MASTER|CUDA|OMP|HF|WANDB)_\w+"
)


def outline(node: Any) -> Any:
    """A syntax tree as plain lists. Unlike `ast.dump`, it is the same under every version of Python."""
    if isinstance(node, list):
        return list(map(outline, node))
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    return [type(node).__name__, *([name, outline(value)] for name, value in fields)]


def source_digest(path: Path) -> str:
    """Docstrings count, since some programs use them as prompts."""
    return digest(outline(parse(path)))


def parse(path: Path) -> ast.Module:
    """Callers share the tree, and must not change it."""
    try:
        return _tree(path.read_bytes())
    except (SyntaxError, ValueError, OSError):  # importing it will say so
        return ast.Module([], [])


@lru_cache(64)
def _tree(source: bytes) -> ast.Module:
    return ast.parse(source)


def imports(node: ast.AST, package: str = "") -> Iterator[str]:
    """The dotted names that a module imports, at its top or later. The last part need not be a module."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.level <= (package.count(".") + 1 if package else 0):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    for child in node.orelse if isinstance(node, ast.If) and is_for_types(node) else ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from imports(child, package)


def files_asked_for(tree: ast.Module) -> set[str]:
    """The data files that a module names, if it ever asks whether a file exists. Python tells of no such question."""
    nodes = list(ast.walk(tree))
    if not any(isinstance(node, ast.Attribute) and node.attr in ("exists", "is_file", "isfile") for node in nodes):
        return set()
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {text for text in texts if isinstance(text, str) and DATA_FILE.fullmatch(text)}


def stores_named(tree: ast.Module) -> set[str]:
    """The files that a module names which compiled code would open, as SQLite does. Python tells of no such opening."""
    texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {text for text in texts if isinstance(text, str) and STORE.fullmatch(text)}


def variables_read(tree: ast.Module) -> set[str]:
    """The environment variables that a module looks up by name."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case (
                ast.Subscript(value=source, slice=ast.Constant(str(name)), ctx=ast.Load())
                | ast.Call(func=source, args=[ast.Constant(str(name)), *_])
            ) if ast.unparse(source).endswith(("environ", "environ.get", "getenv")):
                names.add(name)
    return {name for name in names if not NOT_OF_THE_WORK.fullmatch(name)}


def only_passed_to_run(tree: ast.Module) -> set[str]:
    """The names that a script uses only as arguments of `harness.run`, such as its seed. A run records those itself."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == "harness.run")
    passed = {node for call in calls for node in ast.walk(call)}
    used = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    return {node.id for node in used} - {node.id for node in used if node not in passed}


def is_for_types(node: ast.If) -> bool:
    return ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING")


def constants(namespace: Mapping[str, Any], also: Collection[str] = ()) -> list[str]:
    """A module's capitalised texts and numbers as they are now, for they may come from elsewhere than its source."""
    named = ((name, value) for name, value in namespace.items() if name.isupper() or name in also)
    return sorted(f"{name}={value!a}" for name, value in named if _is_plain(value))


def _is_plain(value: object) -> bool:
    """A path says where a program lies, and not what it does."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float) or (isinstance(value, str) and not Path(value).is_absolute())
