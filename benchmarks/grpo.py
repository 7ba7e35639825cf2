"""Our GRPO against TRL's GRPOTrainer, on the same model, prompts, group size, adapter and reward."""

import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.tosca import noise
from benchmarks.workload import Timing, Workload
from harness import rl
from harness.nn import Span
from harness.trainers.grpo.options import GrpoOptions

OPTIONS = GrpoOptions(iterations=4)


def grpo(work: Workload) -> Iterator[Timing]:
    """Each side samples its own replies. TRL is given the states that our episodes reached."""
    if not find_spec("trl"):
        return
    played: list[Span] = []
    batch = rl.Actor.batch

    def recorded(*arguments: Any) -> rl.Replies:
        replies = batch(*arguments)
        played.extend(replies.spans)
        return replies

    with patch.object(rl.Actor, "batch", recorded):
        ours = work.train("grpo", {"train.iterations": OPTIONS.iterations}, reward="noise", simulator="replay")
    prompts = [work.chat.tokenizer.decode(list(span.prompt)) for span in played[:: OPTIONS.group_size]]
    theirs, their_tokens = _trl(work, prompts)
    note = f"{fmean(len(span.continuation) for span in played):.0f} and {their_tokens:.0f} tokens a reply"
    yield Timing(f"GRPO, {len(played)} rewarded turns", "TRL's GRPOTrainer", ours, theirs, note)


def _trl(work: Workload, prompts: Sequence[str]) -> tuple[float, float]:
    """Its seconds, and the mean length of its replies. Its default gradient checkpointing, which is slower, is off."""
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import PrinterCallback, TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    clock: list[float] = []
    lengths: list[int] = []

    class Clock(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            clock.append(time.perf_counter())

        on_step_end = on_step_begin

    def reward(completions: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
        lengths.extend(map(len, completion_ids))
        return list(map(noise, completions))

    with TemporaryDirectory() as scratch:
        settings = GRPOConfig(
            scratch,
            max_steps=OPTIONS.iterations,
            num_generations=OPTIONS.group_size,
            per_device_train_batch_size=OPTIONS.group_size,
            gradient_accumulation_steps=OPTIONS.turns_per_iteration // OPTIONS.group_size,
            max_completion_length=work.new_tokens,
            temperature=OPTIONS.temperature,
            beta=OPTIONS.beta,
            shuffle_dataset=False,
            gradient_checkpointing=False,
            bf16=work.dtype == "bfloat16",
            use_cpu=work.device.type == "cpu",
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = GRPOTrainer(
            work.plain_model(),
            reward,
            settings,
            train_dataset=Dataset.from_dict({"prompt": list(prompts)}),
            processing_class=work.chat.tokenizer,
            peft_config=LoraConfig(r=OPTIONS.lora_rank, target_modules="all-linear", task_type="CAUSAL_LM"),
            callbacks=[Clock()],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return clock[-1] - clock[0], fmean(lengths)
