"""Run the command in a process that can be killed."""

import asyncio
import time

from harness import Backend, Completion, backend, derive_seed
from harness.cli.main import main
from tests.support.forks import start
from tests.support.scripted import prompt_of, verdict


@backend("dawdling")
class Dawdling(Backend):
    """A judge whose answers arrive one by one, so that a kill can fall between them."""

    async def generate(self, request):
        draw = derive_seed(prompt_of(request))
        await asyncio.sleep(draw % 100 / 400)
        grades = verdict(*(draw >> place & 1 for place in range(5)))
        return Completion(f"{grades}\nJUDGE: [[{'ABC'[draw % 3]}]]", 9)


def run_until(folder, arguments, seconds=None):
    """How long the command took, or None if it was killed after `seconds`."""
    folder.mkdir(exist_ok=True)
    output = folder / "output.txt"
    process = start("tests.support.killing", arguments, folder, output, output, HARNESS_CACHE=str(folder / "cache"))
    started = time.monotonic()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode <= 0, output.read_text()
    return None if process.exitcode else time.monotonic() - started


if __name__ == "__main__":
    main()
