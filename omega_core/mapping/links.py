"""Residuals that tie keyframes to each other directly, as a sensor of motion does, gathered into one sparse system."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from omega_core.geometry import transforms as tf
from omega_core.mapping.config import MAPPING

Block = tuple[np.ndarray, np.ndarray]
"""The first column (N,) of some unknowns, negative where they are held, and the Jacobians (N, R, unknowns)."""


class Links:
    """The unknowns are `size` for each of the first `moving` keyframes, then `more` that only these rows have."""

    def __init__(self, moving: int, size: int, more: int) -> None:
        self.first_more, self.width = moving * size, moving * size + more
        self._moving, self._size = moving, size
        self._errors: list[np.ndarray] = []
        self._entries: list[np.ndarray] = []

    def __bool__(self) -> bool:
        return bool(self._errors)

    def of_pose(self, keyframes: np.ndarray) -> np.ndarray:
        return np.where(keyframes < self._moving, keyframes * self._size, -1)

    def add(self, errors: np.ndarray, white: np.ndarray, blocks: Sequence[Block], robust: bool = False) -> np.ndarray:
        """`white` (N, R, R) takes `errors` (N, R) to standard deviations. Returns their mean squares, (N,)."""
        errors = np.einsum("nij,nj->ni", white, errors)
        squares = (errors**2).mean(1)
        weights = 1 / np.sqrt(1 + robust * squares / MAPPING.robust_link**2)
        rows = sum(map(len, self._errors)) + np.arange(errors.size).reshape(*errors.shape, 1)
        for first, jacobian in blocks:
            values = weights[:, None, None] * white @ jacobian
            columns = first[:, None, None] + np.arange(values.shape[2])
            self._entries.append(np.array(np.broadcast_arrays(values, rows, columns))[:, first >= 0].reshape(3, -1))
        self._errors.append((errors * weights[:, None]).ravel())
        return squares

    def normal(self) -> tuple[sparse.csc_matrix, np.ndarray]:
        """The Hessian and the gradient."""
        errors, (values, *where) = np.concatenate(self._errors), np.concatenate(self._entries, 1)
        jacobian = sparse.csc_matrix((values, np.array(where, int)), (len(errors), self.width))
        return (jacobian.T @ jacobian).tocsc(), jacobian.T @ errors


def diagonal(noise: np.ndarray) -> np.ndarray:
    """The whitening (N, R, R) of independent errors with this noise, (N, R)."""
    return np.eye(noise.shape[1]) / noise[..., None]


def turn_errors(a_from_b: np.ndarray, felt: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rotations (N, 3, 3) against a sensor's: errors in a's axes, and their Jacobians (N, 3, 6) against each pose."""
    of_a, of_b = np.zeros((2, len(felt), 3, 6))
    of_a[..., 3:], of_b[..., 3:] = -np.eye(3), a_from_b
    return tf.rotation_vector(a_from_b @ felt.transpose(0, 2, 1)), of_a, of_b
