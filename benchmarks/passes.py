"""The planner's and the trainers' passes, which share prefixes, against plain ones."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.workload import Timing, Workload, timed
from harness.methods.tosca import ToscaOptions, choices, planner_prompt, responder_prompt
from harness.nn import Network, Span

MICROBATCH_TOKENS = 2048


def q_values(work: Workload) -> Iterator[Timing]:
    """Each state comes from a dialogue of its own, so only the instructions are shared between them."""
    examples = work.dataset.select("validation", -(-work.turns // 8), 1)
    network, model = work.backend().network(), work.plain_model()
    states = [network.encode(planner_prompt(example.turn, ToscaOptions()), 8) for example in examples]
    options = [network.tokens(choice) for choice in choices(examples[0].turn.strategies)]

    rows = sorted((torch.tensor([*state, *option[:-1]]) for state in states for option in options), key=len)

    @torch.no_grad()
    def plain(batch_size: int, count: int) -> None:
        """Without a padding mask, which could only slow it."""
        for start in range(0, count, batch_size):
            ids = pad_sequence(rows[start : start + batch_size], batch_first=True, padding_side="left")
            model(ids.to(work.device), logits_to_keep=max(map(len, options)), use_cache=False)

    network.score(states[:1], options)
    plain(1, 1)
    ours = timed(lambda: network.score(states, options))[0]
    times = {size: timed(partial(plain, size, len(rows)))[0] for size in (1, 8, 32)}
    note = "batch " + ", ".join(f"{size}: {seconds:.1f} s" for size, seconds in times.items())
    yield Timing(
        f"{len(options)} Q values, {len(states)} states", "a pass per strategy", ours, min(times.values()), note
    )


def training(work: Workload) -> Iterator[Timing]:
    examples = work.examples(-(-work.turns // 4))

    def forward_and_backward(network: Network, count: int) -> None:
        spans = []
        for example in examples[:count]:
            prompt = responder_prompt(example.turn, example.turn.strategies[0], ToscaOptions())
            spans.append(Span(network.encode(prompt, work.new_tokens), network.tokens(example.reference)))
        for rows in network.batches([span.inputs for span in spans], MICROBATCH_TOKENS):
            network.logits([spans[row] for row in rows]).logsumexp(-1).sum().backward()

    times = []
    for share in (True, False):
        network = work.backend(share_prefixes=share).network().fork(lora_rank=8, seed=0)
        forward_and_backward(network, 1)
        times.append(timed(partial(forward_and_backward, network, len(examples)))[0])
    yield Timing(f"LoRA gradients, {len(examples)} turns", "our own padded batches", times[0], times[1])
