"""Keep a launcher's processes in step. A single process does not import torch for it."""

from contextlib import AbstractContextManager, nullcontext

from harness.core.launch import process_count


def all_together() -> AbstractContextManager[None]:
    if process_count() == 1:
        return nullcontext()

    from harness.nn.team import in_step

    return in_step()


def wait_for_all() -> None:
    if process_count() > 1:
        from harness.nn import Team

        Team().wait()
