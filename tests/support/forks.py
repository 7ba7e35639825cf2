"""Run a program in a process of its own. Each is forked from one that has imported torch already."""

import gc
import multiprocessing.forkserver
import os
import runpy
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest.mock import patch

PRELOADED = [
    "peft",
    "scipy.special",
    "transformers.models.llama.modeling_llama",
    "harness.nn",
    "harness.cli.commands",
    "nltk",
    "openai",
    "pytest",
    "tests.support.preloaded",
]

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(PRELOADED)


def _main(module, arguments, folder, environment, out, err):
    gc.freeze()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, out), (sys.stderr, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream.fileno())
    sys.path.insert(0, str(folder))
    sys.argv = [module, *map(str, arguments)]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def start(module, arguments, folder, out, err, **variables):
    """Begin `python -m MODULE ARGUMENTS` in a folder, and append its output to two files.

    A variable that Python or a preloaded library reads as it starts, such as PYTHONPATH, has no effect.
    """
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2])):  # so that the server finds `tests`
        multiprocessing.forkserver.ensure_running()
    process = processes.Process(target=_main, args=(module, arguments, folder, os.environ | variables, out, err))
    process.start()
    return process


def run_module(module, *arguments):
    """What `subprocess.run` gives for `python -m MODULE ARGUMENTS`."""
    with TemporaryDirectory() as logs:
        out, err = Path(logs, "out"), Path(logs, "err")
        process = start(module, arguments, Path.cwd(), out, err)
        process.join()
        return CompletedProcess([module, *arguments], process.exitcode, out.read_text(), err.read_text())
