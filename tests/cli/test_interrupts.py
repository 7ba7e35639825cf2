"""Ctrl-C before a command has begun its work."""

import subprocess
import sys

import pytest

INTERRUPT_AN_IMPORT = """
import os, runpy, signal, sys

module = sys.argv.pop(1)
sys.addaudithook(lambda event, given: event == "import" and given[0] == module and os.kill(os.getpid(), signal.SIGINT))
runpy.run_module("harness", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["importlib.metadata", "typer", "pydantic", "numpy"])
def test_ctrl_c_during_the_imports_gives_the_usual_message(module):
    words = [sys.executable, "-c", INTERRUPT_AN_IMPORT, module, "run", "--method", "previous", "--task", "sample"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "\nInterrupted. Run the same command again to resume.\n")
