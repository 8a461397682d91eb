"""Changes of light, colour, sharpness and noise that leave the geometry alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

DRAWS = 11
GREY = 0.2
"""The share of windows that lose their colour, as many robots' cameras have none."""


def augment(images: Tensor, seeds: list[int]) -> Tensor:
    """(B, S, 3, H, W) in [0, 1], with a seed for each window."""
    generators = [torch.Generator(images.device).manual_seed(seed) for seed in seeds]
    shape = DRAWS, images.shape[1], 3, 1, 1
    draws = iter(torch.stack([torch.rand(shape, generator=each, device=images.device) for each in generators], 1))

    def between(low: float, high: float, frames: int | None = 1, channels: int = 1) -> Tensor:
        return low + (high - low) * next(draws)[:, :frames, :channels]

    def blurred(rows: int, columns: int) -> Tensor:
        padding = rows // 2, columns // 2
        return F.avg_pool2d(x.flatten(0, 1), (rows, columns), 1, padding, count_include_pad=False).view_as(x)

    gain = (0.48 / (images.mean((1, 2, 3, 4), keepdim=True) + 0.02)) ** between(0.3, 1) * between(0.7, 1.3)
    x = images.contiguous() * (gain * between(0.9, 1.1, channels=3) * between(0.92, 1.08, None))
    grey = x.mean(2, keepdim=True)
    x = grey.lerp(x, between(0.5, 1.4) * (between(0, 1) > GREY)).clamp(1e-4, 1) ** between(0.75, 1.45)
    x = x.lerp(blurred(3, 3), between(-0.6, 0.9))
    for kernel in ((1, 5), (5, 1)):
        x = x.lerp(blurred(*kernel), between(-4, 1, None).clamp_min(0))
    noise = torch.stack([torch.randn(x.shape[1:], generator=each, device=x.device) for each in generators])
    return x.addcmul(noise, between(0, 0.16) ** 2).clamp(0, 1)
