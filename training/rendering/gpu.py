"""The ray caster as a CUDA kernel."""

import numpy as np
from numba import cuda

from training.rendering.raycast import shade

BLOCK = 16
to_device = cuda.to_device


@cuda.jit
def _kernel(solids: np.ndarray, view: np.ndarray, mips: np.ndarray, out: np.ndarray) -> None:
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        shade(solids, view, mips, out, row, column)


def draw(solids: np.ndarray, view: np.ndarray, mips: np.ndarray, out: np.ndarray) -> None:
    blocks = -(-out.shape[1] // BLOCK), -(-out.shape[0] // BLOCK)
    _kernel[blocks, (BLOCK, BLOCK)](solids, view, mips, out)
