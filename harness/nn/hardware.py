"""Choose a device and a precision."""

import ctypes
import platform

import torch

from harness.core.errors import ConfigError
from harness.core.launch import local_rank

M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
SPARE_HOST_BYTES = 2**31


def choose_device(name: str) -> torch.device:
    """Resolve `auto` to the accelerator if there is one, or to this process's own, and check any other name."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name in ("auto", "cuda") and local_rank() is not None:
        name = f"cuda:{local_rank()}" if name == "cuda" or torch.cuda.is_available() else "cpu"
    if name == "auto":
        return accelerator or torch.device("cpu")
    kind, _, index = name.partition(":")
    present = accelerator is not None and kind == accelerator.type
    if name == "cpu" or (present and (index or "0") in map(str, range(torch.accelerator.device_count()))):
        return torch.device(name)
    raise ConfigError(f"This machine has no device '{name}'. Use auto or cpu.")


def require_own_device(name: str) -> None:
    """Processes that can see GPUs exchange tensors through NCCL, which needs each on its own."""
    if torch.cuda.is_available() and name not in ("auto", "cuda"):
        raise ConfigError(
            f"Under a launcher each process trains on its own GPU, so the device cannot be '{name}'. "
            "Choose GPUs, or none, with CUDA_VISIBLE_DEVICES."
        )


def choose_dtype(name: str, device: torch.device) -> str:
    """Resolve `auto` to bfloat16 where the hardware computes it natively, else to float32."""
    if name != "auto":
        return name
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if native else "float32"


def keep_freed_memory() -> None:
    """Stop glibc returning tensors' memory to the system: faulting it in again dominates CPU passes."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    """Between batches, give back what glibc has kept. It splinters, and would otherwise grow with every new shape."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def spare_bytes(device: torch.device) -> int:
    """What may be spent on speed alone. Main memory gives no error as it runs out, so little of it is risked."""
    if device.type != "cuda":
        return SPARE_HOST_BYTES
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return (torch.cuda.mem_get_info(device)[0] + cached) // 2
