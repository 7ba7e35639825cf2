"""Find models on the Hugging Face Hub or on disk, without loading them."""

from functools import cached_property
from pathlib import Path

from harness.config.options import Options, option
from harness.errors import ConfigError
from harness.hashing import folder_digest
from harness.reading.text import read_json

ADAPTER_WEIGHTS = "adapter_model.safetensors"
SAFETENSORS = (".safetensors", ".safetensors.index.json")


class StoredOptions(Options):
    revision: str | None = option(None, "A branch, tag or commit on the hub. The commit is recorded.")
    trust_remote_code: bool = option(False, "Run the Python code that the model ships with.", omit_default=True)


def hub_revision(name: str, revision: str | None = None) -> str:
    """The commit that a model's name points to. Only its small configuration file is fetched."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except GatedRepoError as error:
        raise ConfigError(
            f"The model '{name}' is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
        ) from error
    except Exception as error:
        # The hub reports a wrong name, a private model and a dead connection through unrelated classes.
        raise ConfigError(
            f"Unknown model '{name}': it is not a folder, and the Hugging Face Hub did not supply it "
            f"({type(error).__name__}). Check the name, your access and the connection. "
            "For a hosted model, write openai:NAME."
        ) from error


class Stored:
    """A model that is named by a hub name or a folder."""

    def __init__(self, name: str, revision: str | None) -> None:
        folder = Path(name).expanduser()
        self._folder = folder.resolve() if folder.is_dir() else None
        self._name = name
        self._asked = revision
        self.label = self._folder.name if self._folder else name
        self.location = str(self._folder or name)

    @cached_property
    def revision(self) -> str | None:
        return None if self._folder else hub_revision(self._name, self._asked)

    @cached_property
    def content_hash(self) -> str | None:
        if self._folder and not (self._folder / "config.json").exists():
            raise ConfigError(
                f"The folder {self._name} is not a model: it has no config.json. "
                "For weights that harness trained, use --checkpoint."
            )
        return folder_digest(require_plain_weights(self._folder)) if self._folder else None


def require_plain_weights(folder: Path) -> Path:
    """Refuse settings under which transformers or PEFT would unpickle a file, or import a module that they name."""
    config, adapter = (
        next(read_json(path), (path, None))[1] if path.is_file() else None
        for path in (folder / "config.json", folder / "adapter_config.json")
    )
    if isinstance(config, dict) and not str(config.get("transformers_weights") or ADAPTER_WEIGHTS).endswith(
        SAFETENSORS
    ):
        raise ConfigError(f"The model in {folder} needs safetensors weights.")
    if isinstance(adapter, dict) and (adapter.get("megatron_config") or not (folder / ADAPTER_WEIGHTS).is_file()):
        raise ConfigError(f"The adapter in {folder} needs safetensors weights and no Megatron settings.")
    return folder


def unloadable(name: str, error: Exception, trained: Path | None = None) -> ConfigError:
    reason = str(error).strip().partition("\n")[0]
    if "trust_remote_code" in str(error):
        whose = "the model's author and the checkpoint's" if trained else "its author"
        reason = f"it needs its own Python code. If you trust {whose}, add --set models.ROLE.trust_remote_code=true."
    where = f" with the weights in {trained}" if trained else ""
    return ConfigError(f"The model '{name}' cannot be loaded{where}: {reason}")


def silence_loading() -> None:
    """Turn off transformers' own bars and notices, which would tear ours."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
