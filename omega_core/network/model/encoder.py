"""The DINO image encoder, which sees one frame at a time."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from omega_core.network.model.config import Config
from omega_core.network.model.layers import Block, Norm, Rope, learned


def bicubic(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """PyTorch's antialiased bicubic resize, as two products, which every exporter can fold into a constant."""

    def weights(old: int, new: int) -> Tensor:
        cells, centres = (torch.arange(count, device=maps.device) + 0.5 for count in (old, new))
        x = (cells - centres[:, None] * old / new).abs() / max(old / new, 1)
        kernel = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2))
        return kernel / kernel.sum(1, keepdim=True)

    return weights(maps.shape[-2], size[0]) @ maps @ weights(maps.shape[-1], size[1]).T


class Encoder(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.patch, self.bicubic = config.width, config.patch, config.encoder == "dinov2-reg"
        rotary, (side, epsilon) = config.encoder == "dinov3", (37, 1e-6) if self.bicubic else (16, 1e-5)
        self.embed = nn.Linear(3 * config.patch**2, width)
        self.leading = learned(0.02, 1, 1 if config.encoder == "dinov2" else 5, width)
        self.rope = Rope(width // config.heads) if rotary else None
        self.positions = None if rotary else learned(0.02, 1, width, side, side)
        self.blocks = nn.ModuleList(Block(width, config.heads, epsilon=epsilon) for _ in range(config.encoder_blocks))
        self.norm = Norm(width, epsilon)
        for name, values in (("mean", [0.485, 0.456, 0.406]), ("deviation", [0.229, 0.224, 0.225])):
            self.register_buffer(name, torch.tensor(values, device="cpu")[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """RGB in [0, 1], (N, 3, H, W), to patch tokens (N, H / patch, W / patch, width)."""
        count, rows, columns = images.shape[0], images.shape[2] // self.patch, images.shape[3] // self.patch
        pixels = ((images - self.mean) / self.deviation).reshape(count, 3, rows, self.patch, columns, self.patch)
        x = self.embed(pixels.permute(0, 2, 4, 1, 3, 5).reshape(count, rows * columns, -1)).float()
        if self.positions is not None:
            resize = bicubic if self.bicubic else partial(F.interpolate, mode="bilinear")
            x = x + resize(self.positions, (rows, columns)).flatten(2).transpose(1, 2)
        leading = self.leading.shape[1]
        rotation = self.rope(rows, columns, leading) if self.rope is not None else None
        x = torch.cat([self.leading.expand(count, -1, -1), x], 1)
        for block in self.blocks:
            x = block(x, rotation)
        return self.norm(x[:, leading:]).unflatten(1, (rows, columns))
