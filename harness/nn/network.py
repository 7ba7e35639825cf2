"""A language model in one role: its passes, its samples and its trainable weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from harness.core.errors import CallError, ConfigError
from harness.core.records import Message
from harness.core.storage import Versioned, write_file
from harness.engine.requests import Sampling
from harness.nn.chat import ChatTokenizer
from harness.nn.continuation import Finished, Prompts, Sampled
from harness.nn.decoding import decode
from harness.nn.limits import BatchLimits
from harness.nn.prefix_cache import PrefixCache
from harness.nn.prefix_tree import PrefixTree, Tokens
from harness.nn.sharding import recompute_activations
from harness.nn.team import Team
from harness.nn.weights import Weights

CHUNK_LOGITS = 2**25  # 128 MB in float32, of which a loss makes a few copies


@dataclass(frozen=True)
class Span:
    """A prompt and the tokens that follow it."""

    prompt: Tokens
    continuation: Tokens

    @property
    def inputs(self) -> list[int]:
        """The tokens that a pass needs: the last one is only predicted."""
        return [*self.prompt, *self.continuation[:-1]]


class Network:
    """Weights under one adapter, or under none. Passes track gradients unless the caller turns them off.

    Networks may share weights, so finish one's backward pass before running another.
    """

    def __init__(
        self,
        weights: Weights,
        adapter: str | None,
        batch_tokens: int,
        batch_size: int,
        chat: ChatTokenizer | None = None,
        origin: Path | None = None,
    ) -> None:
        self._origin = origin  # the folder of its adapter
        self._weights = weights
        self._chat = chat or weights.chat  # roles that share weights may differ in their prompts' format
        self._adapter = adapter
        self._limits = BatchLimits(batch_tokens, batch_size, weights.shares_prefixes)
        self.device = weights.device
        self.width: int = weights.config.hidden_size
        self.shares_prefixes = weights.shares_prefixes
        self.sharded = weights.shards is not None
        """Whether FSDP spreads the weights. Outside `gathered`, every process must then make as many passes."""
        self.beside: dict[str, Versioned] = {}
        """Files that belong with the weights as they now are, by name. `save` writes them too."""

    def encode(self, messages: Sequence[Message], reserve: int, prefill: str = "") -> list[int]:
        """The prompt's token ids exactly as evaluation builds them, leaving room for `reserve` more."""
        with _misfit_as_bad_input():
            return self._chat.prompt(messages, reserve, prefill)[0]

    def span(
        self, messages: Sequence[Message], answer: str, max_tokens: int, prefill: str = "", ends: bool = True
    ) -> Span:
        """A prompt and the answer to teach. The end token follows if it `ends`, and has room within `max_tokens`."""
        with _misfit_as_bad_input():
            prompt, tokens = self._chat.answered(messages, answer, max_tokens, prefill)
        return Span(prompt, [*tokens, *[self.end_token] * ends][:max_tokens])

    @property
    def end_token(self) -> int:
        """The token that closes an answer."""
        return self._chat.end_of_turn

    def tokens(self, text: str) -> list[int]:
        """The token ids of a piece of text, with no template or special token around it."""
        return self._chat.tokens(text)

    def batches(self, sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        """Group indices so that one pass over a group computes about `max_tokens` tokens at most."""
        return self._limits.batches(sequences, max_tokens)

    def pass_tokens(self, least: int) -> int:
        """`least`, doubled while a GPU has room. Launching a small pass there takes longer than computing it."""
        tokens, most = least, min(self._weights.room_for_tokens, self._limits.tokens)
        while 2 * tokens <= most:
            tokens *= 2
        return tokens

    def continuation_tokens(self, spans: Sequence[Span]) -> Tensor:
        """The ids that `logits` predicts: [all spans' tokens in order]."""
        return torch.tensor([token for span in spans for token in span.continuation], device=self.device)

    def hidden(self, spans: Sequence[Span]) -> Tensor:
        """The state one position before each continuation token: [all spans' tokens in order, width]."""
        return self._pass(spans, lambda hidden: hidden)

    def logits(self, spans: Sequence[Span]) -> Tensor:
        """Float32 logits at the positions of `hidden`: [all spans' tokens in order, vocabulary]."""

        def project(hidden: Tensor) -> Tensor:
            with self._weights.using(self._adapter):
                return self._weights.logits(hidden).float()

        return self._pass(spans, project)

    def log_probs(self, spans: Sequence[Span], temperature: float = 1, with_entropy: bool = False) -> Tensor:
        """Each continuation token's log-probability and, if asked, the entropy at its place: [1 or 2, tokens].

        The logits exist for only a chunk of the tokens at a time, in the backward pass too.
        """
        tokens = self.continuation_tokens(spans)
        size = max(1, CHUNK_LOGITS // self._weights.config.vocab_size)

        def read(hidden: Tensor, taken: Tensor) -> Tensor:
            with self._weights.using(self._adapter):
                logits = self._weights.logits(hidden).float()
            everything = (logits if temperature == 1 else logits / temperature).log_softmax(dim=-1)
            found = [everything.gather(1, taken[:, None])[:, 0]]
            with torch.no_grad():
                found += [-(everything.exp() * everything).sum(dim=-1)] if with_entropy else []
            return torch.stack(found)

        def in_chunks(hidden: Tensor) -> Tensor:
            *earlier, last = zip(hidden.split(size), tokens.split(size), strict=True)
            recomputed = partial(checkpoint, read, use_reentrant=False) if torch.is_grad_enabled() else read
            return torch.cat([*(recomputed(*chunk) for chunk in earlier), read(*last)], dim=1)

        return self._pass(spans, in_chunks)

    def mean_logits(self, spans: Sequence[Span]) -> Tensor:
        """The mean raw logit of each span's continuation tokens, in float32: [spans]."""
        tokens = self.continuation_tokens(spans)
        logits = self._pass(spans, lambda hidden: self._weights.token_logits(hidden, tokens))
        return torch.stack([part.mean() for part in logits.split([len(span.continuation) for span in spans])])

    @torch.no_grad()
    def states(self, prompts: Sequence[Tokens]) -> Tensor:
        """The last layer's vector at each prompt's last token, in float32 and without gradients: [prompts, width]."""
        states = torch.zeros(len(prompts), self.width, device=self.device)
        spans = [Span(prompt, [0]) for prompt in prompts]
        for rows, hidden in self._frozen_passes(spans, self.hidden):
            states[rows] = hidden.float()
        if not states.isfinite().all():
            raise self._weights.not_finite()
        return states

    def stream_likelihoods(self, spans: Sequence[Span]) -> Iterator[list[tuple[int, float]]]:
        """Each span's log-probability without gradients, yielding a batch's (index, value) pairs as it finishes."""
        for rows, log_probs in self._frozen_passes(spans, self.log_probs):
            if not log_probs.isfinite().all():
                raise self._weights.not_finite()
            parts = log_probs[0].split([len(spans[row].continuation) for row in rows])
            yield [(row, float(part.sum())) for row, part in zip(rows, parts, strict=True)]

    @property
    def embeddings(self) -> Tensor:
        """The input embedding of every token: [vocabulary, width]."""
        return self._weights.model.get_input_embeddings().weight.detach()  # type: ignore[no-any-return]

    @contextmanager
    def steered(self, prompts: Sequence[Tokens], prefixes: Tensor) -> Iterator[list[list[int]]]:
        """The prompts with `prefixes` [prompts, slots, width] after their first token, for use in this block."""
        slots = prefixes.shape[1]
        with self._weights.soft_tokens.holding(prefixes.flatten(0, 1)) as ids:
            yield [[each[0], *ids[row * slots : (row + 1) * slots], *each[1:]] for row, each in enumerate(prompts)]

    def gathered(self) -> AbstractContextManager[None]:
        """Within this, a process may score and sample on its own. All must enter it, and none may train in it."""
        return self._weights.shards.gathered() if self._weights.shards else nullcontext()

    def _frozen_passes(
        self, spans: Sequence[Span], run: Callable[[Sequence[Span]], Tensor]
    ) -> Iterator[tuple[list[int], Tensor]]:
        work = torch.no_grad()(lambda rows: run([spans[row] for row in rows]))
        return self._limits.compute([span.inputs for span in spans], self._limits.tokens, work)

    def _pass(self, spans: Sequence[Span], head: Callable[[Tensor], Tensor]) -> Tensor:
        shards = self._weights.shards
        return shards.run(lambda: head(self._hidden(spans))) if shards else head(self._hidden(spans))

    def _hidden(self, spans: Sequence[Span]) -> Tensor:
        inputs = [span.inputs for span in spans]
        tree = PrefixTree.build(inputs) if self._weights.shares_prefixes else None
        width = max(map(len, inputs))
        paths = tree.paths if tree else [row * width + np.arange(len(tokens)) for row, tokens in enumerate(inputs)]
        places = np.concatenate([path[len(span.prompt) - 1 :] for path, span in zip(paths, spans, strict=True)])
        wanted = torch.as_tensor(places, device=self.device)  # after the pass, this copy would wait for it
        with self._weights.using(self._adapter):
            if tree:
                return self._weights.tree_pass(tree).index_select(0, wanted)
            # Padding on the right is invisible to a causal model, so it needs no mask.
            ids = pad_sequence([torch.tensor(row) for row in inputs], batch_first=True).to(self.device)
            output = self._weights.body(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
            states: Tensor = output.last_hidden_state.flatten(0, 1)
            return states.index_select(0, wanted)

    def stream_scores(
        self, prompts: Sequence[Tokens], choices: Sequence[Tokens]
    ) -> Iterator[list[tuple[int, list[float]]]]:
        """`score`, yielding each batch's (index, scores) pairs as it finishes."""
        copies = 1 if self._weights.shares_prefixes else len(choices)

        @torch.no_grad()
        def score(rows: list[int]) -> Tensor:
            spans = [Span(prompts[row], choice) for row in rows for choice in choices]
            return self.mean_logits(spans).view(len(rows), -1)

        for rows, scores in self._limits.compute(prompts, self._limits.tokens // copies, score):
            if not scores.isfinite().all():
                raise self._weights.not_finite()
            yield list(zip(rows, scores.tolist(), strict=True))

    def score(self, prompts: Sequence[Tokens], choices: Sequence[Tokens]) -> list[list[float]]:
        """The mean raw logit of each choice after each prompt, without gradients."""
        results = dict(pair for finished in self.stream_scores(prompts, choices) for pair in finished)
        return [results[index] for index in range(len(prompts))]

    def stream(
        self, take: Callable[[], Prompts], earlier: PrefixCache | None = None, together: bool = False
    ) -> Iterator[Finished]:
        """Generate step by step, yielding the (index, continuation) pairs that each step finishes.

        `take` is asked before every step for any new (prompt, setting) pairs. Only a frozen network may keep
        the keys of `earlier` calls. Rows that are decoded `together` are not held to the limit on a batch's tokens.
        """
        return decode(self._weights, self._adapter, self._limits, take, earlier, together)

    def sample(self, prompts: Sequence[Tokens], settings: Sequence[Sampling]) -> list[Sampled]:
        """One continuation per prompt, in order."""
        work = zip(prompts, settings, strict=True)
        results = dict(pair for finished in self.stream(lambda: list(work)) for pair in finished)
        return [results[index] for index in range(len(prompts))]

    def require_trainable(self) -> None:
        if self._weights.source.dtype == "float16":
            raise ConfigError("Gradients underflow in float16. Train with --set models.ROLE.dtype=bfloat16.")

    def fork(
        self,
        lora_rank: int | None,
        seed: int,
        top_layers: int | None = None,
        *,
        start: Path | None = None,
        recompute: bool = False,
    ) -> "Network":
        """A trainable network that starts as this frozen one: a LoRA adapter, or with None a full copy.

        With `top_layers`, the adapter leaves the lower layers alone, and backward passes stop short of them.
        With `start`, it carries on from a saved fork of the same kind. `recompute` is gradient checkpointing.
        """
        self.require_trainable()
        weights, adapter = self._weights, None
        if lora_rank is None and self._origin:
            raise ConfigError("This model starts from a LoRA adapter, so training must go on with LoRA.")
        if lora_rank is None:
            weights = weights.trainable_copy(start)
        else:
            start = start or self._origin
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                adapter = weights.load_adapter(start) if start else weights.add_adapter(lora_rank, top_layers)
        if recompute:
            recompute_activations(weights.model)
        return Network(weights, adapter, self._limits.tokens, self._limits.rows, self._chat)

    def parameters(self) -> dict[str, torch.nn.Parameter]:
        """A fork's own float32 weights, under names that are the same for every fork of its kind."""
        named = self._weights.shards.parameters if self._weights.shards else self._weights.model.named_parameters()
        if self._adapter is None:
            return dict(named)
        marker = f".{self._adapter}."
        return {name.replace(marker, "."): weight for name, weight in dict(named).items() if marker in name}

    def save(self, folder: Path) -> None:
        """Write a fork so that plain PEFT (an adapter) or plain transformers (a full copy) loads it.

        Every process calls this, and the first one writes.
        """
        if self._adapter is None:
            self._weights.save(folder)
        elif Team().is_main:
            self._weights.save_adapter(self._adapter, folder)
        for name, contents in self.beside.items() if Team().is_main else ():
            write_file(folder / name, contents)


@contextmanager
def _misfit_as_bad_input() -> Iterator[None]:
    try:
        yield
    except CallError as error:
        raise ConfigError(str(error)) from error  # unlike a failed call, resuming would not cure it
