"""What `torchrun` or `accelerate launch` told this process. Reading it does not import torch."""

import os


def process_count() -> int:
    """Clusters set WORLD_SIZE for whole jobs. Only a launcher also sets LOCAL_RANK."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_main_process() -> bool:
    return process_count() == 1 or os.environ.get("RANK") == "0"


def local_rank() -> int | None:
    return int(os.environ["LOCAL_RANK"]) if process_count() > 1 else None
