"""Turn chat messages into the token ids that a model expects. Generation and training both use this."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoTokenizer,
    GenerationConfig,
)

from harness.core.errors import CallError
from harness.core.records import Message
from harness.engine.messages import PROMPT_FORMAT, alternate, fold_system
from harness.engine.reasoning import CHANNELS, CLOSER_OF, FINAL_CHANNEL, is_block_marker, left_open
from harness.nn import mistral
from harness.nn.grammar import Grammars
from harness.nn.loading import require_vocabulary

PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}\n{% endfor %}Assistant:"
)

# Some templates print today's date, which would change every prompt overnight.
TEMPLATE_DATE = datetime(2024, 7, 26)
# transformers passes only plain data to a template, so its clock is replaced by a macro of the same name.
_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, value in date_codes.items() %}{% set date.text = date.text.replace(code, value) %}{% endfor %}"
    "{{ date.text }}{% endmacro %}{{ '' }}"
)

_QUESTION = Message(role="user", content="question-probe")
_ANSWER = Message(role="assistant", content="answer-probe")
_SPECIAL = "\0"
_CHANNEL_HEADER = re.compile(rf"({_SPECIAL}assistant)?{_SPECIAL}({CHANNELS})(?: [^{_SPECIAL}]*)?(?:{_SPECIAL}|\Z)")


class ChatTokenizer:
    """A tokenizer with its chat template and the model's context window.

    `listed_ends` are the end tokens that the model's files name. `variables` go to the template.
    """

    def __init__(
        self,
        tokenizer: Any,
        window: int,
        thinking: bool = False,
        *,
        listed_ends: int | Collection[int] | None = None,
        variables: Mapping[str, Any] | None = None,
        prompt_format: int = PROMPT_FORMAT,
    ) -> None:
        self.tokenizer = tokenizer
        self.window = window
        self._thinking = thinking
        listed = [listed_ends] if isinstance(listed_ends, int) else listed_ends or []
        self._listed_ends = frozenset({*listed, tokenizer.eos_token_id} - {None})
        self._variables = dict(variables or {})
        self._prompt_format = prompt_format

    @classmethod
    def load(
        cls,
        location: str,
        revision: str | None,
        thinking: bool = False,
        trust_remote_code: bool = False,
        prompt_format: int = PROMPT_FORMAT,
        adapter: Path | None = None,
    ) -> "ChatTokenizer":
        """Load a model's tokenizer and window, but not its weights. An adapter's own tokenizer comes first."""
        pinned: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        config = AutoConfig.from_pretrained(location, **pinned)
        if any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ()):
            raise ValueError("it is a sequence classifier. As a reward or a judge, write it as classifier:NAME.")
        if not _continues_text(config):
            raise ValueError(f"it is a {config.model_type} model, not a causal language model.")
        # Models without positions, such as Mamba, state no limit.
        window = getattr(config.get_text_config(), "max_position_embeddings", None) or 2**20
        try:
            defaults = GenerationConfig.from_pretrained(location, revision=revision or "main")
        except OSError:  # the file is optional
            defaults = GenerationConfig.from_model_config(config)
        has_own = adapter is not None and (adapter / "tokenizer_config.json").is_file()
        tokenizer = load_tokenizer(str(adapter) if has_own else location, prompt_format, **pinned)
        return cls(tokenizer, window, thinking, listed_ends=defaults.eos_token_id, prompt_format=prompt_format)

    def describe(self) -> dict[str, Any]:
        """What we add to the model's own files, and what therefore belongs in the cache's key. Usually nothing."""
        on_another_day = self._template([_QUESTION], date_codes=_date_codes(datetime(2025, 8, 27)))
        unlisted = sorted(self.end_tokens - self._listed_ends)
        found = {
            "date": on_another_day != self._template([_QUESTION]) and f"{TEMPLATE_DATE:%Y-%m-%d}",
            "end_of_turn": "".join(self.tokenizer.convert_ids_to_tokens(unlisted)),
            "thinks_first": self.thinks,
            "reply_header": self._final_channel,
            "thought_markers": sorted(filter(is_block_marker, self._special.values())),
            "channels": self._has_channels,
            "mistral_tokens": mistral.is_mended(self.tokenizer),
        }
        return {key: value for key, value in found.items() if value}

    @cached_property
    def opening(self) -> str:
        """The reasoning marker that the template leaves open, or nothing."""
        return left_open(self._render([_QUESTION]))

    @property
    def thinks(self) -> bool:
        """Whether an answer starts with thoughts, so that it cannot be started for the model."""
        return self._thinking or bool(self.opening)

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """The tokens that end an answer: those that the model's files list, and the template's own end of turn."""
        return self._listed_ends | frozenset(self._unambiguous_closers[:1])

    @cached_property
    def grammars(self) -> Grammars | None:
        """None for a tokenizer that llguidance cannot read, such as one of whole words."""
        try:
            return Grammars(self.tokenizer, self.end_tokens)
        except ValueError:
            return None

    def tokens(self, text: str) -> list[int]:
        """Encode text as it stands. Templates write their own first token, so none is added."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def text(self, tokens: Sequence[int]) -> str:
        """Decode an answer without its special tokens, but with the markers that set its thoughts apart."""
        if present := self._unspoken.intersection(tokens):
            # A channel's header is known by its shape, whatever the special tokens around the name are called.
            names = "|".join(map(re.escape, self.tokenizer.convert_ids_to_tokens(sorted(present))))
            shape = re.sub(names, _SPECIAL, self.tokenizer.decode(list(tokens)))
            marked, headers = _CHANNEL_HEADER.subn(_standard_header, shape)
            if headers:
                return marked.replace(_SPECIAL, "")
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
                    f"{self.window}, even without history. Use a model with a longer window; on vLLM, max_model_len "
                    "sets it. For the responder, you can also lower decoding.max_tokens or, in training, "
                    "train.reply_tokens."
                )
            del kept[oldest]
        return kept, ids

    def prompt(self, messages: Sequence[Message], reserve: int, prefill: str = "") -> tuple[list[int], bool]:
        """Encode a prompt that leaves `reserve` tokens free, and say whether old messages had to go."""
        kept, ids = self.fit(messages, reserve, prefill)
        return ids, len(kept) < len(messages)

    def choice_prompt(self, messages: Sequence[Message], reserve: int) -> tuple[list[int], bool]:
        """`prompt`, but the next token always starts the reply, even for a model that would think first."""
        direct = self._without_thinking
        return direct.prompt(messages, reserve, CLOSER_OF.get(direct.opening, ""))

    def continued(self, messages: Sequence[Message], opening: str, text: str) -> tuple[list[int], list[int]]:
        """The ids of a prompt whose answer has begun with `opening`, and of `text` as it would follow."""
        kept, prompt = self.fit(messages, len(alone := self.tokens(text)), opening)
        whole = self.tokens(self.render(kept) + opening + text)
        return prompt, whole[len(prompt) :] if whole[: len(prompt)] == prompt else alone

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

    @cached_property
    def end_of_turn(self) -> int:
        """The token with which the template closes an answer. Some models' end of text is another."""
        likeliest = [*self._between_turns, *self._unambiguous_closers, self.tokenizer.eos_token_id]
        return int(next(token for token in [*likeliest, *sorted(self.end_tokens)] if token in self.end_tokens))

    def _render(self, messages: Sequence[Message]) -> str:
        return self._template(messages) + self._final_channel

    def _template(self, messages: Sequence[Mapping[str, Any]], **changed: Any) -> str:
        usual = {"add_generation_prompt": True, "enable_thinking": self._thinking}
        return apply_template(self.tokenizer, messages, usual | self._variables | changed)

    def _around_answer(self, add_generation_prompt: bool = False, **fields: str) -> tuple[str, str]:
        """What the template writes between a question and the last answer, and after that answer."""
        try:
            text = self._template([_QUESTION, {**_ANSWER, **fields}], add_generation_prompt=add_generation_prompt)
        except TemplateError:  # some insist that the user speaks last
            return "", ""
        before, found, after = text.partition(_QUESTION["content"])[2].partition(_ANSWER["content"])
        return (before, after) if found else ("", "")

    @cached_property
    def _final_channel(self) -> str:
        """The header of a reply in the harmony format. Its template cannot turn thinking off, but this does."""
        if self._thinking or self._prompt_format < 2:
            return ""
        cue, before = self._template([_QUESTION]).partition(_QUESTION["content"])[2], self._around_answer()[0]
        header = before.removeprefix(cue) if before.startswith(cue) else ""
        if header == "<|message|>" and self._has_channels:  # a template that leaves the channel out
            return FINAL_CHANNEL
        return header if re.search(r"\bfinal\b", header) else ""

    @cached_property
    def _between_turns(self) -> list[int]:
        """The tokens after an answer when the conversation goes on, so without any end of text."""
        return self.tokens(self._around_answer(add_generation_prompt=True)[1])

    @cached_property
    def _unambiguous_closers(self) -> list[int]:
        """The markers after an answer, the likeliest end of turn first, without any that may also close a thought."""
        thought = "thought-probe"
        after_thought = self._around_answer(False, thinking=thought, reasoning=thought, reasoning_content=thought)[0]
        within = self.tokens(after_thought.partition(thought)[2] + ("<|end|>" if self._has_channels else ""))
        added = self.tokenizer.added_tokens_decoder
        closers = [id for id in self.tokens(self._around_answer()[1]) if id in added and _is_marker(added[id])]
        return sorted(
            (id for id in closers if id not in within),
            key=lambda id: (id not in self._between_turns, id not in self._special),
        )

    @cached_property
    def _has_channels(self) -> bool:
        return "<|channel|>" in self.tokenizer.get_added_vocab()

    @cached_property
    def _without_thinking(self) -> "ChatTokenizer":
        return ChatTokenizer(self.tokenizer, self.window, variables=self._variables, prompt_format=self._prompt_format)

    @cached_property
    def _special(self) -> dict[int, str]:
        named = dict(zip(self.tokenizer.all_special_ids, self.tokenizer.all_special_tokens, strict=True))
        return named | {id: token.content for id, token in self.tokenizer.added_tokens_decoder.items() if token.special}

    @cached_property
    def _unspoken(self) -> frozenset[int]:
        """Special tokens and the end of turn, but for those that open or close a block of thoughts."""
        return self.end_tokens.union(id for id, token in self._special.items() if not is_block_marker(token))

    @cached_property
    def _has_system_role(self) -> bool:
        """Templates without one either raise or drop the text silently."""
        probe = [Message(role="system", content="system-probe"), Message(role="user", content="Hello")]
        try:
            return "system-probe" in self._template(probe)
        except TemplateError:
            return False


