"""Mistral's `tekken.json` tokenizers, made to give the token ids that Mistral's own library gives."""

import json
from pathlib import Path
from typing import Any

# Up to version 3, the system text opens the user's last message. Later versions have markers for it.
_SYSTEM_IN_LAST_MESSAGE = (
    "<s>{% for message in messages %}{% if message.role == 'user' %}[INST]"
    "{% if messages[0].role == 'system' and loop.last %}{{ messages[0].content + '\n\n' }}{% endif %}"
    "{{ message.content }}[/INST]{% elif message.role == 'assistant' %}{{ message.content }}</s>{% endif %}{% endfor %}"
)
_SYSTEM_MARKED = (
    "<s>{% for message in messages %}{% if message.role == 'system' %}[SYSTEM_PROMPT]{{ message.content }}"
    "[/SYSTEM_PROMPT]{% elif message.role == 'user' %}[INST]{{ message.content }}[/INST]"
    "{% else %}{{ message.content }}</s>{% endif %}{% endfor %}"
)


def splits_words_wrongly(tokenizer: Any) -> bool:
    """Some of Mistral's `tokenizer.json` files hold a wrong pattern, which transformers mends only if asked."""
    return _pattern_is_mended(tokenizer) is False and "[INST]" in tokenizer.get_added_vocab()


def is_mended(tokenizer: Any) -> bool:
    return bool(_pattern_is_mended(tokenizer)) or _is_tekken(tokenizer)


def _pattern_is_mended(tokenizer: Any) -> bool | None:
    """None unless transformers suspects the pattern."""
    return getattr(getattr(tokenizer, "backend_tokenizer", None), "fix_mistral_regex", None)


def _is_tekken(tokenizer: Any) -> bool:
    """Whether the tokenizer was read from `tekken.json` itself."""
    return Path(tokenizer.init_kwargs.get("vocab_file") or "").name == "tekken.json"


def supply_template(tokenizer: Any) -> None:
    """A model that ships only `tekken.json` has no template, since its format is written in Mistral's library."""
    if tokenizer.chat_template or not _is_tekken(tokenizer):
        return
    file = Path(tokenizer.init_kwargs["vocab_file"])
    version = int(json.loads(file.read_bytes())["config"]["version"].removeprefix("v"))
    tokenizer.chat_template = _SYSTEM_IN_LAST_MESSAGE if version <= 3 else _SYSTEM_MARKED
    tokenizer.bos_token, tokenizer.eos_token = "<s>", "</s>"
