"""`harness push`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.core import console
from harness.leaderboard import pushing


def push(
    run: Annotated[Path, typer.Argument(help="A trained run's folder.")],
    repo: Annotated[str, typer.Argument(help="The repository on the Hugging Face Hub, as OWNER/NAME.")],
    public: Annotated[bool, flags.switch("--public", "Let anyone read it.")] = False,
    all_files: Annotated[bool, flags.switch("--all-files", "Also upload other files that its trainer saved.")] = False,
    dry_run: Annotated[bool, flags.switch("--dry-run", "Show the files and the model card, and stop.")] = False,
) -> None:
    """Upload a checkpoint with a model card. It is private, and holds no text of the corpus."""
    files = pushing.files_to_push(run, repo, all_files)
    if dry_run:
        card = files["README.md"]
        assert isinstance(card, bytes)
        console.show(*files, "", *card.decode().splitlines())
        return
    address, is_private = pushing.push(files, repo, public)
    console.show(
        f"The checkpoint is at {address}, which is {'private' if is_private else 'public'}.",
        f"Evaluate it with: harness run --checkpoint {repo} --task TASK",
    )
