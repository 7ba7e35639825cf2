"""Count torch's operators. About half are views, and on a GPU most of the others launch a kernel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.workload import Timing, Workload
from harness import Sampling
from harness.nn import Network, Span
from harness.rl import LoopOptions, reply_prompt

COUNTED_STEPS = 8


class _Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return operator(*args, **kwargs or {})


def operators(work: Workload) -> Iterator[Timing]:
    """On one microbatch of ToSCA's prompts, each from a dialogue of its own."""
    base, examples = work.backend().network(), work.dataset.select("validation", 64, 1)
    prompts = [base.encode(reply_prompt(each.turn, each.turn.strategies[0]), work.new_tokens) for each in examples]
    spans = [Span(prompt, base.tokens(each.reference)) for prompt, each in zip(prompts, examples, strict=True)]
    spans = [spans[row] for row in base.batches([span.inputs for span in spans], LoopOptions().least_pass_tokens)[0]]
    prompts = [list(span.prompt) for span in spans]
    without, network = per_decode_step(base, prompts), base.fork(16, seed=0)
    yield Timing("A decode step with LoRA", "without it", per_decode_step(network, prompts), without, unit="operators")
    ours, plain = per_training_pass(network, spans), per_plain_pass(work.plain_model(), spans)
    yield Timing(f"A training pass, {len(spans)} turns", "PEFT on padded rows", ours, plain, unit="operators")


def operators_in(work: Callable[[], object]) -> int:
    counter = _Counter()  # type: ignore[no-untyped-call]
    with counter:
        work()
    return counter.count


def per_decode_step(network: Network, prompts: list[list[int]]) -> float:
    """The difference between two lengths, which leaves out the prompts and whatever is done once."""
    counts = []
    for tokens in (2, 2 + COUNTED_STEPS):
        settings = [Sampling(tokens, 0.7, seed=seed) for seed in range(len(prompts))]
        counts.append(operators_in(partial(network.sample, prompts, settings)))
    return (counts[1] - counts[0]) / COUNTED_STEPS


def per_training_pass(network: Network, spans: list[Span]) -> int:
    return operators_in(lambda: network.log_probs(spans).sum().backward())


def per_plain_pass(model: Any, spans: list[Span]) -> int:
    """Of transformers' own loss on padded rows, under PEFT's own LoRA of the same layers."""
    from peft import LoraConfig, get_peft_model

    adapted = get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    rows = [torch.tensor([*span.prompt, *span.continuation], device=model.device) for span in spans]
    ids = pad_sequence(rows, batch_first=True)
    return operators_in(lambda: adapted(input_ids=ids, labels=ids, use_cache=False).loss.backward())
