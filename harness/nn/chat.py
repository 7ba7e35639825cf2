"""Turn chat messages into the token ids that a model expects. Generation and training both use this."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING, AutoConfig, AutoTokenizer

from harness.engine.messages import alternate, fold_system
from harness.engine.reasoning import CLOSERS, OPENERS, left_open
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

    def __init__(self, tokenizer: Any, window: int, thinking: bool = False) -> None:
        self.tokenizer = tokenizer
        self.window = window
        self._thinking = thinking

    @classmethod
    def load(
        cls, location: str, revision: str | None, thinking: bool = False, trust_remote_code: bool = False
    ) -> "ChatTokenizer":
        """Load a model's tokenizer and window, but not its weights."""
        pinned: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        config = AutoConfig.from_pretrained(location, **pinned)
        is_causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and type(config) not in MODEL_FOR_MASKED_LM_MAPPING
        if not (is_causal or "AutoModelForCausalLM" in getattr(config, "auto_map", ())):
            raise ValueError(f"it is a {config.model_type} model, not a causal language model.")
        # Models without positions, such as Mamba, state no limit.
        window = getattr(config.get_text_config(), "max_position_embeddings", None) or 2**20
        return cls(AutoTokenizer.from_pretrained(location, **pinned), window, thinking)

    @cached_property
    def opening(self) -> str:
        """The reasoning marker that the template leaves open, or nothing."""
        return left_open(self._render([Message(role="user", content="Hello")]))

    def tokens(self, text: str) -> list[int]:
        """Encode text as it stands. Templates write their own first token, so none is added."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode([token for token in tokens if token not in self._unspoken]))

    def render(self, messages: Sequence[Message]) -> str:
        chat = alternate(messages)
        return self._render(chat if self._has_system_role else fold_system(chat))

    def fit(self, messages: Sequence[Message], reserve: int, prefill: str = "") -> tuple[list[Message], list[int]]:
        """The newest messages that leave `reserve` tokens free, and their token ids."""
        kept = list(messages)
        oldest = int(kept[0]["role"] == "system")
        while len(ids := self.tokens(self.render(kept) + prefill)) + reserve > self.window:
            if all(message["role"] == "user" for message in kept[oldest:]) or len(kept) == oldest + 1:
                raise CallError(
                    f"A prompt of {len(ids)} tokens and a reply of {reserve} do not fit the model's window of "
                    f"{self.window}, even without history. Allow the reply fewer tokens, or use another model."
                )
            del kept[oldest]
        return kept, ids

    def prompt(self, messages: Sequence[Message], reserve: int, prefill: str = "") -> tuple[list[int], bool]:
        """Encode a prompt that leaves `reserve` tokens free, and say whether old messages had to go."""
        kept, ids = self.fit(messages, reserve, prefill)
        return ids, len(kept) < len(messages)

    def answered(
        self, messages: Sequence[Message], answer: str, reserve: int, prefill: str
    ) -> tuple[list[int], list[int]]:
        """The ids of a prompt and of its answer. They pass through the ids that evaluation sends with `prefill`."""
        prefill = prefill if answer.startswith(prefill) else ""
        kept, prompt = self.fit(messages, reserve)
        text = self.render(kept)
        started, whole = self.tokens(text + prefill) if prefill else prompt, self.tokens(text + answer)
        if whole[: len(started)] != started:
            whole = started + self.tokens(answer.removeprefix(prefill))
        shared = next((at for at, token in enumerate(prompt) if whole[at : at + 1] != [token]), len(prompt))
        return whole[:shared], whole[shared:]

    def end_of_turn(self, end_tokens: Collection[int]) -> int:
        """The token with which the template closes an answer. Some models' end of text is another."""
        chat = [Message(role="user", content="Hello"), Message(role="assistant", content="answer-probe")]
        closing = self.tokens(self._render(chat).rpartition("answer-probe")[2])
        return int(next((token for token in closing if token in end_tokens), self.tokenizer.eos_token_id))

    def _render(self, messages: Sequence[Message]) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                list(messages),
                chat_template=None if self.tokenizer.chat_template else PLAIN_TEMPLATE,
                tokenize=False,
                add_generation_prompt=True,
                date_string=TEMPLATE_DATE,
                enable_thinking=self._thinking,
            )
        )

    @cached_property
    def _unspoken(self) -> frozenset[int]:
        """Special tokens, but for those that mark reasoning."""
        added = self.tokenizer.added_tokens_decoder
        special = {*self.tokenizer.all_special_ids, *(id for id, token in added.items() if token.special)}
        return frozenset(special - {id for id, token in added.items() if token.content in (*OPENERS, *CLOSERS)})

    @cached_property
    def _has_system_role(self) -> bool:
        """Templates without one either raise or drop the text silently."""
        probe = [Message(role="system", content="system-probe"), Message(role="user", content="Hello")]
        try:
            return "system-probe" in self._render(probe)
        except TemplateError:
            return False
