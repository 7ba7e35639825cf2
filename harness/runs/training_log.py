"""Where a trainer's steps are shown: a file of JSON lines, a progress bar, and any dashboard that was asked for."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness.core import console
from harness.core.errors import ConfigError
from harness.core.options import flatten
from harness.core.storage import Appender, to_json, write_text
from harness.runs.results.folder import read_log

STATUS_FIELDS = ("reward", "loss", "validation_reward", "validation_loss")
WANDB_PROJECT = "dialogue-harness"

Log = Callable[[int, Mapping[str, Any]], None]


@contextmanager
def training_log(
    folder: Path, total: int, done: int, phase: str, tensorboard: bool, wandb: bool, at_each_step: Callable[[], None]
) -> Iterator[Log]:
    path = folder / (f"log-{phase}.jsonl" if phase else "log.jsonl")
    write_text(path, "".join(to_json(line) for line in read_log(path) if done and line["step"] <= done))
    title = f"Training ({phase})" if phase else "Training"
    if done:
        console.say(f"Resuming {title.lower()} after step {done}.")
    file = Appender(path)
    with ExitStack() as stack:
        asked = [_tensorboard] * tensorboard + [_wandb] * (wandb and done < total)
        dashboards = [stack.enter_context(each(folder, phase, done)) for each in asked]
        advance = stack.enter_context(console.progress(title, total, done))

        def log(step: int, record: Mapping[str, Any]) -> None:
            at_each_step()
            file.add(to_json({"step": step, **record}))
            for show in dashboards:
                show(step, {name: value for name, value in flatten(record).items() if isinstance(value, int | float)})
            if step:  # step 0 is the start, and no work is done yet
                advance(
                    ", ".join(f"{name} {record[name]:.3g}" for name in STATUS_FIELDS if record.get(name) is not None)
                )

        yield log


def log_in_to_wandb() -> None:
    """Before any model loads, since it may ask for a key."""
    import wandb

    try:
        if os.environ.get("WANDB_MODE") not in ("offline", "disabled"):
            wandb.login()
    except wandb.Error as error:
        raise ConfigError(
            f"train.wandb needs an account: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
        ) from error


@contextmanager
def _tensorboard(folder: Path, phase: str, done: int) -> Iterator[Log]:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / "tensorboard" / phase), purge_step=done + 1) as board:

        def show(step: int, numbers: Mapping[str, Any]) -> None:
            for name, value in numbers.items():
                board.add_scalar(name, value, step)

        yield show


@contextmanager
def _wandb(folder: Path, phase: str, done: int) -> Iterator[Log]:
    """Only the numbers are sent. By default wandb would add the terminal's text, the command and the machine."""
    import wandb

    name, id_file = folder.resolve().parent.name, folder / "wandb" / f"{phase or 'main'}.id"
    if not (done and id_file.exists()):
        write_text(id_file, uuid.uuid4().hex[:16])
    discreet = wandb.Settings(
        console="off",
        save_code=False,
        disable_git=True,
        x_disable_meta=True,
        x_save_requirements=False,
        host="unnamed",
        x_disable_stats=True,
        x_disable_machine_info=True,
    )
    with wandb.init(
        project=os.environ.get("WANDB_PROJECT", WANDB_PROJECT),
        name=f"{name} ({phase})" if phase else name,
        id=id_file.read_text(),
        resume="allow",
        dir=folder,
        reinit="create_new",
        settings=discreet,
    ) as run:
        run.define_metric("*", step_metric="step")  # wandb's own count cannot go back to a snapshot
        yield lambda step, numbers: run.log({"step": step, **numbers})
