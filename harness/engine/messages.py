"""Reshape chat messages for templates and servers that insist on strict turns. No text is lost."""

from collections.abc import Sequence

from harness.core.records import Message

# A checkpoint is evaluated under the format that it was trained on. Format 1 leaves a harmony model's final channel
# unopened, takes Mistral's tokenizer files as transformers reads them, and has its own wording of the forms.
PROMPT_FORMAT = 2

OPENING = "(The conversation begins.)"
CONTINUE = "(Go on: add your next message.)"


def alternate(messages: Sequence[Message]) -> list[Message]:
    """Join repeated speakers, and make the user speak first and last."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1]["content"] += f"\n\n{message['content']}"
            continue
        if message["role"] == "assistant" and (not joined or joined[-1]["role"] == "system"):
            joined.append(Message(role="user", content=OPENING))
        joined.append(Message(role=message["role"], content=message["content"]))
    if joined[-1]["role"] != "user":
        joined.append(Message(role="user", content=OPENING if joined[-1]["role"] == "system" else CONTINUE))
    return joined


def fold_system(messages: Sequence[Message]) -> list[Message]:
    """Move system text into the user's message, for templates that have no system role."""
    return alternate(
        [
            Message(role="user", content=message["content"]) if message["role"] == "system" else message
            for message in messages
        ]
    )


def as_plain_text(messages: Sequence[Message]) -> str:
    """For a model without a chat template."""
    lines = (f"{message['role'].capitalize()}: {message['content']}\n" for message in alternate(messages))
    return "".join(lines) + "Assistant:"