def apply_template(tokenizer: Any, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]) -> str:
    """The text of a chat under the tokenizer's template, on a date that never changes."""
    template: str = tokenizer.get_chat_template() if tokenizer.chat_template else PLAIN_TEMPLATE
    source = _CLOCK + template if "strftime_now" in template else template
    date = {"date_string": f"{TEMPLATE_DATE:%d %b %Y}", "date_codes": _date_codes(TEMPLATE_DATE)}
    given = {**date, **variables}
    return str(tokenizer.apply_chat_template(list(messages), chat_template=source, tokenize=False, **given))


def load_tokenizer(location: str, prompt_format: int = PROMPT_FORMAT, **pinned: Any) -> Any:
    # Given `mistral_common`, transformers would choose a tokenizer that encodes a template's markers as plain text.
    tokenizer = AutoTokenizer.from_pretrained(location, mistral_format=False, **pinned)
    require_vocabulary(tokenizer)
    if prompt_format < 2:
        return tokenizer
    if mistral.splits_words_wrongly(tokenizer):
        tokenizer = AutoTokenizer.from_pretrained(location, mistral_format=False, fix_mistral_regex=True, **pinned)
    mistral.supply_template(tokenizer)
    return tokenizer


def _continues_text(config: Any) -> bool:
    """A model that also reads images is a causal language model when it is given none."""
    kind = type(config)
    is_decoder = kind in MODEL_FOR_CAUSAL_LM_MAPPING and kind not in MODEL_FOR_MASKED_LM_MAPPING
    also_sees = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    return is_decoder or also_sees or "AutoModelForCausalLM" in getattr(config, "auto_map", ())


@cache
def _date_codes(day: datetime) -> dict[str, str]:
    """What each of strftime's codes stands for on that day."""
    unpadded = {"%-d": str(day.day), "%-m": str(day.month)}
    return unpadded | {f"%{code}": day.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTuwxXyYzZ"}


def _is_marker(token: Any) -> bool:
    """Fine-tunes often add their end of turn without calling it special. Some tokenizers add plain words too."""
    return bool(token.special or token.content.startswith(("<", "[")))


def _standard_header(header: re.Match[str]) -> str:
    return f"{'<|start|>assistant' if header[1] else ''}<|channel|>{header[2]}<|message|>"
