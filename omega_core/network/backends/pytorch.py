"""The stages in PyTorch, on a CPU or under CUDA graphs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from omega_core.network.backend import Array, Backend, Plan
from omega_core.network.backends import inductor, lowering, machine, stages
from omega_core.network.backends.cuda_graphs import Graphed
from omega_core.network.model.omega import Omega


class OnDevice(Backend):
    """A backend whose arrays are PyTorch tensors."""

    def __init__(self, plan: Plan, name: str, device: str) -> None:
        super().__init__(plan, name)
        self.device = device

    def tensor(self, array: Array) -> Tensor:
        if isinstance(array, Tensor):
            return array
        tensor = torch.from_numpy(np.array(array))
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device == "cuda" else tensor

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, device=self.device)

    def numpy(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()


class PlainTorch(OnDevice):
    """The network exactly as it is defined: what every other backend is compared with."""

    static = False

    def __init__(self, plan: Plan, network: Omega, device: str = "cpu", name: str = "torch plain") -> None:
        super().__init__(plan, name, device)
        self.stages: dict[str, Callable[..., Sequence[Tensor]]] = dict(stages.cut(network.to(device), padded=False))

    @torch.no_grad()
    def run(self, stage: str, *inputs: Array) -> list[Array]:
        return list(self.stages[stage](*map(self.tensor, inputs)))


class FastTorch(PlainTorch):
    """Takes over `network`: folds its constants, narrows its weights and picks kernels for the device."""

    def __init__(
        self, plan: Plan, network: Omega, device: str, precision: str, threads: int, captured: bool = True
    ) -> None:
        """On a GPU, `captured=False` does without CUDA graphs and compiled blocks."""
        if precision == "auto":
            precision = "bfloat16" if machine.has_bfloat16(device) else "float32"
        if threads:
            torch.set_num_threads(threads)
        lowering.lower(network, precision).dense_head.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device == "cpu" and lowering.can_pack():
            lowering.pack(network, plan.grid[0] * plan.grid[1])
        super().__init__(plan, network, device, f"torch {device} {precision}{'' if captured else ' uncaptured'}")
        if device != "cuda" or not captured:
            return
        if network.config.width >= inductor.LEAST_WIDTH and machine.torch_can_compile():
            inductor.compile_blocks(network)
            self.stages |= {name: inductor.Checked(name, self.stages[name], precision) for name in ("encode", "fuse")}
        pool = torch.cuda.graph_pool_handle()
        self.stages = {name: Graphed(stage, pool) for name, stage in self.stages.items()}
