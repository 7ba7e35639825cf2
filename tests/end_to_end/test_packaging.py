import ast
import shutil
import subprocess
import sys
import zipfile

import harness
import harness.nn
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


def imports_in(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("harness"):
                yield from ((node.module, alias.name) for alias in node.names)


def test_built_in_plugins_use_only_what_outsiders_get():
    public = {"harness": harness.__all__, "harness.nn": harness.nn.__all__}
    for folder in ("methods", "tasks", "trainers"):
        for module, name in imports_in(folder):
            assert name in public.get(module, ()) or module.split(".")[1] in PLUGIN_FOLDERS, (module, name)
