"""Turn chat messages into the token ids that a model expects. Generation and training both use this."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from harness.engine.messages import alternate, fold_system
from harness.errors import CallError
from harness.records import Message

PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}\n{% endfor %}Assistant:"
)
# Some templates print today's date, which would change every prompt overnight.
TEMPLATE_DATE = "26 Jul 2024"


class ChatTokenizer:
    """A tokenizer with its chat template and the model's context window."""

    def __init__(self, tokenizer: Any, window: int) -> None:
        self.tokenizer = tokenizer
        self.window = window

    def tokens(self, text: str) -> list[int]:
        """Encode text as it stands. Templates write their own first token, so none is added."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def prompt(self, messages: Sequence[Message], reserve: int, prefill: str = "") -> tuple[list[int], bool]:
        """Encode a prompt that leaves `reserve` tokens free, and say whether old messages had to go."""
        kept = list(messages)
        oldest = int(kept[0]["role"] == "system")
        while True:
            chat = alternate(kept)
            ids = self.tokens(self._render(chat if self._has_system_role else fold_system(chat)) + prefill)
            if len(ids) + reserve <= self.window:
                return ids, len(kept) < len(messages)
            if all(message["role"] == "user" for message in kept[oldest:]) or len(kept) == oldest + 1:
                raise CallError(
                    f"A prompt of {len(ids)} tokens and a reply of {reserve} do not fit the model's window of "
                    f"{self.window}, even without history. Allow the reply fewer tokens, or use another model."
                )
            del kept[oldest]

    def _render(self, messages: Sequence[Message]) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                list(messages),
                chat_template=None if self.tokenizer.chat_template else PLAIN_TEMPLATE,
                tokenize=False,
                add_generation_prompt=True,
                date_string=TEMPLATE_DATE,
            )
        )

    @cached_property
    def _has_system_role(self) -> bool:
        """Templates without one either raise or drop the text silently."""
        probe = [Message(role="system", content="system-probe"), Message(role="user", content="Hello")]
        try:
            return "system-probe" in self._render(probe)
        except TemplateError:
            return False
