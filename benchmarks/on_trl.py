"""What the comparisons with TRL's trainers share."""

import time
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.workload import Workload
from harness.rl import WeightOptions


def train(
    work: Workload, kind: str, rows: list[dict[str, Any]], settings: dict[str, Any], **more: Any
) -> tuple[float, float]:
    """The seconds that the steps of its `kind` of trainer take, such as SFT, and their loss.

    Its default gradient checkpointing, which is slower, is off.
    """
    import trl
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import PrinterCallback, TrainerCallback

    clock: list[float] = []

    class Clock(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            clock.append(time.perf_counter())

        on_step_end = on_step_begin

    quiet = {"save_strategy": "no", "disable_tqdm": True, "gradient_checkpointing": False}
    device = {"bf16": work.dtype == "bfloat16", "use_cpu": work.device.type == "cpu"}
    with TemporaryDirectory() as scratch:
        trainer = getattr(trl, f"{kind}Trainer")(
            work.plain_model(),
            args=getattr(trl, f"{kind}Config")(scratch, **quiet, **device, **settings),
            train_dataset=Dataset.from_list(rows),
            processing_class=work.chat.tokenizer,
            peft_config=LoraConfig(r=WeightOptions().lora_rank, target_modules="all-linear", task_type="CAUSAL_LM"),
            callbacks=[Clock()],
            **more,
        )
        trainer.remove_callback(PrinterCallback)
        loss = trainer.train().training_loss
    return clock[-1] - clock[0], loss
