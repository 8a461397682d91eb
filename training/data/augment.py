"""Changes of light, colour, sharpness and noise that leave the geometry alone."""

import torch
import torch.nn.functional as F
from torch import Tensor


def augment(images: Tensor, seeds: list[int]) -> Tensor:
    """(B, S, 3, H, W) in [0, 1], with a seed for each window."""
    return torch.stack(
        [_window(x, torch.Generator(x.device).manual_seed(seed)) for x, seed in zip(images, seeds, strict=True)]
    )


def _window(x: Tensor, generator: torch.Generator) -> Tensor:
    def between(low: float, high: float, frames: int = 1, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(frames, channels, 1, 1, generator=generator, device=x.device)

    def blurred(rows: int, columns: int) -> Tensor:
        return F.avg_pool2d(x, (rows, columns), 1, (rows // 2, columns // 2), count_include_pad=False)

    x = (
        x
        * (0.48 / (x.mean() + 0.02)) ** between(0.3, 1)
        * between(0.7, 1.3)
        * between(0.9, 1.1, channels=3)
        * between(0.92, 1.08, len(x))
    )
    grey = x.mean(1, keepdim=True)
    x = grey.lerp(x, between(0.5, 1.4) * (between(0, 1) > 0.08)).clamp(1e-4, 1) ** between(0.75, 1.45)
    x = x.lerp(blurred(3, 3), between(-0.6, 0.9))
    for kernel in ((1, 5), (5, 1)):
        x = x.lerp(blurred(*kernel), between(-4, 1, len(x)).clamp_min(0))
    return (x + torch.randn(x.shape, generator=generator, device=x.device) * between(0, 0.16) ** 2).clamp(0, 1)
