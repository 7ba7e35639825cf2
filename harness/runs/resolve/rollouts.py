"""Defaults that keep a trainer's rollouts from waiting: a vLLM of its own, and room for all its calls at once."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from harness.backends.server import ServerOptions
from harness.backends.transformers import TransformersBackend
from harness.core.launch import process_count
from harness.core.plugins import Demand
from harness.engine.backend import Backend
from harness.runs.resolve.profiles import with_roles_in_use
from harness.runs.resolve.request import Request
from harness.runs.trainer import TRAINERS, TrainerSpec

ROLLOUTS = "rollouts"


def colocated_rollouts(
    trainer: TrainerSpec | None, backends: Mapping[str, Backend], request: Request
) -> dict[str, Any]:
    """Defaults that name the responder on vLLM as the `rollouts` role, if vLLM and a GPU with room are present."""
    responder, is_settled = backends.get("responder"), ROLLOUTS in request.models
    if is_settled or not (trainer and type(responder) is TransformersBackend and find_spec("vllm")):
        return {}
    options, declared = request.read(trainer.options, "train"), TRAINERS.get(trainer.name)
    could_use = ROLLOUTS in with_roles_in_use(declared, request.over({f"models.{ROLLOUTS}.name": "vllm"})).roles
    if not (could_use and getattr(options, "rank", None) and process_count() == 1):
        return {}
    if not (responder.suits_colocation() and _has_room(backends, options)):
        return {}
    pinned = responder.pinned()
    settings = {"name": f"vllm:{pinned['name']}", "revision": pinned["revision"]}
    return {f"models.{ROLLOUTS}.{key}": value for key, value in settings.items() if value}


def _has_room(backends: Mapping[str, Backend], options: Any) -> bool:
    """Beside all the run's other models, an actor and a critic. Another vLLM would have taken the card for itself."""
    from harness.nn.footprint import card_bytes, colocated_bytes, training_bytes

    shapes = {role: shape for role, backend in backends.items() if (shape := backend.shape())}
    learning = Demand(
        trained=["responder"] * 2,
        lora_rank=options.rank,
        top_layers=options.lora_layers,
        recompute=options.gradient_checkpointing,
        pass_tokens=options.least_pass_tokens,
    )
    needed = training_bytes(learning, shapes, 1) + colocated_bytes(shapes["responder"])
    return needed <= card_bytes() and not any(backends[role].kind == "vllm" for role in shapes)


def wide_calls(trainer: TrainerSpec | None, backends: Mapping[str, Backend], request: Request) -> dict[str, Any]:
    """Defaults that let each server have a call in flight for every episode in play."""
    options = request.read(trainer.options, "train") if trainer else None
    width = min(getattr(options, "parallel_episodes", 0), getattr(options, "turns_per_iteration", 0)) // process_count()
    limits = {role: getattr(backend, "options", None) for role, backend in backends.items()}
    narrow = (role for role, each in limits.items() if isinstance(each, ServerOptions) and each.concurrency < width)
    return {f"models.{role}.concurrency": width for role in narrow}
