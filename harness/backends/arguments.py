"""Record the arguments that pass through to another library, without secrets or local paths."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.backends.server import shown
from harness.core.hashing import file_digest, folder_digest
from harness.core.options import flatten

_SECRET = re.compile(r"(.*[._])?(api_?key|key|secret|password|headers?(\..*)?)|(.*(hf|auth|access|api)_)?token", re.I)
_URL_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?.*")
# They change how the work is done, and may differ on resuming.
EXECUTION = (
    *("batch_size", "max_batch_size", "device", "parallelize", "num_concurrent", "max_retries", "timeout"),
    *("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "gpu_memory_utilization"),
    *("enforce_eager", "enable_chunked_prefill", "max_num_seqs", "max_num_batched_tokens", "cache_dir"),
)


def recorded(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that shape answers. A file or folder is given by name and content."""
    kept = {key: value for key, value in flatten(arguments).items() if not _SECRET.fullmatch(key)}
    return {key: _public(value) for key, value in kept.items() if key not in EXECUTION}


def redact(text: str, arguments: Mapping[str, Any]) -> str:
    for key, value in flatten(arguments).items():
        if _SECRET.fullmatch(key) and isinstance(value, str) and value:
            text = text.replace(value, "[key]")
        elif isinstance(value, str) and "://" in value:  # an error may quote the whole address, or only its path
            address = urlsplit(value)
            for secret in filter(None, (address.password, address.query)):
                text = text.replace(secret, "[key]")
            text = text.replace(address.path, urlsplit(_public(value)).path)
    return text


def _public(value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return value
    if "://" in value:
        return shown(_URL_SECRETS.sub("", value))
    path = Path(value).expanduser()
    if len(value) < 256 and path.exists():
        return f"{path.resolve().name}#{(folder_digest if path.is_dir() else file_digest)(path)[:16]}"
    return value
