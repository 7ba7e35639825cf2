"""A user's own plugins. Commands run in a process of their own, since plugins stay registered."""

import asyncio
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.testing import ScriptedModel
from tests.support.forks import run_module
from tests.support.helpers import ROOT, read_lines
from tests.support.scripted import script
from tests.support.stub_server import completion

FEEL_FIRST = ROOT / "examples/feel_first.py"
PACKAGE = """
[project]
name = "my-methods"
version = "1"
[project.entry-points."dialogue_harness.plugins"]
feel = "feel_first"
broken = "broken"
thief = "thief"
worth = "worth"
[tool.setuptools]
py-modules = ["feel_first", "broken", "thief", "worth"]
"""
METHOD = """
from harness import Reply, method

@method("{name}")
async def reply(turn, ctx):
    return Reply("Mine.")
"""
BROKEN = METHOD.format(name="half") + "import no_such_module\n"


def command(words, *more):
    return run_module("harness", *shlex.split(words), *more)


def test_an_installed_package_joins_in_and_its_faults_break_nothing(server, monkeypatch):
    (source := Path("package")).mkdir()
    shutil.copy(FEEL_FIRST, source)
    (source / "pyproject.toml").write_text(PACKAGE)
    (source / "broken.py").write_text(BROKEN)
    (source / "thief.py").write_text(METHOD.format(name="Direct"))
    (source / "worth.py").write_text("import harness\nharness.reward('worth')(lambda turn, reply: -7)\n")
    install = "-m pip install --no-index --no-deps --no-build-isolation --target installed ./package"
    subprocess.run([sys.executable, *install.split()], check=True, capture_output=True)

    flags = f"--task sample --limit 2 --judge none --json --model {server.model}"
    monkeypatch.syspath_prepend(Path("installed").resolve())  # a fork gets this process's path
    done = command(f"run --method feel-first {flags}")
    assert json.loads(done.stdout)["usage"]["calls"] == 4
    assert "'broken' (broken) failed to load" in done.stderr
    assert "'Direct' is already taken" in done.stderr
    done = command(f"run --method direct {flags} --judge worth --out run")
    assert json.loads(done.stdout)["metrics"]["reward"]["value"] == -7
    assert {line["response"] for line in read_lines("run/samples.jsonl")} == {"How are you?"}


@pytest.mark.parametrize(
    ("code", "report"),
    [
        (BROKEN, "No module named 'no_such_module' (mine.py, line 7)"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "failed to load"),
        (METHOD.format(name="mine").replace("async ", ""), "async def"),
        (METHOD.format(name="direct"), "'direct' is already taken"),
        (METHOD.replace('("{name}")', ""), "@method needs a name"),
    ],
    ids=["import", "syntax", "exit", "not async", "taken", "no name"],
)
def test_a_faulty_file_is_reported_and_breaks_nothing_else(cli, code, report):
    Path("mine.py").write_text(code)
    outcome = cli("run --method constant --task sample --limit 2 --judge none --plugin mine.py")
    assert (outcome.status, report in outcome.err) == (0, True)
    assert "half" not in cli("list methods --brief").out


def test_a_method_whose_file_failed_to_load_is_not_blamed_on_a_missing_flag(cli):
    Path("mine.py").write_text(BROKEN)
    outcome = cli("run --method half --task sample --plugin mine.py")
    assert (outcome.status, "If it is in mine.py, mend" in outcome.err, "add --plugin" in outcome.err) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize("imports", ["import helper\nsay = lambda: helper.say()", "from helper import say"])
def test_editing_a_plugins_neighbour_makes_a_new_run(server, imports):
    Path("mine.py").write_text(imports + METHOD.format(name="mine").replace('"Mine."', "say()"))
    for words in (1, 2):
        Path("helper.py").write_text(f"TEXTS = {{'a': {'word ' * words!r}}}\ndef say():\n    return TEXTS['a']\n")
        done = command("run --plugin mine.py --method mine --task sample --judge none --json --model", server.model)
        assert json.loads(done.stdout)["metrics"]["length"]["value"] == words


def test_a_contested_name_is_never_run(cli):
    Path("mine.py").write_text(METHOD.format(name="constant"))
    outcome = cli("run --method constant --task sample --judge none --plugin mine.py")
    assert (outcome.status, "Rename" in outcome.err) == (2, True)


