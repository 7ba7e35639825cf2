"""Which run is which: an edit makes a new run and a new row, and nothing else does."""

import ast
import importlib
import json
import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import harness
from harness import ConfigError, HarnessError
from harness.core.fingerprint.syntax import outline
from harness.core.hashing import digest
from harness.data.task import TASKS
from harness.runs.method import METHODS
from harness.runs.resolve.lookup import REGISTRIES
from harness.runs.results.copies import Identity, versions
from harness.runs.results.folder import RunFolder
from tests.support.helpers import ROOT, read_lines
from tests.support.scripted import REQUESTS, prompt_of, script

METHOD = """
import asyncio, dataclasses, functools, importlib, os, string
from pathlib import Path
import harness
HERE = Path(__file__).parent
{top}

@harness.method("mine")
async def mine(turn, ctx):
    return harness.Reply((await ctx.generate({prompt})).text)
"""
HELPER = "import string\nT = string.Template('TEXT')\ndef say():\n    return T.substitute()\n"
# The plugin's first lines, the expression that gives its prompt, and the other files. TEXT is what gets edited.
EDITS = {
    "template": ("prompt = string.Template('TEXT')", "prompt.substitute()", {}),
    "dataclass": ("@dataclasses.dataclass\nclass P:\n    text: str = 'TEXT'\np = P()", "p.text", {}),
    "cached": ("@functools.cache\ndef prompt():\n    return 'TEXT'", "prompt()", {}),
    "docstring": ("def prompt():\n    'TEXT'", "prompt.__doc__", {}),
    "environment": ("PROMPT = os.environ['MY_PROMPT']", "PROMPT", {}),
    "environment, in lower case": ("prompt = os.environ['MY_PROMPT']", "prompt", {}),
    "environment, on each turn": ("", "os.getenv('MY_PROMPT')", {}),
    "helper": ("import helper", "helper.say()", {"helper.py": HELPER}),
    "package": ("import kit", "kit.say()", {"kit/__init__.py": "from .a import say", "kit/a.py": HELPER}),
    "late import": ("def say():\n    import late\n    return late.say()", "say()", {"late.py": HELPER}),
    "import by name": ("", "importlib.import_module('named').say()", {"named.py": HELPER}),
    "read on loading": ("prompt = (HERE / 'prompt.txt').read_text()", "prompt", {"prompt.txt": "TEXT"}),
    "read on each turn": ("", "(HERE / 'prompt.txt').read_text()", {"prompt.txt": "TEXT"}),
    "read once": ("read = functools.cache(Path.read_text)", "read(HERE / 'p.txt')", {"p.txt": "TEXT"}),
    "read in a thread": ("", "await asyncio.to_thread((HERE / 'p.txt').read_text)", {"p.txt": "TEXT"}),
    "read by our reader": ("", "next(harness.read_json(HERE / 'p.json'))[1]['p']", {"p.json": '[{"p": "TEXT"}]'}),
}


@pytest.fixture(autouse=True)
def no_plugins_left(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for registry in REGISTRIES:
        registry.all()
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


def write(top, prompt, files, text="a", folder="mine"):
    for name, contents in {"mine.py": METHOD.format(top=top, prompt=prompt), **files}.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents.replace("TEXT", text))


def run(folder="mine", answer=prompt_of, **flags):
    usual = {"method": "mine", "task": "sample", "limit": 3, "judge": "none", "set": {"score.resamples": 100}}
    plugins = [f"{folder}/mine.py"] if folder else []
    return harness.run(**{"model": script("echo", answer), "plugins": plugins} | usual | flags)


def words(result):
    return result.metrics["length"].value


