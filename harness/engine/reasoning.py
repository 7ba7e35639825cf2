"""Keep a model's thoughts and markers apart from its reply, whichever back end or file the text comes from."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from harness.core.records import Completion
from harness.engine.requests import Sampling

BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",  # EXAONE Deep
    "<reasoning>": "</reasoning>",  # gpt-oss on Bedrock
    "[THINK]": "[/THINK]",  # Magistral
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<seed:think>": "</seed:think>",  # Seed-OSS
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
}
OPENERS = tuple(BLOCKS)
CLOSERS = (*BLOCKS.values(), "[BEGIN FINAL RESPONSE]")  # Apriel marks only where its thoughts end
# A server that does not know a model's end of turn passes it on as text, with whatever the model wrote next.
TURN_ENDS = (
    *("<end_of_turn>", "<turn|>", "<eos>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>"),
    *("<|end_of_text|>", "<|end|>", "<|return|>", "<|call|>", "<|end_of_turn|>", "<|END_OF_TURN_TOKEN|>"),
    *("<\uff5cend▁of▁sentence\uff5c>", "[|endofturn|]", "<seed:eos>", "<|user|>", "[END FINAL RESPONSE]"),
)
WRAPPERS = ("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|begin_of_solution|>", "<|end_of_solution|>", "<pad>")

# In gpt-oss's harmony format an answer is a series of messages, each in a channel, and only `final` is the reply.
CHANNELS = "analysis|commentary|final"
FINAL_CHANNEL = "<|channel|>final<|message|>"
CLOSER_OF = BLOCKS | {"<|channel|>analysis<|message|>": f"<|end|><|start|>assistant{FINAL_CHANNEL}"}


def _any_of(markers: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, markers))})"


_CLOSER = re.compile(_any_of(CLOSERS))
# Without its special tokens, Gemma 4's opening marker is a first line that says "thought".
_BLOCK = re.compile(rf"(?:{_any_of(OPENERS)}|\Athought\n)(.*?)(?:{_CLOSER.pattern}\s*|\Z)", re.DOTALL)
_TURN_END = re.compile(_any_of(TURN_ENDS))
_WRAPPER = re.compile(_any_of(WRAPPERS))
_HEADER = re.compile(
    r"(?P<next>(?:<\|end\|>\s*)?<\|start\|>assistant[^<]*|<\|end\|>\s*)?"
    r"<\|channel\|>(?P<channel>\w*)[^<]*(?:<\|constrain\|>[^<]*)?(?:<\|message\|>|\Z)"
)
# Without its special tokens, a header is glued to its neighbours, as no ordinary word is.
_STRIPPED_HEADER = re.compile(
    rf"(?:(?P<next>assistant)|\A\s*(?=(?:{CHANNELS})[A-Z]|analysis.*assistantfinal))(?P<channel>{CHANNELS})", re.DOTALL
)


class Parts(NamedTuple):
    reply: str
    thought: str


def reply_and_thought(text: str) -> Parts:
    """Split what a model wrote. Text without markers is all reply, and comes back unchanged.

    A closing marker is enough, since some templates write the opening one. An unclosed thought runs to the end.
    """
    reply, thoughts, _ = _split(text)
    return Parts(reply, "\n".join(thoughts).strip())


def split_reasoning(done: Completion, sampling: Sampling) -> Completion:
    """Move the thoughts to `reasoning`, drop the markers, and apply the stop strings to what is left."""
    reply, thoughts, has_ended = _split(done.text)
    if thoughts:
        # An opening marker alone still shows that the model ended while thinking.
        reasoning = (done.reasoning + "\n".join(thoughts)).strip() or ("" if reply.strip() else done.text.strip())
        done = replace(done, reasoning=reasoning)
    if has_ended and done.stop_reason == "length":  # only what followed the reply was cut off
        done = replace(done, stop_reason="end")
    kept = sampling.before_stop(reply)
    return replace(done, text=kept, stop_reason=done.stop_reason if kept == reply else "stop")


def left_open(prompt: str) -> str:
    """The marker with which a rendered prompt starts a reasoning block for the model, if it does."""
    return next((marker for marker in CLOSER_OF if prompt.rstrip().endswith(marker)), "")


def is_block_marker(token: str) -> bool:
    """Whether a special token opens or closes a block of thoughts. Gemma 4's opener is a token and then a word."""
    return token in CLOSERS or token in OPENERS or f"{token}thought" in OPENERS


def ended_while_thinking(done: Completion) -> bool:
    return bool(done.reasoning) and not done.text.strip()


def _split(text: str) -> tuple[str, list[str], bool]:
    """The reply, the thoughts, and whether a marker ended the reply."""
    final, other_channels = _final_channel(text)
    turn = _within_turn(final)
    parts = _BLOCK.split(turn)
    *opened_earlier, reply = _CLOSER.split("".join(parts[::2]))
    reply = _WRAPPER.sub("", reply)
    thoughts = [*other_channels, *opened_earlier, *parts[1::2]]
    return reply if reply == text else reply.lstrip(), thoughts, turn != final


def _final_channel(text: str) -> tuple[str, list[str]]:
    """The last message in the final channel, and all the others."""
    headers = list((_HEADER if "<|channel|>" in text else _STRIPPED_HEADER).finditer(text))
    if not headers:
        return text, []
    ends = [*(header.start() for header in headers[1:]), len(text)]
    messages = [text[header.end() : end] for header, end in zip(headers, ends, strict=True)]
    finals = [at for at, header in enumerate(headers) if header["channel"] == "final"]
    final = messages.pop(finals[-1]) if finals else ""
    thoughts = [_within_turn(message) for message in messages]
    lead, first = text[: headers[0].start()], headers[0]
    # Text before the first header is a thought if the prompt opened one, and otherwise the start of the reply.
    if finals and lead.strip() and (first["next"] or first["channel"] == "final"):
        return final, [lead, *thoughts]
    return lead + final, thoughts


def _within_turn(text: str) -> str:
    text = _TURN_END.split(text, maxsplit=1)[0]
    before, closer, _ = text.partition("</s>")
    if not closer or ("<s>" in before and not re.fullmatch(r"\s*<s>[^<]*</s>(?:\s|</s>|<pad>)*", text)):
        return text  # within a reply, the pair is HTML for struck-out text
    return before.replace("<s>", "")
