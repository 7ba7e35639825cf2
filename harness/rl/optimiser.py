"""Updates by Adam, as the ToSCA authors' code configures it. torch's DDP and FSDP reduce the gradients."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from harness.core.errors import NEW_RUN, ConfigError, TrainingError
from harness.nn import Encoder, Network, Team
from harness.nn.hardware import return_freed_memory
from harness.nn.sharding import Pass
from harness.rl.options import LoopOptions
from harness.rl.passes import Inputs, Measures, add_over_processes, named, within_memory

BETAS = (0.9, 0.95)
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.1

Parameters = Mapping[str, Tensor]


def rate_share(update: int, total: int) -> float:
    """A linear warm-up, then a cosine from the peak rate down to a tenth of it. Updates count from 0."""
    warm_up = math.ceil(WARM_UP_SHARE * total)
    if update < warm_up:
        return (update + 1) / warm_up
    progress = min(1, (update + 1 - warm_up) / max(1, total - warm_up))
    return FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * (1 + math.cos(math.pi * progress)) / 2


class Optimiser:
    """Trains named weights. With `total_updates` the rate warms up and decays; without, it is constant.

    `also` holds further weights, each with a rate of its own, such as a value head's.
    Under a launcher, every process starts from the first one's weights and must make the same calls.
    """

    _betas = BETAS

    def __init__(
        self,
        weights: Parameters,
        learning_rate: float,
        total_updates: int | None = None,
        *,
        also: Sequence[tuple[Parameters, float]] = (),
        weight_decay: float = 0,
    ) -> None:
        if learning_rate is None:
            raise ConfigError("An Optimiser needs a learning rate. Only an Actor sizes its steps by train.target_kl.")
        groups = [(weights, learning_rate), *also]
        self._weights = {name: weight for group, _ in groups for name, weight in group.items()}
        if len(self._weights) < sum(len(group) for group, _ in groups):
            raise ValueError("Two weights have one name. Give a head's a prefix, as in named_parameters('head').")
        # Adam works on this process's part of each sharded weight, as on any other tensor.
        self._parameters = {name: _own_part(weight) for name, weight in self._weights.items()}
        self._rates = [rate for _, rate in groups]
        self._total = total_updates
        self._adam = torch.optim.Adam(
            [{"params": [self._parameters[name] for name in group]} for group, _ in groups],
            betas=self._betas,
            weight_decay=weight_decay,
            decoupled_weight_decay=bool(weight_decay),
        )
        self._ddp = _data_parallel(weight for weight in self._weights.values() if not _is_sharded(weight))
        self._stepped: list[Tensor] = []
        self.updates = 0

    def update(
        self, network: Network | Encoder, inputs: Inputs, options: LoopOptions, loss: Callable[[list[int]], Measures]
    ) -> dict[str, float]:
        """Learn from a batch. Returns its total of each measure, and the gradient's norm before clipping.

        `loss(rows)` runs `network` on those rows of `inputs`, and gives their part of the whole batch's loss.
        So to get a mean, divide by the size of the batch, not by the number of rows. An empty batch changes nothing.
        """
        if not inputs:
            return {}
        team = Team()

        def backward(groups: list[list[int]]) -> list[dict[str, Tensor]]:
            passes: list[Callable[[], Measures]] = [partial(loss, rows) for rows in groups]
            # DDP needs one pass of every process, and FSDP as many of each. Those that make up the number add nothing.
            needed = max(team.gather([len(passes)])) if network.sharded else 1
            passes += [lambda: 0 * named(loss([0]))["loss"]] * (needed - len(passes))
            return self._backward(passes, scale=team.size)  # both take the processes' mean, and we want their sum

        # A process that began again alone would leave the others waiting for its gradients.
        measured = within_memory(network, inputs, options, backward, can_repeat=team.size == 1)
        return_freed_memory()
        return add_over_processes(measured) | {"gradient_norm": self._step()}

    def minimise(self, loss: Tensor) -> float:
        """`update` for small networks, where every process computes the whole loss. Returns the gradient's norm."""
        self._backward([lambda: loss], scale=1)
        return self._step()

    def shorten_step(self, share: float) -> None:
        """Keep only this share of the last step, for an optimiser without further weights in `also`."""
        (group,) = self._adam.param_groups
        self._lengthen_step((share - 1) * group["lr"])
        group["lr"] *= share

    def state(self) -> dict[str, Tensor]:
        """The weights and Adam's moments."""
        state = {f"weights/{name}": weight.detach() for name, weight in self._parameters.items()}
        for index, moments in self._adam.state_dict()["state"].items():
            state |= {f"adam/{index}/{kind}": tensor for kind, tensor in moments.items()}
        return state | {"updates": torch.tensor(self.updates)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        copy_weights({name: state[f"weights/{name}"] for name in self._parameters}, self._parameters)
        adam = self._adam.state_dict()
        for key, tensor in state.items():
            if key.startswith("adam/"):
                _, index, kind = key.split("/")
                adam["state"].setdefault(int(index), {})[kind] = tensor.clone()
        self._adam.load_state_dict(adam)
        self.updates = int(state["updates"])

    def _backward(self, passes: Sequence[Callable[[], Measures]], scale: int) -> list[dict[str, Tensor]]:
        """Accumulate the passes' gradients. DDP reduces them during the last one."""
        measured = []

        def scaled(run: Callable[[], Measures]) -> Tensor:
            measures = named(run())
            measured.append({name: value.detach() for name, value in measures.items()})
            return scale * measures["loss"]

        for weight in self._weights.values():
            weight.grad = None  # another optimiser's loss may have reached these weights, as an actor's does a critic's
        for number, run in enumerate(passes, 1):
            with self._ddp.no_sync() if self._ddp and number < len(passes) else nullcontext():
                (self._ddp(partial(scaled, run)) if self._ddp else scaled(run)).backward()
        return measured

    def _step(self) -> float:
        whole, shards = [], []
        for name, weight in self._weights.items():
            if weight.grad is not None and _is_sharded(weight):
                shards.append(weight.grad)
                self._parameters[name].grad, weight.grad = _own_part(weight.grad), None
            elif weight.grad is not None:
                whole.append(weight.grad)
        norm = get_total_norm(whole)
        if shards:
            of_shards = get_total_norm(shards).full_tensor()  # type: ignore[attr-defined]
            norm = of_shards.hypot(norm.to(of_shards))
        if not norm.isfinite():
            raise TrainingError(
                f"Training diverged: a gradient is not finite. Train anew with lower learning rates. {NEW_RUN}"
            )
        clip_grads_with_norm_(self._parameters.values(), MAX_GRADIENT_NORM, norm)
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate * self._share(self._total)
        self._adam.step()
        self._stepped = [weight for weight in self._parameters.values() if weight.grad is not None]
        self._adam.zero_grad()
        self.updates += 1
        return float(norm)

    def _share(self, total: int | None) -> float:
        """Of the peak rate, for the next update."""
        return 1 if total is None else rate_share(self.updates, total)

    @torch.no_grad()
    def _lengthen_step(self, extra_rate: float) -> None:
        """Make the last step as it would have been at a rate this much higher. Adam's moments give its direction."""
        for weight in self._stepped if extra_rate else ():
            moments = self._adam.state[weight]
            first, second = (1 - beta ** float(moments["step"]) for beta in self._betas)
            spread = (moments["exp_avg_sq"] / second).sqrt_().add_(self._adam.defaults["eps"])
            weight.addcdiv_(moments["exp_avg"], spread, value=-extra_rate / first)


class FrozenWeights:
    """Weights that a snapshot must hold though no optimiser does, such as a target network's."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters

    def state(self) -> dict[str, Tensor]:
        return {name: _own_part(weight).detach() for name, weight in self._parameters.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        copy_weights(state, self._parameters)


@torch.no_grad()
def copy_weights(source: Parameters, target: Parameters) -> None:
    """A hard update of a target network."""
    for name, weight in target.items():
        _own_part(weight).copy_(_own_part(source[name]))


@torch.no_grad()
def move_towards(source: Parameters, target: Parameters, tau: float) -> None:
    """A soft update of a target network."""
    for name, weight in target.items():
        weight.lerp_(source[name], tau)


def _data_parallel(weights: Iterable[Tensor]) -> DistributedDataParallel | None:
    """DDP around these weights alone, since a model may carry several optimisers' adapters."""
    held = nn.ParameterList(weights)
    if Team().size == 1 or not held:
        return None
    held.requires_grad_(True)  # PEFT freezes every adapter but the active one, and DDP would leave those out
    # A pass may miss some weights: an encoder's pooler, or an expert that no token chose.
    return DistributedDataParallel(Pass(held), find_unused_parameters=True)


def _is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "to_local")


def _own_part(tensor: Tensor) -> Tensor:
    """The tensor or, under FSDP, this process's shard of it, in the same memory."""
    return tensor.detach().to_local() if _is_sharded(tensor) else tensor  # type: ignore[attr-defined]
