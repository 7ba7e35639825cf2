"""The failures that reach users as one message, each with its exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class HarnessError(Exception):
    """A failure whose message says what went wrong and what to do next."""

    exit_status = 1


class ConfigError(HarnessError):
    """A name, option, model or key cannot be used."""

    exit_status = 2


class DataError(HarnessError):
    """A corpus, run folder or other input file is missing or damaged."""

    exit_status = 2


class CallError(HarnessError):
    """One model call failed. Other calls may still succeed."""


class TrainingError(HarnessError):
    """Training cannot go on."""


def unknown(kind: str, name: str, known: Iterable[str]) -> ConfigError:
    """Describe a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return ConfigError(f"Unknown {kind} '{name}'. {hint}")
