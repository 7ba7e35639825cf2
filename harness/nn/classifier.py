"""Read a reply, after its dialogue, with a sequence classifier or a reward model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from harness.core.records import Turn, Utterance
from harness.engine.messages import alternate
from harness.nn.chat import apply_template
from harness.nn.loading import load_whole

Form = Literal["chat", "pair", "reply"]

BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Encoded:
    """The model's inputs for one reply, and whether old history was left out of them."""

    inputs: dict[str, list[int]]
    is_cut: bool = False

    def __len__(self) -> int:
        return len(self.inputs["input_ids"])


class Classifier:
    def __init__(self, location: str, tokenizer: Any, device: str, dtype: str, **pinned: Any) -> None:
        self._tokenizer = tokenizer
        self._model = load_whole(AutoModelForSequenceClassification, location, dtype=getattr(torch, dtype), **pinned)
        self._model.to(device).eval()
        config = self._model.config.get_text_config()
        if getattr(config, "pad_token_id", None) is None:
            # A decoder is read at its last token that is not padding, and refuses batches unless some id means that.
            config.pad_token_id = self._model.config.pad_token_id = -1
        self.window: int = min(tokenizer.model_max_length, _positions(self._model))

    def encode(self, history: Sequence[Utterance], reply: str, form: Form, max_tokens: int) -> Encoded | None:
        """The whole reply after as much of the history's end as fits. None if even the reply alone does not."""
        whole = self._encode(history, reply, form)
        if len(whole) <= max_tokens:
            return whole
        # Whole utterances go first, and then the opening words of the last one.
        words = history[-1].text.split() if history else []

        def shortened(step: int) -> Encoded:
            if step < len(history):
                return self._encode(history[step:], reply, form)
            rest = " ".join(words[step - len(history) + 1 :])
            return self._encode([replace(history[-1], text=rest)] if rest else [], reply, form)

        steps = len(history) + max(len(words), 1)
        step = bisect_left(range(steps), True, key=lambda step: len(shortened(step)) <= max_tokens)
        return replace(shortened(step), is_cut=True) if step < steps else None

    def logits(self, rows: Sequence[Encoded]) -> Iterator[tuple[list[int], Tensor]]:
        """Batch by batch, the indices of rows and their logits [rows, labels].

        Only rows of one length share a batch. Models differ in the side that they pad, in the token that they read
        and in whether they heed a mask, and without padding none of that can change a value.
        """
        by_length = defaultdict(list)
        for index, row in enumerate(rows):
            by_length[len(row)].append(index)
        for length, indices in by_length.items():
            size = max(1, BATCH_TOKENS // length)
            for batch in (indices[start : start + size] for start in range(0, len(indices), size)):
                inputs = {name: [rows[index].inputs[name] for index in batch] for name in rows[batch[0]].inputs}
                yield batch, self._forward(inputs)

    @torch.inference_mode()
    def _forward(self, inputs: dict[str, list[list[int]]]) -> Tensor:
        tensors = {name: torch.tensor(ids, device=self._model.device) for name, ids in inputs.items()}
        logits: Tensor = self._model(**tensors).logits
        return logits.cpu().double()

    def _encode(self, history: Sequence[Utterance], reply: str, form: Form) -> Encoded:
        tokenizer = self._tokenizer
        if form == "chat":
            # `alternate` ends a chat on a message of the user's, which here would follow the reply.
            chat = alternate(Turn("", "", (*history, Utterance("agent", reply))).messages())[:-1]
            text = apply_template(tokenizer, chat, {})
            return Encoded(dict(tokenizer(text, add_special_tokens=False, verbose=False)))
        texts = ["\n".join(said.text for said in history), reply] if form == "pair" else [reply]
        # As a batch of one, since the tokenizer would otherwise take an empty reply for no second text.
        batch = tokenizer(*([text] for text in texts), split_special_tokens=True, verbose=False)
        return Encoded({name: ids[0] for name, ids in batch.items()})


def _positions(model: Any) -> int:
    """How many tokens the model has positions for. RoBERTa's family counts them from after its padding index."""
    for name, module in model.named_modules():
        if name.endswith(".position_embeddings") and isinstance(module, nn.Embedding) and module.padding_idx:
            return module.num_embeddings - module.padding_idx - 1
    stated = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    return stated if stated > 0 else 2**20
