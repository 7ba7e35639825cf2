"""What a suite's file may hold."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.core.errors import ConfigError, unknown
from harness.core.storage import reason
from harness.runs.resolve.request import read_config


class Suite(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    about: str = ""
    hardware: str = ""
    defaults: dict[str, Any] = {}
    runs: list[dict[str, Any]]
    compare: list[dict[str, Any]] = []


def read_suite(path: Path) -> Suite:
    sections = {str(key).strip().lower(): value for key, value in read_config(path).items() if value is not None}
    for key in sections.keys() - Suite.model_fields.keys():
        raise unknown(f"section of {path}:", key, Suite.model_fields)
    if not sections.get("runs"):
        raise ConfigError(
            f"{path} lists no runs. Add `runs:`, then lines such as `- {{method: direct, task: esconv}}`."
        )
    try:
        return Suite.model_validate(sections)
    except ValidationError as error:
        raise ConfigError(f"{path} is not a suite: {reason(error)}.") from error
