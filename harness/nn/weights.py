"""One loaded language model, with the LoRA adapters that take turns on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import AutoConfig, GenerationConfig

from harness.core.errors import NEW_RUN, HarnessError
from harness.nn.attention import TREE_ATTENTION, Layout, layout_for, supports_tree
from harness.nn.chat import ChatTokenizer
from harness.nn.graphs import CudaGraph
from harness.nn.hardware import keep_freed_memory, spare_bytes
from harness.nn.loading import language_model_class, load_whole, text_body
from harness.nn.masks import finite_padding
from harness.nn.norms import fuse_norms
from harness.nn.prefix_tree import Indices, PrefixTree
from harness.nn.sharding import Shards, layers_of
from harness.nn.soft_tokens import SoftTokens
from harness.nn.team import Team
from harness.nn.trunk import Trunk

if TYPE_CHECKING:
    from peft import PeftModel


@dataclass(frozen=True)
class Source:
    """What to load and how. Equal sources share one `Weights`."""

    location: str
    revision: str | None = None
    content_hash: str | None = None
    device: str = "cpu"
    dtype: str = "float32"
    share_prefixes: bool = True
    trust_remote_code: bool = False
    cuda_graphs: bool = True
    adapter: Path | None = None
    """Someone's PEFT adapter, which is merged into the weights."""

    @property
    def pinned(self) -> dict[str, Any]:
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}


def _load_model(source: Source, config: Any, dtype: torch.dtype, attention: str | None) -> Any:
    kind, settings = language_model_class(config), {"attn_implementation": attention, **source.pinned}
    if source.adapter is None:
        return load_whole(kind, source.location, dtype=dtype, device_map=source.device, **settings)

    from harness.nn import adapters

    # Weights that are stored in float32 are rounded once, after merging, as those of a merged copy would be.
    rounds = config.dtype == torch.float32 != dtype
    first = {"dtype": torch.float32, "device_map": "cpu"} if rounds else {"dtype": dtype, "device_map": source.device}
    model = load_whole(kind, source.location, **first, **settings)
    adapters.merge(model, source.adapter)
    if not rounds:
        return model
    merged = {"config": model.config, "state_dict": model.state_dict(), "attn_implementation": attention}
    return type(model).from_pretrained(None, dtype=dtype, device_map=source.device, **merged)


