"""A trainer's curves: a file of JSON lines, a progress bar and, on request, TensorBoard."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness.core import console
from harness.core.options import flatten
from harness.core.storage import Appender, to_json, write_text
from harness.runs.results.folder import read_log

STATUS_FIELDS = ("reward", "loss", "validation_reward", "validation_loss")

Log = Callable[[int, Mapping[str, Any]], None]


@contextmanager
def training_log(folder: Path, total: int, done: int, phase: str, tensorboard: bool) -> Iterator[Log]:
    path = folder / (f"log-{phase}.jsonl" if phase else "log.jsonl")
    write_text(path, "".join(to_json(line) for line in read_log(path) if line["step"] <= done))
    title = f"Training ({phase})" if phase else "Training"
    if done:
        console.say(f"Resuming {title.lower()} after step {done}.")
    file = Appender(path)
    with console.progress(title, total, done) as advance, ExitStack() as stack:
        board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder / "tensorboard" / phase), purge_step=done + 1))

        def log(step: int, record: Mapping[str, Any]) -> None:
            file.add(to_json({"step": step, **record}))
            for name, value in flatten(record).items():
                if board and isinstance(value, int | float):
                    board.add_scalar(name, value, step)
            advance(", ".join(f"{name} {record[name]:.3g}" for name in STATUS_FIELDS if record.get(name) is not None))

        yield log
