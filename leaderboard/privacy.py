"""What is written for others names neither a private server nor a place on its owner's disk."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.core.hashing import digest

PUBLIC_HOSTS = ("api.openai.com", "127.0.0.1", "localhost")
HIDDEN = ".invalid"
"""The domain that is reserved for names that lead nowhere."""

_URL = r"\b[a-z][a-z0-9+]*://(?:[^\s/@]*@)?(?P<host>[^\s/:#|,)'\"]*)[^\s#|,)'\"]*(?<![.;:])"
_PATH = r"(?<![\w/.~<-])(?:~|/[\w.-]+|[A-Z]:(?=\\))(?:[/\\](?P<name>[^\s/\\|,)'\"]+))+/?"
_PRIVATE = re.compile(f"{_URL}|{_PATH}")
_COMPARISON = re.compile(r"(?<![^\s/])[^\s/]+-https?-[^\s/]+(?=-[0-9a-f]{8}(?:-\d+)?\.json)")
"""The name of a comparison's file spells its judge's address."""

Model = TypeVar("Model", bound=BaseModel)


def public_text(text: str) -> str:
    """A path keeps its last name. A server gets a name of its own, so that two of them stay two."""

    def replacement(found: re.Match[str]) -> str:
        if found["name"]:
            return found["name"]
        is_public = found["host"] in PUBLIC_HOSTS or found["host"].endswith(HIDDEN)
        return found[0] if is_public else f"https://server-{digest(found[0].rstrip('/'))[:4]}{HIDDEN}"

    return _COMPARISON.sub("…", _PRIVATE.sub(replacement, text))


def public(model: Model) -> Model:
    """The fields that are never written, such as a result's folder, stay as they are."""
    unwritten = {name: getattr(model, name) for name, field in type(model).model_fields.items() if field.exclude}
    return type(model).model_validate(_public(model.model_dump(mode="json")) | unwritten)


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return {public_text(key): _public(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    return public_text(value) if isinstance(value, str) else value
