"""A model with a Llama's shape and random weights, for a machine that cannot download one."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from harness.nn.hardware import choose_device

_LLAMA_3 = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8}
SHAPES = {
    "llama-3.2-1b": _LLAMA_3
    | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "tie_word_embeddings": True},
    "llama-3.1-8b": _LLAMA_3 | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
}
SMALL = {"vocab_size": 2000, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
"""What shrinks either shape for a CPU."""
WORD_SCALE = 5  # enough for a few hundred words to outweigh the other 128,000 ids
TEMPLATE = (
    "{% for m in messages %}<start>{{ m.role }}\n{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant\n{% endif %}"
)


def save_random_model(shape: Mapping[str, Any], texts: Iterable[str], folder: Path) -> None:
    """The tokenizer is fitted to the corpus, so that prompts have about their real length."""
    core = ByteLevelBPETokenizer()
    core.train_from_iterator(
        texts, min(32000, shape["vocab_size"]), special_tokens=["<end>", "<start>"], show_progress=False
    )
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core._tokenizer, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    )
    torch.manual_seed(0)
    with choose_device("auto"):
        config = LlamaConfig(**shape, max_position_embeddings=8192, bos_token_id=None, eos_token_id=0)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # Most ids have no text. It must write whole words, so that a reply takes as many tokens when it is read back.
    words = [id for id in range(len(tokenizer)) if re.fullmatch(" [a-z]+", core.decode([id]))]
    model.get_output_embeddings().weight.data[words] *= WORD_SCALE
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
