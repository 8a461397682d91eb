"""Finding whatever is fixed in the image: a part of the robot, dirt on the lens, or text that is drawn over it."""

from dataclasses import replace

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.tracking.tracked import TrackedFrame

WINDOW = (7, 7)
"""Pixels at half size, over which two views are compared."""


class FixedParts:
    """Texture that stays put between keyframes, where the world would have moved it at any depth."""

    def __init__(self) -> None:
        self._last: tuple[TrackedFrame, np.ndarray] | None = None
        self._votes = self._calm = np.zeros(())

    def updated(self, snapshot: Snapshot, frame: TrackedFrame) -> Snapshot:
        """With what a new keyframe shows, and without any sightings on the parts."""
        last, self._last = self._last, (frame, small := cv2.pyrDown(frame.image.grey).astype(np.float32))
        if last is None or frame.begins or last[0].segment_in(snapshot) != frame.segment_in(snapshot):
            return snapshot
        now = _Texture(small)
        still, textured = now.likeness(last[1]), now.energy > MAPPING.fixed_texture**2
        stayed, shade = (
            textured & (still > MAPPING.fixed_likeness),
            cv2.blur(np.abs(small - last[1]), WINDOW) < MAPPING.calm_shade,
        )
        changed = np.where(textured, still < MAPPING.changed_likeness, ~shade)
        if stayed.mean() > MAPPING.fixed_areas[0] or snapshot.fixed is not None:
            moved = _moved_likeness(snapshot, last[0], frame, last[1], now)
            changed |= textured & ~stayed & (moved > still)
            stayed = _mostly(stayed, moved < still - MAPPING.fixed_margin)
        else:
            stayed[:] = False
        self._calm = np.where(shade & ~changed, self._calm + 1, 0)
        votes = (
            np.maximum(stayed, MAPPING.fixed_votes[0] * _large(stayed, MAPPING.fixed_areas[1])) if stayed.any() else 0
        )
        self._votes = np.clip(self._votes + votes - changed, 0, MAPPING.fixed_votes[1])
        mask = self._mask(textured, frame.image.grey.shape)
        return snapshot if mask is None and snapshot.fixed is None else _without(replace(snapshot, fixed=mask))

    def _mask(self, textured: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        """With the bare surfaces that adjoin them and have long looked the same, and with a margin."""
        sure = self._votes >= MAPPING.fixed_votes[0]
        if sure.mean() < MAPPING.fixed_areas[0] or not (sure := _large(sure, MAPPING.fixed_areas[0])).any():
            return None
        labels = cv2.connectedComponents((sure | (~textured & (self._calm >= MAPPING.calm))).view(np.uint8))[1]
        whole = np.isin(labels, np.unique(labels[sure])).view(np.uint8)
        whole = cv2.dilate(cv2.morphologyEx(whole, cv2.MORPH_CLOSE, np.ones((15, 15))), np.ones((13, 13)))
        return cv2.resize(whole, shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


class _Texture:
    def __init__(self, grey: np.ndarray) -> None:
        self._gradients = [cv2.Sobel(grey, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
        self.energy = self._product(self)

    def likeness(self, grey: np.ndarray) -> np.ndarray:
        """The local correlation of their gradients."""
        other = _Texture(grey)
        return self._product(other) / np.sqrt(np.abs(self.energy * other.energy) + 1e-6)

    def _product(self, other: "_Texture") -> np.ndarray:
        return cv2.blur(sum(a * b for a, b in zip(self._gradients, other._gradients, strict=True)), WINDOW)


def _moved_likeness(
    snapshot: Snapshot, before: TrackedFrame, frame: TrackedFrame, earlier: np.ndarray, now: _Texture
) -> np.ndarray:
    """The best that the camera's motion explains each pixel, with the scene at one of a few depths."""
    assert frame.fit is not None
    step, lens = (
        tf.invert(before.pose_in(snapshot)) @ frame.pose_in(snapshot),
        snapshot.camera.resized(*earlier.shape[::-1]),
    )
    best, depth = np.zeros_like(earlier), frame.fit.scene_depth * frame.zoom_in(snapshot)
    for share in MAPPING.fixed_depths:
        warp = (
            lens.matrix
            @ (step[:3, :3] + np.outer(step[:3, 3], [0, 0, 1 / (share * depth)]))
            @ np.linalg.inv(lens.matrix)
        )
        moved = cv2.warpPerspective(earlier, warp, lens.size, None, cv2.WARP_INVERSE_MAP | 1, cv2.BORDER_REPLICATE)
        best = np.maximum(best, now.likeness(moved))
    return best


def _clusters(mask: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), np.ones(WINDOW)))[1]


def _mostly(mask: np.ndarray, proven: np.ndarray) -> np.ndarray:
    """Its clusters of which enough is proven. Where the camera heads, or along an edge, nothing can be."""
    labels = _clusters(mask)
    sizes, proofs = (np.bincount(labels[each], minlength=labels.max() + 1) for each in (mask, mask & proven))
    return mask & (proofs > MAPPING.fixed_proven * sizes)[labels]


def _large(mask: np.ndarray, share: float) -> np.ndarray:
    """The parts of it that lie in clusters of at least this share of the view."""
    labels = _clusters(mask)
    return mask & (np.bincount(labels[mask], minlength=labels.max() + 1) > share * mask.size)[labels]


def _without(snapshot: Snapshot) -> Snapshot:
    if snapshot.fixed is None:
        return snapshot
    changed, rows = [], snapshot.landmarks.table.copy()
    for keyframe in list(snapshot.keyframes.values())[-MAPPING.candidates :]:
        if not keyframe.frozen and (on := snapshot.camera.sample(snapshot.fixed, keyframe.seen["pixel"])).any():
            changed.append(replace(keyframe, seen=keyframe.seen[~on]))
            rows["sightings"][snapshot.landmarks.rows(keyframe.seen["id"][on])] -= 1
    return (
        edits.with_landmarks(edits.with_keyframes(snapshot, changed), snapshot.landmarks.ids, rows)
        if changed
        else snapshot
    )
