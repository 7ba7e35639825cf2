"""Give one of lm-eval's models the prompts and the end of turn that our own back ends give it."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.nn.chat import ChatTokenizer


def is_kind(kind: type, names: Collection[str]) -> bool:
    """By name, since importing one of lm-eval's classes needs all that it depends on."""
    return any(ancestor.__name__ in names for ancestor in kind.__mro__)


def chat_of(model: Any) -> "ChatTokenizer | None":
    """The model's tokenizer under our rules, unless the model takes messages.

    lm-eval's own templating prints today's date, drops a system text that has no role, and truncates from the left.
    """
    takes_text = getattr(model, "tokenized_requests", True) and getattr(model, "tokenizer_backend", "") != "remote"
    if not (takes_text and hasattr(getattr(model, "tokenizer", None), "apply_chat_template")):
        return None

    from harness.nn.chat import ChatTokenizer

    _mend_mistral_tokenizer(model)
    variables = getattr(model, "chat_template_args", None) or {}
    thinking = bool(getattr(model, "enable_thinking", None) or variables.get("enable_thinking"))
    listed = model.model.generation_config.eos_token_id if is_kind(type(model), {"HFLM"}) else None
    return ChatTokenizer(model.tokenizer, model.max_length, thinking, listed_ends=listed, variables=variables)


def end_settings(model: Any, chat: "ChatTokenizer") -> dict[str, list[int]]:
    """The generation setting that stops the model at its template's end of turn."""
    names = {"HFLM": "eos_token_id", "VLLM": "stop_token_ids"}
    return {name: sorted(chat.end_tokens) for kind, name in names.items() if is_kind(type(model), {kind})}


def _mend_mistral_tokenizer(model: Any) -> None:
    """lm-eval cannot be asked to load Mistral's files in the way that gives the right token ids."""
    from harness.nn import mistral
    from harness.nn.chat import load_tokenizer

    theirs = model.tokenizer
    if is_kind(type(theirs), {"MistralCommonBackend", "MistralTokenizer"}) or mistral.splits_words_wrongly(theirs):
        location, revision = _tokenizer_source(model)
        model.tokenizer = load_tokenizer(location, revision=revision)
        model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    elif hasattr(theirs, "init_kwargs"):
        mistral.supply_template(theirs)


def _tokenizer_source(model: Any) -> tuple[str, str | None]:
    if is_kind(type(model), {"HFLM"}):
        return model.tokenizer.name_or_path or model.model.name_or_path, model.revision
    if is_kind(type(model), {"VLLM"}):
        return model.model_args["tokenizer"] or model.model_args["model"], model.model_args["revision"]
    return model.tokenizer.name_or_path or model.model, None
