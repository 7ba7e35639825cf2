"""Defaults that keep a trainer's rollouts from waiting: a vLLM of its own, and room for all its calls at once."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from harness.backends.server import ServerOptions
from harness.backends.transformers import TransformersBackend
from harness.core.launch import process_count
from harness.core.plugins import Role
from harness.engine.backend import Backend
from harness.runs.resolve.models import backend_of
from harness.runs.resolve.request import Request
from harness.runs.trainer import TrainerSpec

ROLLOUTS = "rollouts"
MOST_OF_THE_CARD = 0.4  # the trainer needs the rest


def colocated_rollouts(
    trainer: TrainerSpec | None, roles: Mapping[str, Role], request: Request, profile: str
) -> dict[str, Any]:
    """Defaults that name the responder on vLLM as the `rollouts` role, if vLLM and a GPU with room are present."""
    is_open = trainer and ROLLOUTS in trainer.roles and "responder" in roles and process_count() == 1
    if not (trainer and is_open) or request.names(ROLLOUTS) or request.switches_off(ROLLOUTS) or not find_spec("vllm"):
        return {}
    responder = backend_of("responder", roles, request, profile)
    weights = getattr(request.read(trainer.options, "train"), "weights", None)
    if weights != "lora" or type(responder) is not TransformersBackend or not responder.suits_colocation():
        return {}

    from harness.nn.footprint import colocated_share

    if colocated_share(responder.shape()) > MOST_OF_THE_CARD:
        return {}
    pinned = responder.pinned()
    settings = {"name": f"vllm:{pinned['name']}", "revision": pinned["revision"]}
    return {f"models.{ROLLOUTS}.{key}": value for key, value in settings.items() if value}


def wide_calls(trainer: TrainerSpec | None, backends: Mapping[str, Backend], request: Request) -> dict[str, Any]:
    """Defaults that let each server have a call in flight for every episode in play."""
    options = request.read(trainer.options, "train") if trainer else None
    width = min(getattr(options, "parallel_episodes", 0), getattr(options, "turns_per_iteration", 0)) // process_count()
    limits = {role: getattr(backend, "options", None) for role, backend in backends.items()}
    narrow = (role for role, each in limits.items() if isinstance(each, ServerOptions) and each.concurrency < width)
    return {f"models.{role}.concurrency": width for role in narrow}
