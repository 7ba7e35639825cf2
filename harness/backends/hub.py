"""Find models on the Hugging Face Hub or on disk, without loading them."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from harness.core.errors import ConfigError
from harness.core.hashing import folder_digest
from harness.core.options import Options, option
from harness.core.text import read_json

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FILES = ("adapter_*.safetensors", "*.json", "*.jinja", "*.model", "*.txt")  # with any tokenizer
ADAPTER_WEIGHTS = "adapter_model.safetensors"
RESAVE = "If you trust it, load it yourself and write it again with save_pretrained."
MERGE = "Merge it with PEFT's merge_and_unload, save the result and its tokenizer in one folder, and name that."
NAME_A_MODEL = "Name the folder that save_pretrained wrote or, for a trained run, use --checkpoint."
SAFETENSORS = (".safetensors", ".safetensors.index.json")


class UnknownModel(ConfigError):
    """Neither a folder nor the hub has a model of this name."""


class StoredOptions(Options):
    revision: str | None = option(None, "A branch, tag or commit on the hub. The commit is recorded.")
    trust_remote_code: bool = option(False, "Run the Python code that the model ships with.", omit_default=True)


def hub_revision(name: str, revision: str | None = None) -> str:
    """The commit that a model's name points to. Only its small configuration file is fetched."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, GatedRepoError

    try:
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
        except EntryNotFoundError:
            return Path(hf_hub_download(name, ADAPTER_CONFIG, revision=revision)).parent.name
    except GatedRepoError as error:
        raise ConfigError(
            f"The model '{name}' is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
        ) from error
    except Exception as error:
        # The hub reports a wrong name, a private model and a dead connection through unrelated classes.
        raise UnknownModel(
            f"Unknown model '{name}': it is not a folder, and the Hugging Face Hub did not supply it "
            f"({type(error).__name__}). Check the name, your access and the connection. "
            "For a hosted model, write openai:NAME."
        ) from error


class Stored:
    """A model or a PEFT adapter that is named by a hub name or a folder."""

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
        if self._folder is None:
            return None
        if self.adapter:
            raise ConfigError(f"{self._name} is an adapter, which cannot run here. {MERGE}")
        if not (self._folder / "config.json").exists():
            raise ConfigError(f"The folder {self._name} is not a model: it has no config.json. {NAME_A_MODEL}")
        if (self._folder / ADAPTER_CONFIG).exists():
            raise ConfigError(
                f"{self._name} holds both whole weights and an adapter, which may already be merged into them. Move "
                "the adapter_* files to another folder. If it is not merged, name that in models.ROLE.adapter."
            )
        return folder_digest(require_plain_weights(self._folder))

    @cached_property
    def adapter(self) -> Path | None:
        """The adapter's folder on this machine, or None for a whole model."""
        if self._folder:
            is_adapter = (self._folder / ADAPTER_CONFIG).is_file() and not any(self._folder.glob("model*.safetensors"))
            return require_plain_weights(self._folder) if is_adapter else None

        from huggingface_hub import hf_hub_download, snapshot_download
        from huggingface_hub.errors import EntryNotFoundError

        revision = self.revision
        try:
            hf_hub_download(self._name, ADAPTER_CONFIG, revision=revision)
            folder = snapshot_download(self._name, revision=revision, allow_patterns=list(ADAPTER_FILES))
        except EntryNotFoundError:
            return None
        except Exception as error:
            raise unloadable(self._name, error) from error
        return require_plain_weights(Path(folder))

    def base(self) -> "Stored":
        """The model that an adapter says it was trained on."""
        assert self.adapter is not None
        _, config = next(read_json(self.adapter / ADAPTER_CONFIG), (None, None))
        config = config if isinstance(config, dict) else {}
        name = config.get("base_model_name_or_path")
        setting = shlex.quote(f"models.ROLE.adapter={self._name}")
        advice = f"Name your copy of its base as the model, for the responder with --model, and add --set {setting}"
        if not name:
            raise ConfigError(f"The adapter '{self._name}' does not say what it was trained on. {advice}")
        base = Stored(str(name), config.get("revision"))
        try:
            base.revision  # noqa: B018
        except ConfigError as error:
            why = "That folder is not on this machine." if Path(name).is_absolute() else error
            raise ConfigError(f"The adapter '{self._name}' was trained on '{name}'. {why}\n{advice}") from error
        return base


def require_plain_weights(folder: Path) -> Path:
    """Refuse settings under which transformers or PEFT would unpickle a file, or import a module that they name."""
    config, adapter = (
        next(read_json(path), (path, None))[1] if path.is_file() else None
        for path in (folder / "config.json", folder / ADAPTER_CONFIG)
    )
    if isinstance(config, dict) and not str(config.get("transformers_weights") or ADAPTER_WEIGHTS).endswith(
        SAFETENSORS
    ):
        raise ConfigError(f"The model in {folder} needs safetensors weights. {RESAVE}")
    if isinstance(adapter, dict) and (adapter.get("megatron_config") or not (folder / ADAPTER_WEIGHTS).is_file()):
        raise ConfigError(f"The adapter in {folder} needs safetensors weights and no Megatron settings. {RESAVE}")
    return folder


@contextmanager
def loading(name: str, trained: Path | None = None) -> Iterator[None]:
    """Around reading a model's files: transformers stays quiet, and any error names the model and the way out."""
    silence_loading()
    try:
        yield
    except Exception as error:
        raise unloadable(name, error, trained) from error


def unloadable(name: str, error: Exception, trained: Path | None = None) -> ConfigError:
    reason = str(error).strip().partition("\n")[0]
    if "trust_remote_code" in str(error):
        whose = "the model's author and the checkpoint's" if trained else "its author"
        reason = f"it needs its own Python code. If you trust {whose}, add --set models.ROLE.trust_remote_code=true."
    elif "model.safetensors" in reason and isinstance(error, OSError):
        reason = f"it has no safetensors weights, and other formats can run code. {RESAVE}"
    elif "`model_type` key" in reason:  # a run folder has a config.json too
        reason = f"its config.json is not a model's. {NAME_A_MODEL}"
    elif "instantiate the backend tokenizer" in reason:
        reason = "it has no tokenizer that can be read. Save its tokenizer in the same folder, with save_pretrained."
    where = f" with the weights in {trained}" if trained else ""
    return ConfigError(f"The model '{name}' cannot be loaded{where}: {reason}")


def silence_loading() -> None:
    """Turn off transformers' own bars and notices, which would tear ours."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
