"""Upload a checkpoint to the Hugging Face Hub, without what only resuming needs, which holds the corpus."""

import json
from collections.abc import Mapping
from fnmatch import fnmatch
from hashlib import sha256
from pathlib import Path

from harness.backends.hub import ADAPTER_CONFIG
from harness.core.errors import ConfigError, HarnessError
from harness.core.hashing import digest, file_digest
from harness.core.storage import to_json
from harness.leaderboard.model_card import ELSEWHERE, model_card
from harness.leaderboard.privacy import public
from harness.runs.resolve.checkpoint import IN_RUN, MANIFEST, ON_THE_HUB, Checkpoint, TrainedModel, evaluated_files
from harness.runs.results.folder import RunFolder

WITHOUT_TEXT = (
    *("*.safetensors", "*.safetensors.index.json", "*config.json", "q-scale.json", "labels.json"),
    *("tokenizer.*", "tekken.json", "*token*_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.jinja"),
)
"""What transformers, PEFT and the kit write. Any other file is a plugin's, and might quote the corpus."""

Files = dict[str, Path | bytes]


def files_to_push(run: Path, repo: str, all_files: bool) -> Files:
    """By their path in the repository."""
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    try:
        validate_repo_id(repo)
    except ValueError as error:
        raise ConfigError(f"'{repo}' cannot name a repository. {error}") from error
    if "/" not in repo:
        raise ConfigError(f"Give the repository with its owner, as in YOUR-NAME/{repo}.")
    checkpoint = Checkpoint.open(run)
    stored = evaluated_files(checkpoint.folder)
    unknown = [name for name, path in stored.items() if not any(fnmatch(path.name, each) for each in WITHOUT_TEXT)]
    if unknown and not all_files:
        raise ConfigError(
            f"Its trainer also saved {', '.join(sorted(unknown))}, which may quote the corpus. "
            "If they can be shared, add --all-files."
        )
    files = {name: _without_paths(path) for name, path in stored.items()}
    hashes = {name: file_digest(it) if isinstance(it, Path) else sha256(it).hexdigest() for name, it in files.items()}
    models = {key: _shared(getattr(checkpoint.manifest, key)) for key in ("models", "frozen")}
    manifest = public(checkpoint.manifest).model_copy(update=models | {"sha256": digest(hashes)})
    files[MANIFEST] = to_json(manifest, 2).encode()
    around = RunFolder(checkpoint.folder.parent.parent)
    result = around.result() if checkpoint.folder == around.path / IN_RUN else None
    card = model_card(repo, manifest, (public(around.config()), public(result)) if result else None)
    return {"README.md": card.encode(), **{f"{ON_THE_HUB}/{name}": each for name, each in sorted(files.items())}}


def push(files: Files, repo: str, is_public: bool) -> tuple[str, bool]:
    """In one commit. Returns the repository's address, and whether it is private."""
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    hub = HfApi()
    try:
        address = hub.create_repo(repo, private=not is_public, exist_ok=True)
        found = hub.model_info(repo)
        present = {each.rfilename for each in found.siblings or ()} - {".gitattributes"}
        if not (found.private or is_public):
            raise ConfigError(f"{repo} exists and is public. Add --public, or name another repository.")
        if present - {"README.md"} and f"{ON_THE_HUB}/{MANIFEST}" not in present:
            raise ConfigError(f"{repo} already holds something other than a checkpoint. Name another repository.")
        stale = sorted(name for name in present - files.keys() if name.startswith(f"{ON_THE_HUB}/"))
        added = [CommitOperationAdd(name, contents) for name, contents in files.items()]
        hub.create_commit(repo, [*added, *map(CommitOperationDelete, stale)], commit_message="Upload a checkpoint")
    except HarnessError:
        raise
    except Exception as error:  # the Hub's client has no one class for its failures
        raise HarnessError(
            f"The upload to {repo} failed: {error}\nCheck the connection, and that `hf auth login` was given a token "
            "that may write there."
        ) from error
    return str(address), bool(found.private)


def _without_paths(path: Path) -> Path | bytes:
    """An adapter names the folder of a local base."""
    if path.name == ADAPTER_CONFIG:
        config = json.loads(path.read_bytes())
        if (base := config.get("base_model_name_or_path")) != (shared := _elsewhere(base)):
            return to_json(config | {"base_model_name_or_path": shared}, 2).encode()
    return path


def _shared(models: Mapping[str, TrainedModel]) -> dict[str, TrainedModel]:
    return {
        role: TrainedModel(settings={key: _elsewhere(value) for key, value in model.settings.items()}, base=model.base)
        for role, model in models.items()
    }


def _elsewhere(value: object) -> object:
    folder = str(value).removeprefix("encoder:")
    return str(value).replace(folder, f"{ELSEWHERE}/{Path(folder).name}") if Path(folder).is_absolute() else value
