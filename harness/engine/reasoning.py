"""Keep a reasoning model's thoughts apart from its reply, whichever back end it runs on."""

import re
from dataclasses import replace

from harness.engine.requests import Sampling
from harness.records import Completion

OPENERS = ("<think>", "<thinking>", "[THINK]")
CLOSERS = ("</think>", "</thinking>", "[/THINK]")

_OPENER, _CLOSER = (f"(?:{'|'.join(map(re.escape, markers))})" for markers in (OPENERS, CLOSERS))
_BLOCK = re.compile(rf"{_OPENER}(.*?)(?:{_CLOSER}\s*|\Z)", re.DOTALL)


def split_reasoning(done: Completion, sampling: Sampling) -> Completion:
    """Move the thoughts to `reasoning`, and apply the stop strings to what is left.

    A closing marker is enough, since some templates write the opening one. An unclosed block runs to the end.
    """
    parts = _BLOCK.split(done.text)
    *opened_earlier, reply = re.split(_CLOSER, "".join(parts[::2]))
    if thoughts := [*opened_earlier, *parts[1::2]]:
        reasoning = (done.reasoning + "\n".join(thoughts)).strip() or ("" if reply.strip() else done.text.strip())
        done = replace(done, reasoning=reasoning, text=reply.lstrip())
    kept = sampling.before_stop(done.text)
    return done if kept == done.text else replace(done, text=kept, stop_reason="stop")


def left_open(prompt: str) -> str:
    """The marker with which a rendered prompt starts a reasoning block for the model, if it does."""
    return next((marker for marker in OPENERS if prompt.rstrip().endswith(marker)), "")


def ended_while_thinking(done: Completion) -> bool:
    return bool(done.reasoning) and not done.text.strip()