def rows(*results):
    """The leaderboard row of each run, numbered as they first occur."""
    runs = [Identity(folder := RunFolder(each.folder), folder.config(), each) for each in results]
    found = list(map(versions(runs).get, runs))
    return [list(dict.fromkeys(found)).index(each) for each in found]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_makes_a_new_run_and_undoing_it_finds_the_old_one(kind, monkeypatch, capsys):
    def edited(text, **flags):
        monkeypatch.setenv("MY_PROMPT", text)
        write(*EDITS[kind], text)
        return run(**flags)

    first = edited("a")
    before = files(first.folder)
    second, other_seed = edited("a b"), edited("a b", seed=1)
    assert (words(first), words(second)) == (1, 2)
    assert rows(first, second, other_seed) == [0, 1, 1]
    with pytest.raises(ConfigError, match=r"(\.py|\.txt|\.json|\$MY_PROMPT) has changed\. It stays as it is"):
        edited("a b", out=first.folder)
    assert "already finished" not in capsys.readouterr().err
    assert edited("a").folder == first.folder
    assert "already finished" in capsys.readouterr().err
    assert files(first.folder) == before
    assert str(Path.cwd()) not in (first.folder / "config.json").read_text()


def test_two_versions_are_two_rows_and_never_seeds_of_one(cli):
    for text, seed in (("a", 0), ("a b", 0), ("a b c", 1)):
        write(*EDITS["read on each turn"], text)
        run(seed=seed)
    (board,) = cli("leaderboard runs --json").json["boards"]
    assert board["aggregates"] == []
    assert sorted(row["metrics"]["length"]["value"] for row in board["rows"] if not row["is_floor"]) == [1, 2, 3]


def test_comments_layout_and_the_plugins_own_output_make_no_new_run():
    log = "def noted(text):\n    print(text, file=open('log.txt', 'a'))\n    return open('log.txt').read(1) or text"
    write(log, "noted('a')", {})
    first = run()
    write(f"# Keeps a log.\n\n\n{log}", 'noted( "a" )', {})
    assert run().folder == first.folder


def test_a_database_that_the_method_reads_counts_but_not_one_that_it_writes_or_its_key(monkeypatch):
    top = "import sqlite3\nask = lambda name, query: sqlite3.connect(HERE / name, isolation_level=None).execute(query)"
    prompt = "ask('log.db', 'INSERT INTO t VALUES (1)') and ask('facts.db', 'SELECT * FROM t').fetchone()[0]"
    write(top, f"os.environ['MY_API_KEY'] and {prompt}", {})

    def run_on(text, key):
        monkeypatch.setenv("MY_API_KEY", key)
        for name in ("facts.db", "log.db") if text else ():
            with closing(sqlite3.connect(f"mine/{name}")) as database:
                database.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT '{text}'")
        return run()

    first = run_on("a", "one")
    assert run_on(None, "two").folder == first.folder
    assert (words(first), words(run_on("a b", "two"))) == (1, 2)


def test_a_copy_of_a_plugin_reads_the_file_beside_that_copy():
    write(*EDITS["read on each turn"], "a", "one")
    write(*EDITS["read on each turn"], "a b", "two")
    first = run("one")
    METHODS._entries.pop("mine")
    assert (words(first), words(run("two"))) == (1, 2)


def test_a_model_that_the_method_loads_is_known_by_the_weights_beside_its_configuration():
    folders = []
    for weights in ("a", "b", "a"):
        write("", "(HERE / 'net/config.json').read_text()", {"net/config.json": "{}", "net/model.safetensors": weights})
        folders.append(run().folder)
    assert folders[0] == folders[2] != folders[1]


def test_a_file_added_to_a_folder_that_the_method_lists_makes_a_new_run():
    write("", "' '.join(map(Path.read_text, (HERE / 'shots').iterdir()))", {"shots/1.txt": "a"})
    first = run()
    Path("mine/shots/2.txt").write_text("b")
    assert (words(first), words(run())) == (1, 2)


@pytest.mark.parametrize("found", ["HERE.glob('*.txt')", "map(Path, glob.glob('*.txt'))"])
def test_so_does_one_that_matches_a_pattern_in_the_folder_that_holds_the_runs(found):
    write("import glob", f"' '.join(map(Path.read_text, {found}))", {"1.txt": "a"}, folder=".")
    first = run(".")
    Path("notes.md").write_text("Unrelated.")
    assert run(".").folder == first.folder
    Path("2.txt").write_text("b")
    assert words(run(".")) == 2


