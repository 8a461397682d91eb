"""Transformations that make a network faster for inference and leave its definition alone."""

import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn

from omega_core.network.model.layers import Block
from omega_core.network.model.omega import Omega

KEPT_IN_FLOAT32 = (
    "camera_head.branch",
    "camera_head.embed_pose",
    "dense_head.depth",
    "dense_head.confidence",
    "dense_head.last",
    "text_head.projector",
)


class Narrow(nn.Module):
    """A linear or convolutional layer in bfloat16. Residuals, norms and `exp` around it stay in float32."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer.to(torch.bfloat16)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.to(torch.bfloat16))


class Packed(nn.Module):
    """A linear layer whose weights are laid out once for the CPU's matrix kernels, instead of on every call."""

    def __init__(self, layer: nn.Linear, rows: int) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, rows)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


def lower(network: Omega, precision: str) -> Omega:
    """Fold each LayerScale into the layer before it and, for `bfloat16`, narrow the weights. Works in place."""
    network.requires_grad_(False).drop_point_heads()
    for block in [module for module in network.modules() if isinstance(module, Block)]:
        for layer, name in ((block.proj, "ls1"), (block.fc2, "ls2")):
            gamma = getattr(block, name).gamma
            layer.weight.data, layer.bias.data = layer.weight * gamma[:, None], layer.bias * gamma
            setattr(block, name, nn.Identity())
    if precision == "bfloat16":
        _swap(network, (nn.Linear, nn.Conv2d), Narrow)
    return network


def can_pack() -> bool:
    return platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()


def pack(network: Omega, rows: int) -> None:
    """Prepare the linear layers for products of about `rows` rows on an x86 CPU."""
    _swap(network, (nn.Linear,), lambda layer: Packed(layer, rows))


def _swap(network: Omega, kinds: tuple[type, ...], wrap: Callable[..., nn.Module]) -> None:
    for name in [name for name, module in network.named_modules() if isinstance(module, kinds)]:
        if not name.startswith(KEPT_IN_FLOAT32):
            parent, _, child = name.rpartition(".")
            setattr(network.get_submodule(parent), child, wrap(network.get_submodule(name)))
