"""Run the command in a process that can be killed. Each is forked from one that has imported torch already."""

import asyncio
import multiprocessing
import os
import sys
import time

from harness import Backend, Completion, backend, derive_seed
from harness.cli.main import main
from tests.support.scripted import prompt_of, verdict

PRELOADED = [
    "peft",
    "scipy.special",
    "transformers.models.llama.modeling_llama",
    "harness.nn",
    "harness.cli.commands",
    "nltk",
    __name__,
]

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(PRELOADED)


@backend("dawdling")
class Dawdling(Backend):
    """A judge whose answers arrive one by one, so that a kill can fall between them."""

    async def generate(self, request):
        draw = derive_seed(prompt_of(request))
        await asyncio.sleep(draw % 100 / 400)
        grades = verdict(*(draw >> place & 1 for place in range(5)))
        return Completion(f"{grades}\nJUDGE: [[{'ABC'[draw % 3]}]]", 9)


def _command(folder, arguments):
    os.chdir(folder)
    os.environ["HARNESS_CACHE"] = str(folder / "cache")
    sys.stdout = sys.stderr = (folder / "output.txt").open("a", buffering=1)
    sys.argv = ["harness", *map(str, arguments)]
    main()


def run_until(folder, arguments, seconds=None):
    """How long the command took, or None if it was killed after `seconds`."""
    folder.mkdir(exist_ok=True)
    process = processes.Process(target=_command, args=(folder, arguments))
    process.start()
    started = time.monotonic()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode <= 0, (folder / "output.txt").read_text()
    return None if process.exitcode else time.monotonic() - started
