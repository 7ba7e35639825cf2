"""Tiny random models of the families that also see images, or that route tokens to experts."""

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from tests.support.tiny import make_tokenizer

HEADS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN_TOWER = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
TOWERS = {
    "mistral3": {"model_type": "pixtral", "head_dim": 8, "image_size": 28, **HEADS},
    "qwen2_5_vl": QWEN_TOWER,
    "qwen3_vl": QWEN_TOWER | {"deepstack_visual_indexes": [0], "num_position_embeddings": 16},
    "qwen3_5": QWEN_TOWER | {"num_position_embeddings": 16},
    "gemma3": {"image_size": 28, "patch_size": 14, **HEADS},
    "gemma4": {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16, **HEADS},
}


def save_with_tower(folder, family, head_size=16):
    tokenizer, width = make_tokenizer(), 2 * head_size
    text = {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": 3, "head_dim": head_size}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 2048}
    text |= {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
    text |= {"initializer_range": 0.2, **_own_settings(family, head_size, len(tokenizer))}
    tower = TOWERS[family] | ({"out_hidden_size": width} if family.startswith("qwen") else {})
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, text_config=text, vision_config=tower)
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_gemma_3n(folder):
    """Its last ids stand for images and for sound. Building it needs timm, unless its towers are replaced."""
    tokenizer = make_tokenizer()
    words = len(tokenizer)
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16, "laurel_rank": 4}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "num_kv_shared_layers": 0, "initializer_range": 0.2}
    text |= {"vocab_size": words + 4, "vocab_size_per_layer_input": words, "hidden_size_per_layer_input": 8}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "activation_sparsity_pattern": [0.0, 0.0]}
    vision, audio = ({"hidden_size": 8, "vocab_size": 2, "vocab_offset": first} for first in (words, words + 2))
    torch.manual_seed(0)
    config = AutoConfig.for_model("gemma3n", text_config=text, vision_config=vision, audio_config=audio)
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def plain_with_tower(folder):
    return AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).eval()


def _own_settings(family, head_size, vocabulary):
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [head_size // 4, *[head_size // 8] * 2]}
    if family == "qwen3_5":
        linear = {f"linear_{kind}_head_dim": head_size for kind in ("key", "value")}
        linear |= {f"linear_num_{kind}_heads": 2 for kind in ("key", "value")}
        layers = ["linear_attention", "linear_attention", "full_attention"]
        return linear | {"layer_types": layers, "rope_parameters": rope | {"partial_rotary_factor": 1.0}}
    if family == "gemma4":
        per_layer = {"vocab_size_per_layer_input": vocabulary, "hidden_size_per_layer_input": head_size}
        layers = ["sliding_attention", "sliding_attention", "full_attention"]
        return per_layer | {"global_head_dim": head_size, "layer_types": layers}
    if family == "mistral3":
        return {"model_type": "mistral", "sliding_window": None}
    return {"rope_parameters": rope} if family.startswith("qwen") else {}
