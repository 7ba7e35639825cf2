import ast
import shutil
import subprocess
import sys
import zipfile

import pytest

import harness
import harness.nn
import harness.rl
from tests.support.helpers import ROOT

PLUGIN_FOLDERS = ("leaderboard", "methods", "tasks", "trainers")


def test_the_wheel_holds_every_module_and_data_file_under_one_name(tmp_path):
    source = tmp_path / "source"
    for folder in ("harness", *PLUGIN_FOLDERS):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {str(path.relative_to(source)) for path in (source / "harness").rglob("*") if path.is_file()}
    plugins = (path for folder in PLUGIN_FOLDERS for path in (source / folder).rglob("*") if path.is_file())
    expected |= {f"harness/{path.relative_to(source)}" for path in plugins}

    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    (wheel,) = (source / "dist").glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def names_used(path):
    """Each (module, name) of ours that a file imports, or reads as `rl.NAME`."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.ImportFrom(module=module) if module.startswith("harness"):
                yield from ((module, alias.name) for alias in node.names)
            case ast.Import():
                yield from ((alias.name, "") for alias in node.names if alias.name.startswith("harness."))
            case ast.Attribute(value=ast.Name("rl")):
                yield "harness.rl", node.attr


@pytest.mark.parametrize(
    ("folder", "siblings"),
    [("methods", ["methods"]), ("tasks", ["tasks"]), ("trainers", ["trainers", "methods"]), ("examples", [])],
)
def test_plugins_use_only_what_outsiders_get(folder, siblings):
    public = {"harness": [*harness.__all__, "rl"], "harness.nn": harness.nn.__all__, "harness.rl": harness.rl.__all__}
    used = [(path, *each) for path in (ROOT / folder).rglob("*.py") for each in names_used(path)]
    assert used
    for path, module, name in used:
        is_sibling = module.startswith(tuple(f"harness.{sibling}" for sibling in siblings))
        assert name in public.get(module, ()) or is_sibling, (path, module, name)
