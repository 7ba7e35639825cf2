"""`harness new`: write a working plugin and its test."""

import keyword
import re
import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from harness.core import console
from harness.core.errors import ConfigError, unknown
from harness.runs.resolve.lookup import BY_KIND

# A trainer's scaffold adds a method of its name, and a reward is named wherever a back end may be.
ALSO_FREE_AS = {"trainer": "method", "reward": "backend"}
# The flags that try each kind.
KINDS = {
    "method": "--method $name --task sample",
    "task": "--method direct --task $name",
    "environment": "--method direct --task sample --set task.environment=$name",
    "trainer": "--method $name --task sample",
    "scorer": "--method previous --task sample --scorer $name",
    "reward": "--method previous --task sample --judge $name",
    "backend": "--method direct --task sample --model $name:HuggingFaceTB/SmolLM2-135M-Instruct",
}


def new(
    kind: Annotated[str, typer.Argument(help=f"One of: {', '.join(KINDS)}.")],
    name: Annotated[str, typer.Argument(help="The plugin's name, such as feel-first.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write into.")] = Path(),
) -> None:
    """Write a working plugin, and a test for it that needs no weights."""
    kind = kind.lower().replace("-", "")
    if kind not in KINDS:
        raise unknown("kind of plugin", kind, KINDS)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise ConfigError(f"'{name}' cannot be a name. Start with a letter, then use letters, digits, - and _.")
    registries = (BY_KIND[each] for each in (kind, ALSO_FREE_AS.get(kind, kind)))
    if taken := [registry.kind for registry in registries if name.lower() in registry.all()]:
        raise ConfigError(f"The {taken[0]} name '{name}' is already taken. Choose another.")
    module = name.lower().replace("-", "_")
    if (
        keyword.iskeyword(module)
        or module in (*sys.stdlib_module_names, "conftest")
        or module.startswith("test_")
        or find_spec(module)
    ):
        module = f"my_{module}"  # the file would otherwise hide, or be taken for, another module
    targets = {f"{kind}.txt": out / f"{module}.py", f"test_{kind}.txt": out / f"test_{module}.py"}
    if existing := [path for path in targets.values() if path.exists()]:
        raise ConfigError(f"{existing[0]} already exists. Choose another name, or another folder with --out.")
    plugin, test = targets.values()
    try:
        out.mkdir(parents=True, exist_ok=True)
        for template, path in targets.items():
            text = (files("harness.cli") / "templates" / template).read_text("utf-8")
            path.write_text(Template(text).substitute(name=name, module=module), "utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write to {out}: {error.strerror}.") from error
    console.show(
        f"Wrote {plugin} and {test}. Try them:",
        f"  harness run --plugin {plugin} {Template(KINDS[kind]).substitute(name=name)} --limit 5",
        f"  pytest {test}" + ("" if find_spec("pytest") else "    # after: pip install pytest"),
    )
