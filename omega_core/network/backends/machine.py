"""What this machine has, found without importing PyTorch where that can be avoided."""

import ctypes
import gc
import logging
import os
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType

from omega_core.errors import first_line

log = logging.getLogger("omega")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def peak_memory(process: int | str = "self") -> int:
    """The most bytes that a process has had resident."""
    return 1024 * int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0])


@cache
def cpu_field(name: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def has_bfloat16(device: str) -> bool:
    """In hardware: where it is emulated it is slower than float32."""
    if device == "cuda":
        import torch

        return torch.cuda.get_device_capability()[0] >= 8
    return bool({"avx512_bf16", "amx_bf16"} & set(cpu_field("flags").split()))


def free_memory() -> None:
    """Give back what dropped backends held, so that TensorRT and other processes can have it too."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    if torch := sys.modules.get("torch"):
        with suppress(RuntimeError):  # after some faults every CUDA call raises
            torch.cuda.empty_cache()


@cache
def torch_release() -> tuple[int, ...]:
    return _release(metadata.version("torch"))


def torch_can_compile() -> bool:
    """The ONNX export and the check of compiled blocks use calls that are new in PyTorch 2.6."""
    return torch_release() >= (2, 6)


def torch_cuda() -> str | None:
    """The CUDA that PyTorch was built for."""
    import torch

    return torch.version.cuda


@cache
def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that NVIDIA's driver supports, or None with no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000, version.value % 1000 // 10


@cache
def gpu_fault() -> str | None:
    """Why PyTorch cannot use the GPU, where there is an NVIDIA driver."""
    if not (driver := driver_cuda()):
        return None
    import torch

    try:
        torch.ones(1, device="cuda").item()  # `is_available` is true even of a build with no kernels for this GPU
        return None
    except Exception as error:
        cause, built = first_line(error), torch_cuda()
    supported = ".".join(map(str, driver))
    if built is None:
        cause = f"it was built without CUDA; install a build for CUDA {supported} or earlier"
    elif _release(built)[0] > driver[0] > 0:
        cause = (
            f"it needs CUDA {built}, but the driver supports only {supported}; update that, or install an older build"
        )
    return f"PyTorch {torch.__version__} cannot use the GPU: {cause}"


@cache
def gpu() -> str | None:
    """The name of the CUDA device that PyTorch can use."""
    if not driver_cuda() or gpu_fault():
        return None
    import torch

    return torch.cuda.get_device_name()


@cache
def library(name: str) -> ModuleType | None:
    """One that we can do without. If it is there but broken, the log says so."""
    try:
        return import_module(name)
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == name):
            log.warning("%s cannot be imported: %s", name, first_line(error))
        return None


def tensorrt() -> ModuleType | None:
    """The installed TensorRT bindings, if they are 10.3 or later or TensorRT for RTX."""
    for name in ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings"):
        if (module := library(name)) and (name != "tensorrt" or _release(module.__version__) >= (10, 3)):
            return module
    return None


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
