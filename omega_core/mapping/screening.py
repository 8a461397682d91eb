"""Keeping corners that do not move with the world from ever becoming landmarks."""

import numpy as np
from scipy.spatial import cKDTree

from omega_core.geometry.camera import Pinhole
from omega_core.mapping.config import MAPPING
from omega_core.tracking import corners


def on_movers(
    camera: Pinhole, grey: np.ndarray, earlier: np.ndarray, earlier_from_now: np.ndarray, points: np.ndarray, new: int
) -> np.ndarray:
    """Which of the first `new` points, at guessed depths, were elsewhere a moment ago than any depth explains.

    The other points are landmarks, which show how well still things fit.
    """
    pixels, turned = camera.project(points), points @ earlier_from_now[:3, :3].T
    far, expected, near = (camera.project(turned + share * earlier_from_now[:3, 3]) for share in (0, 1, MAPPING.nearer))
    if np.count_nonzero(inside := camera.contains(expected)) < MAPPING.mover_neighbours:
        return np.zeros(new, bool)
    found, returns = corners.follow(grey, earlier, pixels[inside], expected[inside], careful=True)
    ray, offset = (near - far)[inside], found - far[inside]
    along = ((offset * ray).sum(1) / ((ray**2).sum(1) + 1e-9)).clip(0, 1)
    followed, misses = np.linalg.norm(returns, axis=1) < 1, np.linalg.norm(offset - along[:, None] * ray, axis=1)
    rows, misses = np.flatnonzero(inside)[followed], misses[followed]
    if np.count_nonzero(rows >= new) < MAPPING.mover_neighbours:
        return np.zeros(new, bool)
    moving = np.zeros(len(points), bool)
    parallax = np.linalg.norm(expected - far, axis=1)[rows]
    (least, of_median, of_parallax), parallax = MAPPING.mover_miss, np.maximum(parallax, np.median(parallax))
    moving[rows] = misses > least + of_median * np.median(misses[rows >= new]) + of_parallax * parallax
    flows, moved = (found - pixels[inside])[followed][moving[rows]], np.flatnonzero(moving)
    if len(moved) >= MAPPING.fewest_moving:  # a body moves as one, and failures of the flow do not
        others = cKDTree(pixels[moved]).query(pixels[moved], 5)[1][:, 1:]
        moving[moved] = (np.linalg.norm(flows[others] - flows[:, None], axis=2) < least).sum(1) >= 2
    if np.count_nonzero(moving) < MAPPING.fewest_moving:
        return np.zeros(new, bool)
    around = cKDTree(pixels[rows]).query(pixels[:new], MAPPING.mover_neighbours)[1]
    return moving[rows][around].mean(1) + moving[:new] * MAPPING.mover_share / 2 >= MAPPING.mover_share
