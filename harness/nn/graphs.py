"""CUDA graphs. A decode step is thousands of small kernels, and launching them takes longer than running them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

Work = Callable[[], Tensor]


class CudaGraph:
    """Runs its work once, records it on the second call, and replays it from then on.

    The work must read the same tensors every time, which may change in place. Each result overwrites the last.
    """

    def __init__(self, work: Work, device: torch.device) -> None:
        self._work = work
        self._device = device
        self._is_warm = False
        self._replay: Work | None = None

    def __call__(self) -> Tensor:
        if not self._is_warm:
            self._is_warm = True
            return self._warm_up()
        self._replay = self._replay or self._record()
        return self._replay()

    def _warm_up(self) -> Tensor:
        """Libraries set up their work space on a stream's first use, which a recording must not hold."""
        usual, side = torch.cuda.current_stream(self._device), _side_stream(self._device)
        side.wait_stream(usual)
        with torch.cuda.stream(side):
            result = self._work()
        usual.wait_stream(side)
        return result

    def _record(self) -> Work:
        graph, device = torch.cuda.CUDAGraph(), self._device
        with torch.cuda.device(device), torch.cuda.graph(graph, None, _side_stream(device), "thread_local"):
            result = self._work()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay


@cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)