def test_a_run_is_found_from_another_directory_and_after_its_project_has_moved(monkeypatch, capsys):
    write("", "(HERE.parent / 'prompt.txt').read_text()", {"../prompt.txt": "a"}, folder="project/mine")
    run("project/mine", out="project/run")
    Path("project").rename("moved")
    METHODS._entries.pop("mine")
    run("moved/mine", out="moved/run")
    monkeypatch.chdir("moved/mine")
    run(".", out="../run")
    assert capsys.readouterr().err.count("already finished") == 2
    Path("../prompt.txt").write_text("a b")
    with pytest.raises(ConfigError, match=r"prompt\.txt has changed"):
        run(".", out="../run")


INDEX = """
def index():
    if not os.path.exists("index.txt"):
        Path("index.txt").write_text((HERE / "notes.txt").read_text())
    return Path("index.txt").read_text()
"""


def test_seeds_share_a_row_though_only_the_first_built_a_file_that_the_others_read():
    write(INDEX, "index()", {"notes.txt": "a"})
    assert rows(run(), run(seed=1)) == [0, 0]


OPTIONAL = {
    "opened": "def extra():\n    try:\n        return open('extra.txt').read()\n    except OSError:\n        return ''",
    "asked for": "def extra():\n    return path.read_text() if (path := HERE / 'extra.txt').exists() else ''",
}


@pytest.mark.parametrize("kind", OPTIONAL)
def test_a_file_that_was_sought_in_vain_makes_another_version_once_it_exists(kind):
    write(OPTIONAL[kind], "'a ' + extra()", {}, folder=".")
    first = run(".")
    Path("extra.txt").write_text("b")
    other_seed, second = run(".", seed=1), run(".")
    assert (words(second), rows(first, other_seed)) == (2, [0, 1])


def test_a_run_that_lacked_a_file_from_the_start_leaves_no_folder_behind():
    write(*EDITS["read on each turn"][:2], {})
    with pytest.raises(HarnessError, match=r"prompt\.txt"):
        run()
    write(*EDITS["read on each turn"])
    assert [run().folder] == list(Path("runs").iterdir())


def test_an_unfinished_run_resumes_unless_a_file_that_it_read_has_changed(capsys):
    def fails_once(request):
        if len(REQUESTS["echo"]) == 2:
            raise harness.CallError("down")
        return prompt_of(request)

    write(*EDITS["read on each turn"], "a")
    with pytest.raises(HarnessError, match="1 of 3 turns failed"):
        run(answer=fails_once, cache=False)
    (unfinished,) = Path("runs").iterdir()
    write(*EDITS["read on each turn"], "a b")
    assert words(run()) == 2
    assert f"{unfinished} stays as it is: prompt.txt has changed" in capsys.readouterr().err
    write(*EDITS["read on each turn"], "a")
    assert (run(cache=False).folder, len(REQUESTS["echo"])) == (unfinished, 1)


def test_an_edit_in_the_middle_of_a_run_is_never_scored():
    def edits(request):
        subprocess.run("echo a b > mine/prompt.txt", shell=True, check=True)
        return prompt_of(request)

    write(*EDITS["read on each turn"], "a")
    with pytest.raises(HarnessError, match="changed while this run was reading it"):
        run(answer=edits)
    assert words(run()) == 2


SCORER = """
@harness.scorer("weight", better="higher")
def weight(samples, scoring):
    return [len((HERE / "lexicon.txt").read_text())] * len(samples)
"""
BACKEND = """
@harness.backend("fixed")
class Fixed(harness.Backend):
    async def generate(self, request):
        return harness.Completion("TEXT", 1)
"""
TRAINER = """
@harness.trainer("copy")
async def copy(training):
    (training.checkpoint / "reply.txt").write_text((HERE / "lesson.txt").read_text())

async def recall(setup):
    return (setup.checkpoint / "reply.txt").read_text()

@harness.method("copied", trainer="copy", setup=recall)
async def copied(turn, ctx):
    return harness.Reply(ctx.shared)
"""


def test_a_file_that_a_scorer_reads_is_part_of_its_definition_but_not_of_the_method():
    results = []
    for text in ("a", "ab"):
        write(SCORER, "'a'", {"lexicon.txt": text})
        results.append(run(scorers=["weight"]))
    one, two = (each.metrics["weight"] for each in results)
    assert (one.value, two.value, one.signature != two.signature) == (1, 2, True)
    assert rows(*results) == [0, 0]


