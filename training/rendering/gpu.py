"""Rendering all the frames of a batch at once, with the ray caster as a CUDA kernel."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numba import config, cuda
from torch import Tensor

from training.rendering.raycast import CHANNELS, shade
from training.rendering.renderer import brightness, mipmaps

BLOCK = 16


@cuda.jit
def _kernel(solids: np.ndarray, ends: np.ndarray, views: np.ndarray, mips: np.ndarray, out: np.ndarray) -> None:
    column, row, frame = cuda.grid(3)
    if row < out.shape[1] and column < out.shape[2]:
        shade(solids[ends[frame] : ends[frame + 1]], views[frame], mips, out[frame], row, column)


class BatchRenderer:
    def __init__(self, textures: Sequence[np.ndarray]) -> None:
        self._mips = cuda.to_device(mipmaps(textures))

    def render(
        self, solids: Tensor, ends: Tensor, views: Tensor, suns: Tensor, size: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """RGB in [0, 1], (N, 3, H, W), and depth (N, H, W). Frame i has the solids from `ends[i]` to `ends[i + 1]`."""
        out = torch.empty(len(views), size[1], size[0], CHANNELS, device=views.device)
        blocks = -(-size[0] // BLOCK), -(-size[1] // BLOCK), len(views)
        _kernel[blocks, (BLOCK, BLOCK, 1)](*map(_as_array, (solids, ends, views)), self._mips, _as_array(out))
        light = brightness(out[..., 3], out[..., 4], suns[:, None, None], _blurred)
        images = (out[..., :3] * light[..., None]).clamp(0, 1).permute(0, 3, 1, 2)
        return images, torch.where(out[..., 5] > 0, out[..., 5], torch.inf)


def _as_array(tensor: Tensor) -> np.ndarray:
    """In the tensor's own memory. The kernel runs on PyTorch's default stream, so nothing has to wait."""
    return tensor.numpy() if config.ENABLE_CUDASIM else cuda.as_cuda_array(tensor, sync=False)


def _blurred(maps: Tensor, side: int, anchor: int) -> Tensor:
    """As `cv2.blur`."""
    return F.avg_pool2d(F.pad(maps, (anchor, side - 1 - anchor) * 2, "reflect"), side, 1)
