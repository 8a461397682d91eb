"""Keeping corners that do not move with the world from ever becoming landmarks."""

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.snapshot import Snapshot
from omega_core.mapping.config import MAPPING
from omega_core.mapping.look import Look, followed
from omega_core.stamps import SECOND
from omega_core.tracking import corners
from omega_core.tracking.image import Image
from omega_core.tracking.tracked import TrackedFrame

SUSPECT = np.dtype([("pixel", np.float32, 2), ("velocity", np.float32, 2), ("moved_at", np.int64)])
"""A corner that was seen to move: where it is in the last keyframe, its pixels a second, and the stamp of that."""


class Screening:
    """Follows what has moved from keyframe to keyframe: now and then any mover moves as a still thing might."""

    def __init__(self) -> None:
        self._last: TrackedFrame | None = None
        self._suspects = np.empty(0, SUSPECT)

    def passed(self, snapshot: Snapshot, frame: TrackedFrame, points: np.ndarray, new: int) -> np.ndarray:
        """Which of the first `new` points, at guessed depths, may become landmarks.

        The other points are landmarks, which show how well still things fit.
        """
        camera, image, pose, segment = snapshot.camera, frame.image, frame.pose_in(snapshot), frame.segment_in(snapshot)
        refused, suspects = np.zeros(new, bool), self._carried(camera, image)
        if (last := self._last) and len(suspects) >= MAPPING.fewest_moving and last.segment_in(snapshot) == segment:
            look = Look.back(camera, image, last.image, tf.invert(last.pose_in(snapshot)) @ pose, points[:new])
            found, moving = _like_suspects(look, suspects, frame.fit.residual if frame.fit else np.nan)
            suspects = np.concatenate([_suspects_of(look, found, moving, image.stamp), suspects])
        if len(suspects):
            count, reach = MAPPING.suspects
            refused = cKDTree(suspects["pixel"]).query(camera.project(points[:new]), [count])[0][:, 0] < reach
        if frame.earlier and snapshot.segment_of(frame.earlier[1]) == segment:
            look = Look.back(camera, image, frame.earlier[0], tf.invert(snapshot.pose(frame.earlier[1])) @ pose, points)
            found, moving, amid = _on_movers(camera, look, new)
            suspects, refused = (
                np.concatenate([_suspects_of(look, found, moving, image.stamp), suspects]),
                refused | amid,
            )
        self._last, self._suspects = frame, suspects[corners.first_in_each_cell(suspects["pixel"], 0.5)]
        return ~refused

    def _carried(self, camera: Pinhole, image: Image) -> np.ndarray:
        """The suspects in a new keyframe, but for those that are lost or have long been still."""
        suspects = self._suspects[np.abs(image.stamp - self._suspects["moved_at"]) < MAPPING.mover_memory * SECOND]
        if self._last is None or len(suspects) < MAPPING.fewest_moving:
            return suspects[:0]
        seconds, pixels = max(image.stamp - self._last.image.stamp, 1) / SECOND, suspects["pixel"].copy()
        expected = pixels + suspects["velocity"] * seconds
        found = followed(self._last.image.grey, image.grey, pixels, expected, camera.contains(expected))
        suspects["pixel"], suspects["velocity"] = found, (found - pixels) / seconds
        return suspects[camera.contains(found)]


def _suspects_of(look: Look, found: np.ndarray, moving: np.ndarray, stamp: int) -> np.ndarray:
    rows = np.empty(np.count_nonzero(moving), SUSPECT)
    rows["pixel"], rows["moved_at"] = look.pixels[moving], stamp
    rows["velocity"] = (look.pixels - found)[moving] / look.seconds
    return rows


def _like_suspects(look: Look, suspects: np.ndarray, residual: float) -> tuple[np.ndarray, np.ndarray]:
    """Where the corners were, and which of them have moved as the nearest suspect has and as no still thing would."""
    starts = look.pixels - suspects["velocity"][cKDTree(suspects["pixel"]).query(look.pixels)[1]] * look.seconds
    found = look.followed(starts, look.misses(starts) > look.allowed(residual))
    return found, np.linalg.norm(found - starts, axis=1) < MAPPING.mover_miss[0]


def _on_movers(camera: Pinhole, look: Look, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the corners were, which were where no depth explains, and which of the new ones are amid such."""
    pixels, none = look.pixels, np.zeros(len(look.pixels), bool)
    found = look.followed(look.expected, camera.contains(look.expected))
    misses = look.misses(found)
    if np.count_nonzero(np.isfinite(misses[new:])) < MAPPING.mover_neighbours:
        return found, none, none[:new]
    allowed, shown = look.allowed(np.nanmedian(misses[new:])), camera.contains(look.expected, MAPPING.miss_margin)
    still, moving = misses <= allowed, _as_one(pixels, found, misses > allowed)
    for searched in (False, True):  # in a fast turn a mover is nearer to where it is now, and a fast one is anywhere
        missing = ~still & ~moving
        starts = look.sought(missing & shown) if searched else pixels
        found[missing] = (again := look.followed(starts, missing & camera.contains(starts)))[missing]
        moving |= _as_one(pixels, again, look.misses(again) > allowed)
    unexplained = _unexplained(pixels, still, shown, new)
    if np.count_nonzero(moving) < MAPPING.fewest_moving:
        return found, none, unexplained
    moving |= _same_body(pixels, found, moving, new)
    known = still | moving
    around = cKDTree(pixels[known]).query(pixels[:new], MAPPING.mover_neighbours)[1]
    amid = moving[known][around].mean(1) + moving[:new] * MAPPING.mover_share / 2 >= MAPPING.mover_share
    return found, moving & np.append(amid, none[new:]), unexplained | amid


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


def _as_one(pixels: np.ndarray, found: np.ndarray, astray: np.ndarray) -> np.ndarray:
    """Those `astray` that move like their neighbours, as parts of a body do and failures of the flow do not."""
    moving, flows = np.zeros_like(astray), (found - pixels)[astray]
    if len(flows) >= MAPPING.fewest_moving:
        others = cKDTree(pixels[astray]).query(pixels[astray], 5)[1][:, 1:]
        moving[astray] = (np.linalg.norm(flows[others] - flows[:, None], axis=2) < MAPPING.mover_miss[0]).sum(1) >= 2
    return moving
