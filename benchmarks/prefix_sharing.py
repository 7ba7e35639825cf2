"""Time the same work with and without prefix sharing, in one run: python benchmarks/prefix_sharing.py"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from harness import Example, Sampling, console
from harness.backends.transformers import TransformersBackend, TransformersOptions
from harness.config.profiles import PROFILES
from harness.data.dataset import Dataset
from harness.methods.tosca import ToscaOptions, choices, planner_prompt, responder_prompt
from harness.nn import Network, Span
from harness.plugins import TASKS

NEW_TOKENS = 32
MICROBATCH_TOKENS = 2048


def generate(network: Network, examples: Sequence[Example]) -> None:
    prompts = [span.prompt for span in _spans(network, examples)]
    network.sample(prompts, [Sampling(NEW_TOKENS)] * len(prompts))


def plan(network: Network, examples: Sequence[Example]) -> None:
    states = [network.encode(planner_prompt(example.turn, ToscaOptions()), NEW_TOKENS) for example in examples]
    network.score(states, [network.tokens(choice) for choice in choices(examples[0].turn.strategies)])


def train(network: Network, examples: Sequence[Example]) -> None:
    spans = _spans(network, examples)
    for rows in network.batches([span.inputs for span in spans], MICROBATCH_TOKENS):
        network.logits([spans[row] for row in rows]).logsumexp(-1).sum().backward()


def _spans(network: Network, examples: Sequence[Example]) -> list[Span]:
    prompts = (responder_prompt(example.turn, example.turn.strategies[0], ToscaOptions()) for example in examples)
    return [
        Span(network.encode(prompt, NEW_TOKENS), network.tokens(example.reference))
        for prompt, example in zip(prompts, examples, strict=True)
    ]


def _seconds(
    work: Callable[[Network, Sequence[Example]], None], network: Network, examples: Sequence[Example]
) -> float:
    work(network, examples[:1])  # warm up
    started = time.perf_counter()
    work(network, examples)
    return time.perf_counter() - started


def main(
    model: str = PROFILES["quick"].models["responder"],
    task: str = "esconv",
    turns: int = 24,
    data_dir: Annotated[Path | None, typer.Option(envvar="HARNESS_DATA")] = None,
) -> None:
    examples = Dataset.load(TASKS.get(task), TASKS.get(task).options(), data_dir).select("validation", turns, None)
    backends = [TransformersBackend(model, TransformersOptions(share_prefixes=share)) for share in (False, True)]
    networks = [backend.network().fork(lora_rank=8, seed=0) for backend in backends]
    table = console.table(f"{len(examples)} turns", "padded (s)", "shared (s)", "ratio")
    for work in (generate, plan, train):
        padded, shared = (_seconds(work, network, examples) for network in networks)
        table.add_row(work.__name__, f"{padded:.1f}", f"{shared:.1f}", f"{padded / shared:.1f}×")
    console.show(table)


if __name__ == "__main__":
    typer.run(main)