def test_a_run_resumes_once_the_file_that_its_scorer_lacked_is_there():
    write(SCORER, "'a'", {})
    with pytest.raises(FileNotFoundError):
        run(scorers=["weight"], out="run", cache=False)
    write(SCORER, "'a'", {"lexicon.txt": "ab"})
    assert (run(scorers=["weight"], out="run", cache=False).metrics["weight"].value, REQUESTS["echo"]) == (2, [])


@pytest.mark.parametrize("place", ["script", "notebook"])
def test_a_back_end_that_the_users_own_program_defines_is_known_by_its_code(place):
    def edited(text):
        Path("script.py").write_text(source := f"import harness\n{BACKEND}".replace("TEXT", text))
        if place == "script":
            return run(None, method="direct", model=runpy.run_path("script.py")["Fixed"]("x", harness.Options()))
        exec(source, {"__name__": "notebook"})
        return run(None, method="direct", model="fixed:x")

    first, second = edited("a"), edited("a b")
    assert (words(first), words(second), edited("a").folder) == (1, 2, first.folder)


SCRIPT = """
import os, harness
SEED = int(os.environ["SEED"])

@harness.scorer("weight", better="higher")
def weight(samples, scoring):
    return [1] * len(samples)

def main():
    return harness.run(method="constant", task="sample", limit=3, judge="none", scorers=["weight"], seed=SEED)
"""


