"""Keeping corners that do not move with the world from ever becoming landmarks."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from omega_core.geometry.camera import Pinhole
from omega_core.mapping.config import MAPPING
from omega_core.stamps import SECOND
from omega_core.tracking import corners
from omega_core.tracking.image import Image


class Earlier(NamedTuple):
    """A frame a moment before a keyframe."""

    grey: np.ndarray
    stamp: int
    earlier_from_now: np.ndarray


SUSPECT = np.dtype([("pixel", np.float32, 2), ("velocity", np.float32, 2), ("moved_at", np.int64)])
"""A corner that was seen to move: where it is in the last keyframe, its pixels a second, and the stamp of that."""


class Screening:
    """Follows what has moved from keyframe to keyframe: now and then any mover moves as a still thing might."""

    def __init__(self) -> None:
        self._last: Image | None = None
        self._suspects = np.empty(0, SUSPECT)

    def passed(self, camera: Pinhole, image: Image, earlier: Earlier, points: np.ndarray, new: int) -> np.ndarray:
        """Which of the first `new` points, at guessed depths, may become landmarks.

        The other points are landmarks, which show how well still things fit.
        """
        pixels, carried = camera.project(points[:new]), self._carried(camera, image)
        refused, flows = _on_movers(camera, image.grey, earlier, points, new)
        moving = np.isfinite(flows[:, 0]) & refused
        fresh = np.empty(np.count_nonzero(moving), SUSPECT)
        fresh["pixel"], fresh["moved_at"] = pixels[moving], image.stamp
        fresh["velocity"] = flows[moving] * SECOND / max(image.stamp - earlier.stamp, 1)
        suspects = np.concatenate([fresh, carried])
        self._last, self._suspects = image, suspects[corners.first_in_each_cell(suspects["pixel"], 0.5)]
        if not len(carried):
            return ~refused
        count, reach = MAPPING.suspects
        return ~refused & (cKDTree(carried["pixel"]).query(pixels, [count])[0][:, 0] > reach)

    def _carried(self, camera: Pinhole, image: Image) -> np.ndarray:
        """The suspects in a new keyframe, but for those that are lost or have long been still."""
        suspects = self._suspects[np.abs(image.stamp - self._suspects["moved_at"]) < MAPPING.mover_memory * SECOND]
        if self._last is None or len(suspects) < MAPPING.fewest_moving:
            return suspects[:0]
        seconds, pixels = max(image.stamp - self._last.stamp, 1) / SECOND, suspects["pixel"].copy()
        expected = pixels + suspects["velocity"] * seconds
        found = _followed(self._last.grey, image.grey, pixels, expected, camera.contains(expected))
        suspects["pixel"], suspects["velocity"] = found, (found - pixels) / seconds
        return suspects[camera.contains(found)]


def _on_movers(
    camera: Pinhole, grey: np.ndarray, before: Earlier, points: np.ndarray, new: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which new points are amid some that were elsewhere a moment ago than any depth explains, and the flow of those."""
    earlier, earlier_from_now, no_flow = before.grey, before.earlier_from_now, np.full((new, 2), np.nan)
    pixels, turned, none = camera.project(points), points @ earlier_from_now[:3, :3].T, np.zeros(new, bool)
    far, expected, near = (camera.project(turned + share * earlier_from_now[:3, 3]) for share in (0, 1, MAPPING.nearer))
    found = _followed(grey, earlier, pixels, expected, camera.contains(expected))
    misses = _off_the_line(found, far, near)
    if np.count_nonzero(np.isfinite(misses[new:])) < MAPPING.mover_neighbours:
        return none, no_flow
    (least, of_median, of_parallax), parallax = MAPPING.mover_miss, np.linalg.norm(expected - far, axis=1)
    allowed = least + of_median * np.nanmedian(misses[new:]) + of_parallax * np.maximum(parallax, np.median(parallax))
    still = misses <= allowed
    moving = _as_one(pixels, found, misses > allowed)
    shown = camera.contains(expected, MAPPING.miss_margin)
    for searched in (False, True):  # in a fast turn a mover is nearer to where it is now, and a fast one is anywhere
        missing = ~still & ~moving
        starts = _sought(grey, earlier, pixels, missing & shown) if searched else pixels
        again = _followed(grey, earlier, pixels, starts, missing & camera.contains(starts))
        found[missing] = again[missing]
        moving |= _as_one(pixels, again, _off_the_line(again, far, near) > allowed)
    unexplained = _unexplained(pixels, still, shown, new)
    if np.count_nonzero(moving) < MAPPING.fewest_moving:
        return unexplained, no_flow
    moving |= _same_body(pixels, found, moving, new)
    known = still | moving
    around = cKDTree(pixels[known]).query(pixels[:new], MAPPING.mover_neighbours)[1]
    amid = moving[known][around].mean(1) + moving[:new] * MAPPING.mover_share / 2 >= MAPPING.mover_share
    return unexplained | amid, np.where(moving[:, None], pixels - found, np.nan)[:new]


def _same_body(pixels: np.ndarray, found: np.ndarray, moving: np.ndarray, new: int) -> np.ndarray:
    """Corners whose flow carries on smoothly from `moving` ones: a part of a mover may follow its epipolar lines."""
    rows, (least_moving, most_landmarks) = np.flatnonzero(np.isfinite(found[:, 0])), MAPPING.mover_body
    flows = (found - pixels)[rows]
    others = cKDTree(pixels[rows]).query(pixels[rows], MAPPING.mover_neighbours)[1]
    each, other = np.nonzero(np.linalg.norm(flows[others] - flows[:, None], axis=2) < MAPPING.mover_miss[0])
    links = coo_matrix((np.ones(len(each)), (each, others[each, other])), (len(rows),) * 2)
    bodies = connected_components(links, directed=False)[1]
    sizes, moved, landmarks = (np.bincount(bodies, weights) for weights in (None, moving[rows], rows >= new))
    movers = (moved >= np.maximum(MAPPING.fewest_moving, least_moving * sizes)) & (landmarks < most_landmarks * sizes)
    return np.isin(np.arange(len(pixels)), rows[movers[bodies]])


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


def _sought(grey: np.ndarray, earlier: np.ndarray, pixels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Roughly where the `wanted` pixels were, by a search of the whole image for a few of them. NaN if it fails."""
    starts, (count, shrink, side, likeness) = np.full_like(pixels, np.nan), MAPPING.mover_search
    if len(lost := pixels[wanted]) < MAPPING.fewest_moving:
        return starts
    now, then = (cv2.resize(each, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA) for each in (grey, earlier))
    crowding = cKDTree(lost).query(lost, [MAPPING.mover_neighbours])[0][:, 0]
    samples, shifts = lost[crowding.argsort()[: len(lost) // 2][:: max(len(lost) // 2 // count, 1)]], []
    for pixel in samples:
        patch = cv2.getRectSubPix(now, (side, side), tuple((pixel / shrink).tolist()))
        _, best, _, corner = cv2.minMaxLoc(cv2.matchTemplate(then, patch, cv2.TM_CCOEFF_NORMED))
        shifts.append((np.add(corner, (side - 1) / 2) * shrink - pixel) * (1 if best > likeness else np.nan))
    if (matched := np.isfinite(shifts).all(1)).any():
        starts[wanted] = lost + np.array(shifts)[matched][cKDTree(samples[matched]).query(lost)[1]]
    return starts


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
