"""Small finished runs, and judges with a known taste."""

import re

import harness
from harness.core.hashing import derive_seed
from tests.support.scripted import prompt_of, script

STRATEGIES = ("Question", "Information", "Others")
REPLIES = ("How do you feel about that?", "I am sorry to hear that.", "That is hard, and you could talk to a friend.")


def varied(request):
    """An answer that depends on the prompt and the seed."""
    draw = derive_seed(prompt_of(request), request.sampling.seed)
    return f"Strategy: {STRATEGIES[draw % 3]}\nResponse: {REPLIES[draw // 3 % 3]}"


def run(name, /, answer=varied, **flags):
    usual = {"method": "direct", "task": "sample", "judge": "none", "out": f"runs/{name}", "name": name}
    return harness.run(**{"model": script(name, answer)} | usual | flags)


def saying(name, text, **flags):
    return run(name, f"Strategy: Question\nResponse: {text}", **flags)


def shown(request):
    """The replies that a judge was shown, in order."""
    return re.findall(r"<reply>\n(.*?)\n</reply>", prompt_of(request), re.DOTALL)


def prefers_longer(request):
    first, second = map(len, shown(request))
    return f"One says more.\nJUDGE: [[{'A' if first > second else 'B' if second > first else 'C'}]]"


def as_trained_on(folder, reward):
    """Make a run claim a training reward, as a trained run's provenance does."""
    path = folder / "config.json"
    path.write_text(path.read_text().replace('"reward": null', f'"reward": "{reward}#00000000"'))