def test_a_scripts_scorer_stays_the_same_under_another_seed_or_an_edit_that_has_not_run(monkeypatch):
    def imported(seed):
        monkeypatch.setenv("SEED", seed)
        sys.modules.pop("script", None)
        return importlib.import_module("script").main

    Path("script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(Path.cwd())
    first, running = imported("0")(), imported("1")
    Path("script.py").write_text(SCRIPT.replace("[1]", "[22]"))
    one, two, edited = (each.metrics["weight"] for each in (first, running(), imported("1")()))
    assert (one.signature == two.signature != edited.signature, edited.value) == (True, 22)


def test_seeds_that_call_no_model_still_show_their_cost_and_fallbacks(cli):
    Path("mine.py").write_text(METHOD.replace("(await ctx.generate({prompt})).text", "''").format(top=""))
    run("."), run(".", seed=1)
    assert cli("leaderboard runs --format md").out.count("| 100 |") == 1


def test_an_edited_back_end_is_not_answered_from_the_cache():
    for count, text in enumerate(("a", "a b"), 1):
        write(BACKEND, "'a'", {}, text)
        assert words(run(model="fixed:x")) == count


def test_checkpoints_of_two_versions_of_a_trainer_are_not_seeds():
    results = []
    for seed, text in enumerate(("a", "a", "a b")):
        write(TRAINER, "'a'", {"lesson.txt": text})
        trained = run(method="copied", seed=seed)
        assert words(trained) == len(text.split())
        results.append(run(method="copied", checkpoint=trained.folder, seed=seed))
    assert rows(*results) == [0, 0, 1]


def test_a_changed_definition_of_a_label_makes_a_new_run(monkeypatch):
    first = run(None, method="direct")
    question = TASKS.get("sample").load.__globals__["STRATEGIES"][0]
    monkeypatch.setattr(question, "definition", "ask anything")
    assert run(None, method="direct").folder != first.folder


CELL = """
import harness

@harness.method("mine")
async def mine(turn, ctx):
    draft = await ctx.generate("Hello")
    return harness.Reply((await ctx.generate(other_cell(draft.text))).text)
"""


def test_a_notebooks_method_is_asked_again_since_any_cell_may_have_changed():
    exec(CELL, notebook := {"__name__": "notebook", "other_cell": lambda text: text})
    first = run(None)
    assert (run(None).folder, REQUESTS["echo"]) == (first.folder, [])
    assert rows(first, run(None, seed=1)) == [0, 0]
    notebook["other_cell"] = lambda text: f"{text} again"
    other_seed, second = run(None, seed=2), run(None)
    assert (words(first), words(second)) == (1, 2)
    assert rows(first, second, other_seed) == [0, 1, 1]
    with pytest.raises(ConfigError, match="now asks or answers otherwise"):
        run(None, out=first.folder)


@pytest.mark.parametrize("flags", [{"judge": "vowels"}, {"out": "elsewhere/run"}])
def test_a_notebooks_versions_are_not_seeds_when_scored_otherwise_or_kept_apart(flags):
    exec(CELL, notebook := {"__name__": "notebook", "other_cell": lambda text: text})
    first = run(None)
    notebook["other_cell"] = lambda text: f"{text} again"
    assert rows(first, run(None, seed=1, **flags)) == [0, 1]


def test_a_built_in_prompt_that_is_replaced_in_memory_makes_a_new_run(monkeypatch):
    first = run(None, method="direct")
    monkeypatch.setattr("harness.methods._prompts.LENGTH", "Be brief.")
    assert rows(first, run(None, method="direct")) == [0, 1]


HASHES = """
from harness.core.fingerprint.built_in import _files, _read, built_in_code
from pathlib import Path
import json, sys

def hashed(edits):
    for name, old, new in edits:
        (path := Path("harness", name)).touch()
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
    _files.cache_clear(), _read.cache_clear()
    return [built_in_code([f"harness.methods.{name}", "harness.runs.conversations"]) for name in ("direct", "sot")]

print(json.dumps([hashed(edits) for edits in json.loads(sys.argv[1])]))
"""


def test_our_prompts_and_logic_count_but_not_moves_comments_or_errors():
    shutil.copytree(ROOT / "harness", "harness", ignore=shutil.ignore_patterns("__pycache__"))
    moved = 'ASKING, ADVISING = "How did that start?", "A short walk might help."\n'
    harmless = [
        ("methods/direct.py", moved, "from harness.methods._moved import ADVISING, ASKING  # elsewhere now\n"),
        ("methods/_moved.py", "", f'"""A new home."""\n{moved}'),
        ("engine/context.py", "A prompt needs at least one message.", "Give a message."),
        ("cli/chat.py", "you> ", "me> "),
    ]
    prompt = [("methods/direct.py", "These examples show", "These cases show")]
    logic = [("engine/window.py", "sum(costs[omitted:]) > budget", "sum(costs[omitted:]) >= budget")]
    steps = json.dumps([[], harmless, prompt, logic])
    done = subprocess.run(
        [sys.executable, "-c", HASHES, steps], capture_output=True, text=True, env=os.environ | {"PYTHONPATH": "."}
    )
    released, tidied, reworded, rewritten = json.loads(done.stdout or pytest.fail(done.stderr))
    assert released == tidied
    assert [a == b for a, b in zip(tidied, reworded, strict=True)] == [False, True]
    assert not set(reworded) & set(rewritten)


def test_a_half_finished_run_of_other_built_in_code_is_left_as_it_is(monkeypatch, capsys):
    first = run(None, method="direct")
    (first.folder / "metrics.json").unlink()
    before = files(first.folder)
    monkeypatch.setattr("harness.methods.direct.BY_EXAMPLE", "An upgrade's wording. {examples}")
    assert run(None, method="direct").folder != first.folder
    assert f"{first.folder} stays as it is: the harness's prompts or logic have changed" in capsys.readouterr().err
    with pytest.raises(ConfigError, match="finish it with the code that began it"):
        run(None, method="direct", out=first.folder)
    assert files(first.folder) == before


def test_the_hash_of_source_is_pinned_so_that_no_version_of_python_changes_it():
    source = "async def f(a, /, b=1, *c):\n    return f'{a!r:>9} x', [*c], None"
    assert digest(outline(ast.parse(source)))[:12] == "77b4fbaac150"


@pytest.mark.parametrize("unread", [{"unsure"}, {"", "Questionnaire"}])
def test_a_strategy_that_is_missing_on_some_turns_is_a_fallback(unread):
    answers = iter([*unread, *["Question"] * 3])

    @harness.method("mine")
    async def mine(turn, ctx):
        return harness.Reply("Why?", harness.match_label(next(answers), turn.strategies))

    result = run(None)
    assert result.flags == dict.fromkeys(("fallback", "invalid_strategy"), len(unread))
    assert sum("fallback" in line["flags"] for line in read_lines(result.folder / "samples.jsonl")) == len(unread)
