"""What `torchrun` or `accelerate launch` told this process. Reading it does not import torch."""

import os
from contextlib import AbstractContextManager, nullcontext


def process_count() -> int:
    """Clusters set WORLD_SIZE for whole jobs. Only a launcher also sets LOCAL_RANK."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_main_process() -> bool:
    return process_count() == 1 or os.environ.get("RANK") == "0"


def local_rank() -> int | None:
    return int(os.environ["LOCAL_RANK"]) if process_count() > 1 else None


def all_together() -> AbstractContextManager[None]:
    if process_count() == 1:
        return nullcontext()

    from harness.nn.team import in_step

    return in_step()


def wait_for_all() -> None:
    if process_count() > 1:
        from harness.nn import Team

        Team().wait()