def test_every_scaffold_passes_its_own_test(cli):
    for kind in ("method", "task", "environment", "trainer", "scorer", "reward", "backend"):
        assert cli(f"new {kind} own-{kind}").status == 0
    done = run_module("pytest", "-q")
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= len(list(Path().glob("test_*.py"))) == 7
    subprocess.run([sys.executable, "-m", "ruff", "check", "--select", "F"], check=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [("method direct", "taken"), ("method ../up", "cannot be a name"), ("metod x", "'method'"), ("task a", "exists")],
)
def test_new_refuses_and_overwrites_nothing(cli, words, message):
    Path("test_a.py").write_text("precious")
    outcome = cli(f"new {words}")
    assert (outcome.status, message in outcome.err) == (2, True)
    assert [path.read_text() for path in Path().glob("*.py")] == ["precious"]


def test_the_guides_examples_run(server, tiny):
    """Each Python block is saved under the name in its first line, and each command runs on stand-in models."""
    guide = (ROOT / "docs/plugins.md").read_text()
    blocks = re.findall(r"```python\n(# (\S+)\n.*?)```", guide, re.DOTALL)
    assert len(blocks) == guide.count("```python")
    for code, name in blocks:
        Path(name).write_text(code)
    shutil.copytree(ROOT / "examples", "examples")
    runs = re.findall(r"^harness (run .*)", guide, re.MULTILINE)
    for number, words in enumerate(runs):
        done = command(f"{words} --model {server.model} --planner {tiny} --judge none --limit 4 --out run{number}")
        assert done.returncode == 0, done.stderr
    elsewhere = {"haggle.py", "next_sentence.py", "reinforce.py", "stages.py"}  # each has a page and tests of its own
    assert all(each.name in elsewhere or each.name in " ".join(runs) for each in Path("examples").glob("*.py"))
    (trained,) = Path().glob("run*/train")
    assert (trained / "checkpoint/planner/adapter_model.safetensors").exists()
    assert len(read_lines(trained / "log.jsonl")) == 4
    assert "in a calm tone" in json.dumps(server.bodies)
    done = run_module("pytest", *(name for _, name in blocks if "test" in name))
    assert done.returncode == 0, done.stdout


def test_run_works_inside_a_running_event_loop():
    async def cell():
        return harness.run(method="direct", task="sample", limit=3, model=ScriptedModel("Hello."), judge="none")

    result = asyncio.run(cell())
    assert result.examples == 3
    assert any("scripted model" in note for note in result.notes)


def chat(cli, monkeypatch, typed, words):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    return cli(f"chat {words}")


def test_chat_shows_labels_keeps_the_history_and_resets(cli, monkeypatch, server):
    server.answer = lambda body: completion("<Question> Why\x1b[2J? <sadness> [bold]Oh.")
    outcome = chat(
        cli, monkeypatch, "ONE\n\nTWO\n/reset\nTHREE\n/quit\nFOUR\n", f"--method coct --model {server.model}"
    )
    assert outcome.status == 0
    assert outcome.out.count("agent> Why\\x1b[2J? [bold]Oh.") == 3
    assert all(part in outcome.out for part in ("strategy: Question", "Question (strategy) → sadness (emotion)"))
    said = [re.findall("ONE|TWO|THREE|FOUR", json.dumps(body)) for body in server.bodies]
    assert said == [["ONE"], ["ONE", "TWO"], ["THREE"]]
    assert not Path("cache").exists()


def test_chat_survives_a_failed_turn_and_asks_for_a_checkpoint(cli, monkeypatch):
    Path("mine.py").write_text(METHOD.format(name="fussy").replace('"Mine."', "str(1 / len(turn.query[1:]))"))
    outcome = chat(cli, monkeypatch, "a\nabc\n", f"--method fussy --plugin mine.py --model {script('m', '')}")
    assert (outcome.status, outcome.out) == (1, "agent> 0.5\n")
    assert "ZeroDivisionError" in outcome.err
    assert "--checkpoint" in chat(cli, monkeypatch, "", "--method tosca").err


def test_a_plugin_is_loaded_once_for_a_folder_of_runs(cli):
    for name in "ab":
        harness.run(method="constant", task="sample", limit=3, judge="none", name=name, out=f"runs/{name}")
    Path("heavy.py").write_text(
        "from harness import reward\n"
        "with open('loads.txt', 'a') as file: file.write('x')\n"
        "reward('heavy')(lambda turn, reply: len(reply))\n"
    )
    assert len(cli("score runs --plugin heavy.py --judge heavy --json").json["runs"]) == 2
    assert Path("loads.txt").read_text() == "x"


def test_a_missing_path_is_refused_before_a_plugin_loads(cli):
    Path("heavy.py").write_text("open('loads.txt', 'w').close()\n")
    assert "no run folder or file" in cli("score nowhere --plugin heavy.py").err
    assert not Path("loads.txt").exists()
