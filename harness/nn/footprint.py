"""The accelerator memory that training needs, by arithmetic on the models' configurations."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from transformers import AutoModel

from harness.core.plugins import Demand
from harness.nn.loading import skeleton, text_body

FLOAT32 = 4
TRAINED = 3 * FLOAT32  # a weight and Adam's two moments
SAMPLED_TOKENS = 64 * 1024  # an iteration's rollouts, each padded to a long prompt and its reply
OVERHEAD = 1.1  # the allocator's slack
RUNTIME_BYTES = 2e9  # CUDA, NCCL and the local reward
VLLM_BYTES = 3e9  # its activations and graphs


@dataclass(frozen=True)
class Shape:
    location: str
    parameters: int
    adapted: int
    """The inputs and outputs of all linear maps in a layer. A LoRA adapter has this many weights per rank."""
    layers: int
    width: int
    inner: int
    key_width: int
    vocabulary: int
    weight_bytes: int
    is_encoder: bool

    @classmethod
    def read(
        cls, location: str, revision: str | None, trust_remote_code: bool, weight_bytes: int, is_encoder: bool = False
    ) -> "Shape":
        model = skeleton(location, revision, trust_remote_code, AutoModel if is_encoder else None)
        config = model.config.get_text_config()
        width, layers, heads = config.hidden_size, config.num_hidden_layers, getattr(config, "num_attention_heads", 1)
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        maps = [
            weight for name, weight in text_body(model).named_parameters() if weight.ndim == 2 and "emb" not in name
        ]
        return cls(
            location=location,
            parameters=model.num_parameters(),
            adapted=sum(sum(weight.shape) for weight in maps) // layers,
            layers=layers,
            width=width,
            inner=getattr(config, "intermediate_size", None) or 4 * width,
            key_width=key_heads * (getattr(config, "head_dim", None) or width // heads),
            vocabulary=config.vocab_size,
            weight_bytes=weight_bytes,
            is_encoder=is_encoder,
        )

    def sampled_keys(self, processes: int = 1) -> float:
        """The bytes of the keys and values of a process's rollouts, or of the batches that it evaluates."""
        return 2 * SAMPLED_TOKENS / min(processes, 2) * self.layers * self.key_width * self.weight_bytes

    def kept_per_layer(self, tokens: int) -> float:
        """What one layer keeps for the backward pass, when all the tokens are one long prompt."""
        gathered_keys = self.key_width * tokens / 128  # each block of queries copies the keys and values before it
        values = 4 * self.width + 4 * self.inner + gathered_keys
        return tokens * (self.weight_bytes * values + FLOAT32 * 4 * self.width)


def training_bytes(demand: Demand, shapes: Mapping[str, Shape], processes: int) -> float:
    """The peak in each process. `shapes` has every role whose weights it holds."""
    held = sum(shape.parameters * shape.weight_bytes for shape in set(shapes.values()) if not shape.is_encoder)
    forks = [(shapes[role], TRAINED) for role in demand.trained] + [(shapes[role], FLOAT32) for role in demand.copies]
    held += sum(size * _own_weights(shape, demand, processes) for shape, size in forks)
    passing = max((_working_bytes(shapes[role], demand, processes) for role in demand.trained), default=0)
    return OVERHEAD * (held + passing) + RUNTIME_BYTES


def colocated_bytes(shape: Shape) -> float:
    """What a vLLM beside the trainer holds: the weights again, and the keys of a batch of rollouts."""
    return OVERHEAD * (shape.parameters * shape.weight_bytes + shape.sampled_keys()) + VLLM_BYTES


def card_bytes() -> int:
    return int(torch.cuda.get_device_properties().total_memory)


def _own_weights(shape: Shape, demand: Demand, processes: int) -> int:
    if shape.is_encoder:
        return shape.parameters
    if demand.lora_rank:
        return demand.lora_rank * shape.adapted * min(shape.layers, demand.top_layers or shape.layers)
    return shape.parameters // processes


def _working_bytes(shape: Shape, demand: Demand, processes: int) -> float:
    """One network at a time either samples or learns, and only then has gradients."""
    tokens, layers = demand.pass_tokens, min(shape.layers, demand.top_layers or shape.layers)
    kept = shape.kept_per_layer(tokens)
    activations = kept + layers * tokens * shape.width * FLOAT32 if demand.recompute else layers * kept
    logits = 4 * FLOAT32 * shape.vocabulary * tokens / 2
    learning = activations + logits + FLOAT32 * _own_weights(shape, demand, processes)
    sampling = shape.sampled_keys(processes)
    if demand.lora_rank or shape.is_encoder:
        return max(learning, sampling)
    copy = shape.parameters * shape.weight_bytes  # autocast's in one process, or the one that FSDP gathers to sample
    return max(learning + (copy if processes == 1 else 0), sampling + copy)
