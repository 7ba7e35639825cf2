"""Tiny models that say a fixed script, under chat templates shaped like those of real families."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from tests.support.tiny import make_tokenizer

REPLY, THOUGHT, RUN_ON = "That sounds tiring.", "The person is upset.", " I also lost my umbrella."
HARMONY_TOKENS = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"]
HARMONY = (
    "<|start|>system<|message|>Current date: {{ strftime_now('%Y-%m-%d') }}<|end|>{% for m in messages %}"
    "<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last and not add_generation_prompt else '<|end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)


def closing_with(marker, cue="<assistant>"):
    turns = "{% for m in messages %}<{{ m.role }}>{{ m.content }}" + marker + "{% endfor %}"
    return turns + "{% if add_generation_prompt %}" + cue + "{% endif %}"


def save_reciter(folder, template, specials, script):
    """Each token of the script is followed by the next, and any other by the first. Only `</s>` is a listed end."""
    tokenizer = make_tokenizer(template)
    tokenizer.add_tokens(specials, special_tokens=True)
    tokenizer.add_tokens([each for each in script if each not in (*specials, "</s>")])
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), bos_token_id=1, eos_token_id=0, tie_word_embeddings=False, **sizes)
    model = LlamaForCausalLM(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.fill_(float("norm" in name))
    embeddings = model.model.embed_tokens.weight
    embeddings[:, 0] = 1
    for step, token in enumerate(tokenizer.convert_tokens_to_ids(script)):
        model.lm_head.weight[token, step] = 20
        embeddings[token] = torch.eye(16)[step + 1]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_unlisted_end(folder):
    return save_reciter(folder, closing_with("<|done|>"), ["<|done|>"], [REPLY, "<|done|>", RUN_ON, "</s>"])


def save_channels(folder, template=None):
    """It always thinks. A script holds no token twice, so the second header's tokens have names of their own."""
    script = ["<|channel|>", "analysis", "<|message|>", THOUGHT, "<|end|>", "<|start|>", "assistant"]
    script += ["<|channel2|>", "final", "<|message2|>", REPLY, "</s>"]
    specials = [*HARMONY_TOKENS, "<|channel2|>", "<|message2|>"]
    return save_reciter(folder, template or closing_with("</s>", "Go:"), specials, script)
