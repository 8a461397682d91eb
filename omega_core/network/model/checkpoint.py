"""Loading and saving weights. Neither kind of file can run code."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from omega_core.errors import OmegaError
from omega_core.io import tensor_files
from omega_core.network.model import official
from omega_core.network.model.catalogue import RELEASED_TENSOR, Checkpoint, find, is_released
from omega_core.network.model.omega import Omega
from omega_core.settings import DEFAULT_MODEL

Module = TypeVar("Module", bound=nn.Module)


def load(model: Checkpoint | str | Path = DEFAULT_MODEL) -> Omega:
    """The network in float32 on the CPU, in evaluation mode."""
    source = model if isinstance(model, Checkpoint) else find(model)
    return filled(partial(Omega, source.config), source.path)


def filled(build: Callable[[], Module], path: Path) -> Module:
    """A module with a file's weights. It takes no memory of its own, whatever sizes the file declared."""
    try:
        with torch.device("meta"):
            module = build()
        released = isinstance(module, Omega) and is_released(path)
        state = official.translate(read_released(path)) if released else _unpack(load_file(path))
        module.load_state_dict(state, assign=True)
    except (ArithmeticError, LookupError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise OmegaError(f"{path} does not fit its architecture: {' '.join(str(error).split())[:200]}") from error
    for name, value in state.items():
        if not value.sum().isfinite():
            raise OmegaError(f"{path} is damaged: {name} is not finite")
    return module.eval()


def require_suffix(path: Path) -> None:
    if path.suffix != ".safetensors":
        raise OmegaError(f"a checkpoint's name must end in .safetensors, unlike {path}")


def save(network: Omega, path: Path, int8: bool = False, command: str = "") -> None:
    """Write one self-describing file. `int8` stores large matrices in a quarter of the space.

    `command` names the subcommand of `omega train` that may later replace it.
    """
    require_suffix(path)
    state = {name: value.detach().float().cpu().contiguous() for name, value in network.state_dict().items()}
    metadata = {"config": network.config.to_json(), "command": command}
    tensor_files.write(path, "checkpoint", metadata, partial(save_file, _pack(state) if int8 else state))


def read_released(path: Path) -> dict[str, Tensor]:
    read = partial(torch.load, map_location="cpu", weights_only=True, mmap=True)
    try:
        state = load_file(path) if path.suffix == ".safetensors" else read(path)
    except Exception as error:  # PyTorch raises half a dozen types for a file that it cannot read
        raise OmegaError(f"{path} is damaged, incomplete or not a plain state dict; fetch it again") from error
    is_plain = isinstance(state, dict) and all(isinstance(value, Tensor) for value in state.values())
    if not is_plain or RELEASED_TENSOR not in state:
        raise OmegaError(f"{path} is not a VGGT or VGGT-Ω checkpoint")
    return state


def _pack(state: dict[str, Tensor]) -> dict[str, Tensor]:
    packed = dict(state)
    for name, value in state.items():
        if name.endswith("weight") and value.numel() > 30_000 and value[0].numel() >= 256:
            scale = value.abs().amax(tuple(range(1, value.ndim)), keepdim=True).clamp_min(1e-12) / 127
            packed[name], packed[f"{name}.scale"] = (value / scale).round().to(torch.int8), scale
    return packed


def _unpack(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """Float32 entries are not copied, so that a large model is in memory only once."""
    scales = {name.removesuffix(".scale"): stored.pop(name) for name in list(stored) if name.endswith(".scale")}
    if any(scale.shape != (len(stored[name]), *[1] * (stored[name].ndim - 1)) for name, scale in scales.items()):
        raise ValueError("an int8 matrix needs one scale for each row")
    return {name: (value * scales[name] if name in scales else value).float() for name, value in stored.items()}
