"""Load a model whole or not at all. Left alone, transformers makes up any tensor that the files lack."""

import re
from collections.abc import Collection
from typing import Any

import torch
from torch import nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

NAMED_TENSORS = 3
FLOATS = (torch.float32, torch.bfloat16, torch.float16)


class BrokenWeights(ValueError):
    """The files do not hold the model that their configuration describes."""


def language_model_class(config: Any) -> Any:
    is_causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in getattr(config, "auto_map", ())
    return AutoModelForCausalLM if is_causal else AutoModelForImageTextToText


def skeleton(location: str, revision: str | None, trust_remote_code: bool, kind: Any = None) -> Any:
    """A model's modules without their weights. It is a language model unless `kind` is another auto class."""
    config = AutoConfig.from_pretrained(location, revision=revision, trust_remote_code=trust_remote_code)
    with torch.device("meta"):
        return (kind or language_model_class(config)).from_config(config, trust_remote_code=trust_remote_code)


def text_body(model: Any) -> Any:
    """The layers that text passes through, without the head or any tower for images or sound."""
    return getattr(model.base_model, "language_model", model.base_model)


def prefix_of(part: nn.Module, model: nn.Module) -> str:
    """How the names of a part's tensors begin."""
    return next(f"{name}.".lstrip(".") for name, module in model.named_modules() if module is part)


def unread_prefixes(model: Any) -> tuple[str, ...]:
    """The parts that we never read: towers for images or sound, and the pooler of an encoder without a head."""
    body, parts = text_body(model), dict(model.base_model.named_children())
    towers = [part for part in parts.values() if part is not body] if body is not model.base_model else []
    pooler = parts.get("pooler") if model.base_model is model else None
    return tuple(prefix_of(part, model) for part in [*towers, pooler] if part is not None)


def load_whole(kind: Any, location: str, **arguments: Any) -> Any:
    """`kind.from_pretrained`, from safetensors only, with every tensor that text passes through present and finite."""
    model = _load(kind, location, **arguments)
    require_finite(model)
    return model


def check_files(kind: Any, location: str, **pinned: Any) -> None:
    """Refuse early what `load_whole` would, by the names and shapes alone, if the files are on this machine."""
    try:
        _load(kind, location, device_map="meta", local_files_only=True, use_kernels=False, **pinned)
    except BrokenWeights:
        raise
    except Exception:  # not downloaded yet, or in need of a real device: loading will tell
        return


def require_finite(model: nn.Module) -> None:
    weights = {name: weight for name, weight in model.named_parameters() if weight.dtype in FLOATS and weight.numel()}
    broken = [name for name, weight in weights.items() if not torch.stack(weight.detach().aminmax()).isfinite().all()]
    if broken:
        narrow = any(weights[name].dtype == torch.float16 for name in broken)
        raise BrokenWeights(
            f"it holds a NaN or an infinity in {some(broken)}. "
            + ("They may not fit float16: add --set models.ROLE.dtype=bfloat16. Otherwise its" if narrow else "Its")
            + " training diverged or its files are damaged, so use an earlier checkpoint or a fresh copy."
        )


def require_vocabulary(tokenizer: Any) -> None:
    """Without its files, transformers makes a tokenizer of special tokens alone, which reads all texts alike."""
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) <= 1:  # some also get a mark for the start of a word
        raise BrokenWeights("it has no tokenizer. Save its tokenizer in the same folder, with save_pretrained.")


def require_match(missing: Collection[str], misshapen: Collection[str], unused: Collection[str], advice: str) -> None:
    found = {"lack {}": missing, "give another shape to {}": misshapen, "hold {}, which nothing uses": unused}
    if problems := [wording.format(some(names)) for wording, names in found.items() if names]:
        raise BrokenWeights(f"its files {'; they '.join(problems)}. {advice}")


def some(names: Collection[str]) -> str:
    first = sorted(names)[:NAMED_TENSORS]
    return ", ".join(first) + (f" and {len(names) - len(first):,} more" if len(names) > len(first) else "")


def _load(kind: Any, location: str, **arguments: Any) -> Any:
    model, report = kind.from_pretrained(
        location, use_safetensors=True, output_loading_info=True, ignore_mismatched_sizes=True, **arguments
    )
    unread = unread_prefixes(model)
    missing = [name for name in report["missing_keys"] if not name.startswith(unread)]
    misshapen = [name for name, *_ in report["mismatched_keys"] if not name.startswith(unread)]
    # Where tensors are missing, the unused names show what went wrong.
    unused = report["unexpected_keys"] if missing else _within_layers(report["unexpected_keys"], model)
    if type(model).__name__.endswith("ForSequenceClassification"):  # a head without its bias would shift every value
        heads = tuple(f"{name}." for name, part in model.named_children() if part is not model.base_model)
        unused = {*unused, *(name for name in report["unexpected_keys"] if name.startswith(heads))}
    advice = "Download it again, or save it with save_pretrained from the model itself, not from a wrapper around it."
    require_match(missing, misshapen, unused, advice)
    return model


def _within_layers(names: Collection[str], model: Any) -> list[str]:
    """A spare head does no harm, but without a spare layer, or a part of one, this would be another model."""
    if getattr(model.config.get_text_config(), "num_nextn_predict_layers", 0):
        return []  # its last layers are stored only for speculative decoding
    body = text_body(model)
    stacks = {name for name, module in body.named_modules() if isinstance(module, nn.ModuleList)}
    prefix = prefix_of(body, model)
    parts = (re.fullmatch(rf"{re.escape(prefix)}(\D+)\.\d+\..*weight", name) for name in names)
    return [part[0] for part in parts if part and part[1] in stacks]
