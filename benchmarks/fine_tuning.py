"""An SFT update with shared prefixes against TRL's SFTTrainer, on the same token ids and the same adapter."""

import gc
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec

from benchmarks import on_trl
from benchmarks.workload import Timing, Workload, timed
from harness import Example
from harness.methods import sft
from harness.nn import Network, Span
from harness.rl.optimiser import Optimiser
from harness.rl.options import SupervisedOptions
from harness.rl.supervised import cross_entropy

OPTIONS = SupervisedOptions()


def fine_tuning(work: Workload) -> Iterator[Timing]:
    """One update on whole dialogues. Our time includes tokenising, and TRL's does not."""
    if not find_spec("trl"):
        return
    examples = work.dataset.select("train", -(-work.turns // 2), None)
    sizes = (1, 4) if work.device.type == "cpu" else (1, 8)  # in float32, TRL's 8 rows take over 23 GB
    for request in (True, False):
        options = sft.SftOptions(request=request)
        network = work.backend().network().fork(OPTIONS.lora_rank, seed=0)
        _update(network, examples[:2], options)  # to warm up
        network = work.backend().network().fork(OPTIONS.lora_rank, seed=0)
        ours, (spans, loss) = timed(partial(_update, network, examples, options))
        del network
        gc.collect()
        peers = {size: _trl(work, spans, size) for size in sizes}
        seconds, peer_loss = min(peers.values())
        times = ", ".join(f"{size}: {each:.1f} s" for size, (each, _) in peers.items())
        note = f"loss {loss:.3f} and {peer_loss:.3f}; rows per pass {times}"
        yield Timing(f"SFT, {len(examples)} turns, method.request={request}", "TRL's SFTTrainer", ours, seconds, note)


def _update(network: Network, examples: Sequence[Example], options: sft.SftOptions) -> tuple[list[Span], float]:
    lessons = [lesson for example in examples for lesson in sft.lessons(example, example.turn, options)]
    spans = [network.span(each.prompt, each.answer, OPTIONS.answer_tokens, each.prefill) for each in lessons]
    optimiser = Optimiser(network.parameters(), OPTIONS.learning_rate)
    return spans, optimiser.update(network, spans, OPTIONS, cross_entropy(network, spans))["loss"]


def _trl(work: Workload, spans: Sequence[Span], rows_per_pass: int) -> tuple[float, float]:
    """The seconds and the loss of its one update."""
    rows = [
        {
            "input_ids": [*span.prompt, *span.continuation],
            "completion_mask": [0] * len(span.prompt) + [1] * len(span.continuation),
        }
        for span in spans
    ]
    settings = {
        "max_steps": 1,
        "per_device_train_batch_size": rows_per_pass,
        "gradient_accumulation_steps": -(-len(rows) // rows_per_pass),
        "train_sampling_strategy": "group_by_length",
        "completion_only_loss": True,
        "max_length": None,
    }
    return on_trl.train(work, "SFT", rows, settings)
