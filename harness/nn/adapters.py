"""PEFT adapters: where ours go, and reading anyone's so that every tensor in it is applied."""

import copy
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from harness.nn.loading import BrokenWeights, prefix_of, require_finite, require_match, text_body, unread_prefixes

WEIGHTS = "adapter_model.safetensors"
WRAPPER = "base_model.model."
UNDER_A_TOWER = "model.language_model."
FEED_FORWARD = re.compile(r"mlp|moe|expert|router|feed_forward|\.(gate|up|down)_proj")
# One model's text layers have had each of these names, depending on the class that loaded it and on its version.
TEXT_LAYERS = re.compile(r"^(model\.language_model|language_model\.model|model)\.(?=layers\.|embed_tokens|norm\.)")


def lora_config(model: Any, rank: int, top_layers: int | None, revision: str | None) -> LoraConfig:
    """LoRA on every linear map in the text layers, or in the top few.

    In a mixture of experts it covers attention only. PEFT would turn any feed-forward target into one on the fused
    experts, at twice the rank and in a form that vLLM does not load.
    """
    body, layers = text_body(model), model.config.get_text_config().num_hidden_layers
    prefix, lowest, targets = prefix_of(body, model), layers - (top_layers or layers), []
    has_experts = any(".experts" in name for name, _ in body.named_modules())
    for name, module in body.named_modules():
        if has_experts and FEED_FORWARD.search(name):
            continue
        layer = re.search(r"\.(\d+)\.", name)
        is_map = isinstance(module, nn.Linear | Conv1D | LoraLayer) and not re.search(r"\.(lora_|base_layer)", name)
        if is_map and layer and int(layer[1]) >= lowest:
            targets.append(prefix + name)
    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets, task_type="CAUSAL_LM", revision=revision)


def attach(model: Any, peft: PeftModel | None, name: str, config: PeftConfig) -> PeftModel:
    """`peft` is the wrapper that the model's first adapter gave."""
    if peft is None:
        return get_peft_model(model, config, name)
    peft.add_adapter(name, config)
    return peft


def load(model: Any, peft: PeftModel | None, name: str, folder: Path) -> PeftModel:
    config, tensors = _read(model, folder)
    return _fill(model, attach(model, peft, name, config), name, tensors)


def merge(model: Any, folder: Path) -> None:
    """Add an adapter into the model's own weights, with any embeddings and heads that it brings."""
    wrapped = _load_alone(model, folder)
    with warnings.catch_warnings(action="ignore"):  # PEFT remarks on tied embeddings, which are dealt with
        wrapped.merge_and_unload()
    require_finite(model)


def check(skeleton: Any, folder: Path) -> None:
    """Hold an adapter's names and shapes to a model without weights, for an engine that would not."""
    with torch.device("meta"):
        _load_alone(skeleton, folder)


def save(peft: PeftModel, name: str, folder: Path, base: str, under_a_tower: bool) -> None:
    """Write an adapter in PEFT's own layout.

    transformers loads only the text layers of some models that have a tower. Their adapters take the whole model's
    names all the same, since vLLM applies nothing under the others.
    """
    rename = _renaming(UNDER_A_TOWER) if under_a_tower else str
    tensors = get_peft_model_state_dict(peft, adapter_name=name, save_embedding_layers=False)
    tensors = {WRAPPER + rename(key.removeprefix(WRAPPER)): tensor for key, tensor in tensors.items()}
    config: Any = copy.copy(peft.peft_config[name])
    config.inference_mode = True
    config.base_model_name_or_path = base  # PEFT fills it in for a model's first adapter only
    if not config.target_parameters:
        config.target_modules = _adapted(tensors)
    config.save_pretrained(str(folder))
    save_file(tensors, folder / WEIGHTS, metadata={"format": "pt"})


def changes_nothing(folder: Path) -> bool:
    """Whether each of a LoRA's products has a factor of zero, as before its first update."""
    tensors = load_file(folder / WEIGHTS)
    factors = {key: tensor for key, tensor in tensors.items() if ".lora_" in key}
    return _adapted(factors) == _adapted({key: tensor for key, tensor in factors.items() if not tensor.any()})


def _adapted(tensors: dict[str, Tensor]) -> list[str]:
    return sorted({key.removeprefix(WRAPPER).partition(".lora_")[0] for key in tensors if ".lora_" in key})


def _renaming(prefix: str) -> Callable[[str], str]:
    return lambda name: TEXT_LAYERS.sub(prefix, name.replace("language_model.lm_head", "lm_head"))


def _read(model: Any, folder: Path) -> tuple[Any, dict[str, Tensor]]:
    """An adapter's settings and tensors, under the names that this model gives its layers."""
    config: Any = PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning or config.is_adaption_prompt or getattr(config, "alora_invocation_tokens", None):
        raise BrokenWeights("this kind of adapter acts on the prompt. Only those that merge into the weights can run.")
    if config.task_type not in (None, "CAUSAL_LM"):
        raise BrokenWeights(f"its task_type is {config.task_type}. Name an adapter that was trained to write text.")
    config.base_model_name_or_path = None  # or PEFT warns of a model that has moved
    stored = {key.removeprefix(WRAPPER): tensor for key, tensor in load_file(folder / WEIGHTS).items()}
    prefix = prefix_of(text_body(model), model)
    rename = _renaming(prefix) if prefix in ("model.", UNDER_A_TOWER) else str
    if any(rename(key) != key for key in stored):
        stored = {rename(key): tensor for key, tensor in stored.items() if not re.search("vision|visual|audio", key)}
        targets = config.target_modules
        config.target_modules = set(_adapted(stored) if isinstance(targets, str) else map(rename, targets or ()))
    return config, {WRAPPER + key: tensor for key, tensor in stored.items()}


def _load_alone(model: Any, folder: Path) -> PeftModel:
    """Load an adapter on a model that no other shares, since it may change the embeddings."""
    config, tensors = _read(model, folder)
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    at_embedding, at_head = (WRAPPER + prefix_of(part, model) for part in (embedding, head))
    for key in (at_embedding + "weight", at_embedding + "base_layer.weight", at_head + "weight"):
        if key in tensors and len(tensors[key]) != len(model.get_input_embeddings().weight):  # it added tokens
            model.resize_token_embeddings(len(tensors[key]), mean_resizing=False)
    head = model.get_output_embeddings()
    is_tied = head.weight is model.get_input_embeddings().weight
    if is_tied and any(key.startswith((at_embedding + "lora_", at_head + "lora_")) for key in tensors):
        head.weight = nn.Parameter(head.weight.clone())  # or merging into one would change both
    with warnings.catch_warnings(action="ignore"):
        return _fill(model, attach(model, None, "merged", config), "merged", tensors)


def _fill(model: Any, peft: PeftModel, name: str, tensors: dict[str, Tensor]) -> PeftModel:
    advice = "It must be whole, and be given the base model that it was trained on."
    try:
        report: Any = set_peft_model_state_dict(peft, tensors, name)
    except KeyError as error:  # one of modules_to_save
        require_match([error.args[0]], [], [], advice)
    except RuntimeError as error:
        require_match([], re.findall(r"size mismatch for (\S+):", str(error).replace(f".{name}.", ".")), [], advice)
        raise
    unread = tuple(WRAPPER + prefix for prefix in unread_prefixes(model))
    missing = [key for key in report.missing_keys if name in key.split(".") and not key.startswith(unread)]
    unused = [key for key in report.unexpected_keys if not key.startswith(unread)]
    missing, unused = ([key.replace(f".{name}", "") for key in keys] for keys in (missing, unused))
    require_match(missing, [], unused, advice)
    return peft
