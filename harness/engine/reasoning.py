"""Keep a reasoning model's thoughts apart from its reply, whichever back end it runs on."""

import re
from dataclasses import replace

from harness.engine.requests import Sampling
from harness.records import Completion

OPENERS = ("<think>", "<thinking>", "[THINK]")
CLOSERS = ("</think>", "</thinking>", "[/THINK]")

_OPENER = re.compile(rf"\s*(?:{'|'.join(map(re.escape, OPENERS))})")
_THROUGH_CLOSER = re.compile(rf"(.*)(?:{'|'.join(map(re.escape, CLOSERS))})\s*", re.DOTALL)


def split_reasoning(done: Completion, sampling: Sampling) -> Completion:
    """Move the thoughts to `reasoning`, and apply the stop strings to what is left.

    A closing marker is enough, since some templates write the opening one. An unclosed block leaves no reply.
    """
    opener = _OPENER.match(done.text)
    text = done.text[opener.end() :] if opener else done.text
    if closed := _THROUGH_CLOSER.match(text):
        done = replace(done, reasoning=(done.reasoning + closed[1]).strip(), text=text[closed.end() :])
    elif opener:
        done = replace(done, reasoning=(done.reasoning + text).strip() or opener[0].strip(), text="")
    kept = sampling.before_stop(done.text)
    return done if kept == done.text else replace(done, text=kept, stop_reason="stop")


def ended_while_thinking(done: Completion) -> bool:
    return bool(done.reasoning) and not done.text.strip()
