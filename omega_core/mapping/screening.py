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
    pixels, turned, none = camera.project(points), points @ earlier_from_now[:3, :3].T, np.zeros(new, bool)
    far, expected, near = (camera.project(turned + share * earlier_from_now[:3, 3]) for share in (0, 1, MAPPING.nearer))
    found = _followed(grey, earlier, pixels, expected, camera.contains(expected))
    misses = _off_the_line(found, far, near)
    if np.count_nonzero(np.isfinite(misses[new:])) < MAPPING.mover_neighbours:
        return none
    (least, of_median, of_parallax), parallax = MAPPING.mover_miss, np.linalg.norm(expected - far, axis=1)
    allowed = least + of_median * np.nanmedian(misses[new:]) + of_parallax * np.maximum(parallax, np.median(parallax))
    still = misses <= allowed
    moving = _as_one(pixels, found, misses > allowed)
    again = _followed(grey, earlier, pixels, pixels, ~still & ~moving)  # in a fast turn, a mover is nearer to this
    moving |= _as_one(pixels, again, _off_the_line(again, far, near) > allowed)
    unexplained = _unexplained(pixels, still, camera.contains(expected, MAPPING.miss_margin), new)
    if np.count_nonzero(moving) < MAPPING.fewest_moving:
        return unexplained
    known = still | moving
    around = cKDTree(pixels[known]).query(pixels[:new], MAPPING.mover_neighbours)[1]
    return unexplained | (moving[known][around].mean(1) + moving[:new] * MAPPING.mover_share / 2 >= MAPPING.mover_share)


def _unexplained(pixels: np.ndarray, still: np.ndarray, shown: np.ndarray, new: int) -> np.ndarray:
    """New corners amid others that the earlier image should show and does not: a mover may outrun the flow.

    None if it does not show the landmarks either, as in blur.
    """
    missing = shown & ~still
    if missing[new:].sum() > MAPPING.most_missing * shown[new:].sum():
        return np.zeros(new, bool)
    missing[new:] = False
    return missing[cKDTree(pixels).query(pixels[:new], MAPPING.mover_neighbours)[1]].all(1)


def _followed(
    grey: np.ndarray, earlier: np.ndarray, pixels: np.ndarray, starts: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Where the `wanted` pixels were; NaN for the others, and where the flow fails."""
    found = np.full_like(pixels, np.nan)
    if np.count_nonzero(wanted) >= MAPPING.fewest_moving:
        there, returns = corners.follow(grey, earlier, pixels[wanted], starts[wanted], careful=True)
        found[wanted] = np.where(np.linalg.norm(returns, axis=1, keepdims=True) < 1, there, np.nan)
    return found


def _off_the_line(found: np.ndarray, far: np.ndarray, near: np.ndarray) -> np.ndarray:
    ray, offset = near - far, found - far
    along = ((offset * ray).sum(1) / ((ray**2).sum(1) + 1e-9)).clip(0, 1)
    return np.linalg.norm(offset - along[:, None] * ray, axis=1)


def _as_one(pixels: np.ndarray, found: np.ndarray, astray: np.ndarray) -> np.ndarray:
    """Those `astray` that move like their neighbours, as parts of a body do and failures of the flow do not."""
    moving, flows = np.zeros_like(astray), (found - pixels)[astray]
    if len(flows) >= MAPPING.fewest_moving:
        others = cKDTree(pixels[astray]).query(pixels[astray], 5)[1][:, 1:]
        moving[astray] = (np.linalg.norm(flows[others] - flows[:, None], axis=2) < MAPPING.mover_miss[0]).sum(1) >= 2
    return moving