class Weights:
    """A frozen model in evaluation mode, so dropout is always off."""

    def __init__(self, source: Source, stored_as: str | None = None) -> None:
        self.source = source
        self.device = torch.device(source.device)
        self.dtype: torch.dtype = getattr(torch, source.dtype)
        """What it computes in."""
        if self.device.type == "cpu":
            keep_freed_memory()
        if self.device.type == "cuda":  # cuDNN's attention makes a plan for each shape, and ours seldom recur
            torch.backends.cuda.enable_cudnn_sdp(False)
        config = AutoConfig.from_pretrained(source.location, **source.pinned)
        runs_own_code = source.trust_remote_code and hasattr(config, "auto_map")
        self.shares_prefixes = source.share_prefixes and supports_tree(config) and not runs_own_code
        attention = TREE_ATTENTION if self.shares_prefixes else None
        self.model: Any = _load_model(source, config, getattr(torch, stored_as or source.dtype), attention)
        self.model.eval().requires_grad_(False)
        if self.shares_prefixes and self.device.type == "cuda":
            fuse_norms(self.model)
        self.config = self.model.config.get_text_config()
        self.body = text_body(self.model)
        self._has_tower = hasattr(config, "vision_config")
        self.chat = ChatTokenizer.load(source.location, **source.pinned, adapter=source.adapter)
        # A checkpoint's own sampling defaults must never apply unrecorded.
        self.model.generation_config = GenerationConfig(eos_token_id=sorted(self.chat.end_tokens) or None)
        self._is_copy = stored_as is not None
        self.shards: Shards | None = None
        self._peft: PeftModel | None = None
        self._active: str | None = None
        self._adapter_numbers = count()
        self._trunk = Trunk()
        self._frozen_layers: dict[str | None, list[torch.nn.Module]] = {}
        self.runs_ahead = self.device.type != "cpu"
        """Whether the device works through a queue, so that reading a result from it means waiting."""
        # These kinds of rotary embedding look at the positions on the host.
        rope = (getattr(self.config, "rope_parameters", None) or {}).get("rope_type")
        has_graphs = self.device.type == "cuda" and source.cuda_graphs and rope not in ("dynamic", "longrope")
        self._graph = CudaGraph if has_graphs else None

    def trainable_copy(self, start: Path | None) -> "Weights":
        """A private float32 copy, since a small step would vanish in bfloat16. Several processes each keep a part."""
        source = replace(self.source, location=str(start), revision=None, adapter=None) if start else self.source
        weights = Weights(source, stored_as="float32")
        weights.model.requires_grad_(True)
        if Team().size > 1:
            weights.shards = Shards(weights.model, self.device, self.dtype)
        return weights

    @cached_property
    def soft_tokens(self) -> SoftTokens:
        return SoftTokens(self.model.get_input_embeddings(), self.body)

    def save(self, folder: Path) -> None:
        """Write the whole model in transformers' own layout."""
        tensors = self.shards.whole() if self.shards else None
        if Team().is_main:
            self.model.save_pretrained(folder, state_dict=tensors)
            self.chat.tokenizer.save_pretrained(folder)

    def add_adapter(self, rank: int, top_layers: int | None) -> str:
        """Put a new LoRA adapter on all text layers or the top few, and return its name."""
        from harness.nn import adapters

        name = self._new_adapter_name()
        config = adapters.lora_config(self.model, rank, top_layers, self.source.revision)
        self._peft = adapters.attach(self.model, self._peft, name, config)
        return self._adopt(name)

    def load_adapter(self, folder: Path) -> str:
        from harness.nn import adapters

        name = self._new_adapter_name()
        self._peft = adapters.load(self.model, self._peft, name, folder)
        return self._adopt(name)

    def save_adapter(self, name: str, folder: Path) -> None:
        from harness.nn import adapters

        assert self._peft is not None
        adapters.save(self._peft, name, folder, str(self.source.adapter or self.source.location), self._has_tower)

    def not_finite(self) -> HarnessError:
        """The weights were finite when they were loaded, so either training or the precision is to blame."""
        wider = {"float16": "bfloat16", "bfloat16": "float32"}.get(self.source.dtype)
        if wider == "bfloat16" or (wider and not (self._active or self._is_copy)):
            advice = f"Add --set models.ROLE.dtype={wider}."
        elif self._active or self._is_copy:
            advice = "Its training diverged. Train again with lower learning rates."
        else:
            advice = "Its weights overflow at every precision, so use another model."
        return HarnessError(
            f"The logits of {self.source.location} are not finite in {self.source.dtype}. {advice} {NEW_RUN}"
        )

    def drop_adapters(self) -> None:
        """Leave the model as it was loaded, for another run."""
        if self._peft is not None:
            self._peft.unload()
            vars(self.model).pop("peft_config", None)
        for layer in layers_of(self.model):
            vars(layer).pop("forward", None)  # gradient checkpointing
        self._peft = self._active = None
        self._trunk, self._frozen_layers = Trunk(), {}
        vars(self).pop("room_for_tokens", None)  # the next run may share the card with other models

    @contextmanager
    def using(self, adapter: str | None, is_merged: bool = False) -> Iterator[None]:
        """Run passes under one adapter, or none. It stays active afterwards, for the backward pass."""
        if adapter != self._active:
            self._switch(adapter)
        # Trained weights are kept in float32 and multiplied in the model's precision.
        mixed = self.source.dtype != "float32" and (adapter is not None or self._is_copy) and not is_merged
        with torch.autocast(self.device.type, self.dtype, enabled=mixed), finite_padding():
            try:
                yield
            except FloatingPointError:
                raise self.not_finite() from None

    def merging(self, adapter: str) -> Callable[[], AbstractContextManager[None]]:
        """Like `using`, for many passes without gradients while the adapter stays as it is now."""
        from harness.nn import lora

        merged = lora.merged_copies(self.model, adapter)

        @contextmanager
        def using() -> Iterator[None]:
            with self.using(adapter, bool(merged)), lora.through(merged):
                yield

        return using

    def graph(self) -> type[CudaGraph] | None:
        """What records a decode step, if one can be now. Autocast's copies of the weights would not outlive it."""
        return None if self.shards or torch.is_autocast_enabled(self.device.type) else self._graph

    @cached_property
    def room_for_tokens(self) -> int:
        """How many a pass with gradients could hold in a GPU's spare memory. 0 where that is not known.

        It is settled once, so that an actor and its reference always cut a batch alike, and round alike.
        """
        if self.device.type != "cuda" or self._is_copy or not self.shares_prefixes:
            return 0
        kept = 10 * self.config.hidden_size + 4 * self.config.intermediate_size  # by a layer, of each token
        return int(spare_bytes(self.device) // (kept * self.config.num_hidden_layers * self.dtype.itemsize))

    def step_logits(self, tokens: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        """The logits [rows, vocabulary] after one more token in each row."""
        table = self.model.get_input_embeddings()
        embedded = type(table).forward(table, tokens[None])  # looking for soft tokens would wait for the device
        output = self.body(inputs_embeds=embedded, position_ids=positions[None], use_cache=False, layout=layout)
        return self.logits(output.last_hidden_state[0])

    def packed_pass(self, tokens: Sequence[int] | Indices, positions: Indices, layout: Layout) -> Tensor:
        """The final hidden state [tokens, width] of one packed row."""
        output = self.body(
            input_ids=torch.as_tensor(tokens, device=self.device)[None],
            position_ids=torch.as_tensor(positions, device=self.device)[None],
            use_cache=False,
            layout=layout,
        )
        return output.last_hidden_state[0]  # type: ignore[no-any-return]

    def tree_pass(self, tree: PrefixTree) -> Tensor:
        """`packed_pass` over a prefix tree, without repeating the work of any layers below the adapter."""
        layout = layout_for(tree, self.device, self.dtype)
        whole_pass = partial(self.packed_pass, tree.tokens, tree.positions, layout)
        frozen = self._frozen_layers.get(self._active)
        if not frozen or tree.tokens.min() < 0:  # gradients must reach a soft token
            return whole_pass()
        return self._trunk.run(whole_pass, frozen, (tree.tokens.tobytes(), tree.positions.tobytes()))

    def logits(self, hidden: Tensor) -> Tensor:
        """Project hidden states [n, width] on to the vocabulary."""
        return self._rescale(self.model.get_output_embeddings()(hidden))

    def token_logits(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """The logit of one token per hidden state, in float32: in bfloat16, close options tie."""
        head = self.model.get_output_embeddings()
        logits = (hidden.float() * head.weight[tokens].float()).sum(-1)
        return self._rescale(logits if head.bias is None else logits + head.bias[tokens].float())

    def _rescale(self, logits: Tensor) -> Tensor:
        """What Cohere, Granite and Gemma models do to their logits after the projection."""
        scale = (getattr(self.config, "logit_scale", None) or 1) / getattr(self.config, "logits_scaling", 1)
        if scale != 1:
            logits = logits * scale
        if cap := getattr(self.config, "final_logit_softcapping", None):
            logits = torch.tanh(logits / cap) * cap
        return logits

    def _new_adapter_name(self) -> str:
        return f"adapter{next(self._adapter_numbers)}x"

    def _adopt(self, adapter: str) -> str:
        from harness.nn.lora import make_lean

        make_lean(self.model)
        for module in self.model.modules():
            if hasattr(module, "cast_input_dtype_enabled"):
                module.cast_input_dtype_enabled = False  # autocast would only cast each input back
        self._switch(adapter)
        self._frozen_layers[adapter] = list(
            takewhile(
                lambda layer: not any(f".{adapter}." in name for name, _ in layer.named_parameters()),
                layers_of(self.model),
            )
        )
        return adapter

    def _switch(self, adapter: str | None) -> None:
        assert self._peft is not None
        tuner: Any = self._peft.base_model
        if adapter is None:
            tuner.disable_adapter_layers()
        else:
            if self._active is None:
                tuner.enable_adapter_layers()
            self._peft.set_adapter(adapter)
        self._active = adapter
