"""The command. Run it on a machine that is otherwise idle."""

import gc
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import torch
import typer

from benchmarks import fine_tuning, forms, grpo, metrics, on_transformers, on_vllm, operators, passes, rollouts, scaling
from benchmarks.random_weights import SHAPES, save_random_model
from benchmarks.workload import Timing, Workload, load_task
from harness.backends.hub import silence_loading
from harness.core import console
from harness.runs.identity.recording import describe_machine
from harness.runs.resolve.profiles import PROFILES

# vLLM comes last, because it keeps the GPU's memory.
PARTS: dict[str, Callable[[Workload], Iterator[Timing]]] = {
    "direct": on_transformers.direct,
    "tot": on_transformers.tree_of_thoughts,
    "float32": on_transformers.float32,
    "forms": forms.forms,
    "q": passes.q_values,
    "training": passes.training,
    "sft": fine_tuning.fine_tuning,
    "grpo": grpo.grpo,
    "operators": operators.operators,
    "rollouts": rollouts.rollouts,
    "metrics": metrics.metrics,
    "scaling": scaling.scaling,
    "vllm": on_vllm.vllm,
}


def main(
    only: Annotated[list[str] | None, typer.Option(help=f"Any of: {', '.join(PARTS)}.")] = None,
    model: str = PROFILES["quick"].models["responder"],
    random_weights: Annotated[str | None, typer.Option(help=f"In place of --model: {' or '.join(SHAPES)}.")] = None,
    task: str = "esconv",
    turns: Annotated[int, typer.Option(min=1, help="For Direct. The other parts take a fixed share.")] = 88,
    new_tokens: Annotated[int, typer.Option(min=1)] = 48,
    data_dir: Annotated[Path | None, typer.Option(envvar="HARNESS_DATA")] = None,
) -> None:
    """Measure dialogue-harness and its peers on the same model, prompts and token budget."""
    if set(only or ()) - set(PARTS) or random_weights not in (None, *SHAPES):
        raise typer.BadParameter(f"--only takes {', '.join(PARTS)}; --random-weights takes {', '.join(SHAPES)}.")
    silence_loading()
    with TemporaryDirectory() as scratch:
        if random_weights:
            dialogues = load_task(task, data_dir).dialogues("train")
            texts = (said.text for dialogue in dialogues for said in dialogue.utterances)
            save_random_model(SHAPES[random_weights], texts, Path(scratch))
        work = Workload(scratch if random_weights else model, task, data_dir, turns, new_tokens)
        libraries = (name for name in ("torch", "transformers", "lm_eval", "trl", "vllm") if find_spec(name))
        console.show(
            f"{random_weights or model}, {work.dtype}, {task}, {new_tokens} new tokens, Direct with examples",
            str(describe_machine()["hardware"]),
            ", ".join(f"{name} {import_module(name).__version__}" for name in libraries),
            "\n| Work | Peer | Ours | Peer's | Peer's ÷ ours | |\n|---|---|---|---|---|---|",
        )
        for name in (name for name in PARTS if not only or name in only):
            for row in PARTS[name](work):
                figures = f"{row.ours:.2f} {row.unit} | {row.theirs:.2f} {row.unit} | {row.theirs / row.ours:.3g}"
                console.show(f"| {row.work} | {row.peer} | {figures} | {row.note} |")
            gc.collect()
            torch.cuda.empty_cache()


if __name__ == "__main__":
    typer.run(main)
