"""Find models on the Hugging Face Hub without loading them."""

from pathlib import Path

from harness.errors import ConfigError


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


def silence_loading() -> None:
    """Turn off transformers' own bars and notices, which would tear ours."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
