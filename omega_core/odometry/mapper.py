"""Growing the atlas: when to make a keyframe, its new landmarks, its depth, and the adjustment around it."""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from omega_core.geometry import transforms as tf
from omega_core.mapping.atlas import Anchor, Atlas, Keyframe, Scan, sightings, signature
from omega_core.odometry import corners, patches
from omega_core.odometry import depth as depths
from omega_core.odometry.bundle import PRIOR_NOISE, UNKNOWN_DEPTH, Bundle
from omega_core.odometry.pose import FEWEST
from omega_core.odometry.shot import Fix, Shot

FREE, HELD, CANDIDATES = 5, 7, 40
"""Keyframes that a local adjustment moves, those that it only listens to, and those that it chooses them from."""
CROWD, PLENTY = 6, 90
"""A view with this many keyframes around it and this many landmarks gets no other, so a known place stops growing."""
STRETCH, NEIGHBOURS = 500, 50
"""The last adjustment moves this many keyframes at a time, and listens to this many others, to bound its memory."""
FOCAL_KEYFRAMES, FOCAL_KNOWN = 40, 0.01
SCAN_WIDTH = 128


class Mapper:
    def __init__(self, atlas: Atlas, usable: np.ndarray, calibrated: bool) -> None:
        self.atlas, self.usable = atlas, usable
        self.focal_noise = 0.0 if calibrated else np.inf
        """Standard deviation of the log focal length."""
        self._unadjusted: Keyframe | None = None
        self._focal_due = np.inf if calibrated else 3

    def anchor_for(self, fix: Fix, segment: int) -> Keyframe | None:
        """The keyframe that already covers this view, if one does."""
        nearest, distances = self.atlas.nearest(fix.pose, fix.depth, segment, CROWD)
        shared = self.atlas.shared(fix.seen["id"], nearest)
        if np.count_nonzero(distances < 1) == CROWD and len(fix.seen) >= PLENTY and shared.max() >= FEWEST:
            return self.atlas.keyframes[nearest[shared.argmax()]]
        for index, distance, count in zip(nearest, distances, shared, strict=True):
            keyframe = self.atlas.keyframes[index]
            if distance < 1 and count >= 0.3 * len(fix.seen):
                fading = len(fix.seen) < 0.6 * len(keyframe.seen)
                starved = fading and (distance > 0.3 or 0 < len(fix.seen) < 40)
                return None if starved else keyframe
        return None

    def add_keyframe(self, shot: Shot, fix: Fix, segment: int) -> Keyframe:
        """Until the network's depth comes, new corners are as deep as their nearest neighbours."""
        atlas = self.atlas
        self._count_misses(fix, segment)
        found = corners.detect(shot.grey, self.usable, fix.seen["pixel"])
        depth = np.full(len(found), fix.depth)
        if len(fix.seen) and len(found):
            known = tf.apply(tf.invert(fix.pose), atlas.landmarks["point"][fix.seen["id"]])[:, 2]
            depth = np.median(known[cKDTree(fix.seen["pixel"]).query(found, 3)[1]], axis=1)
        ids = atlas.add_landmarks(np.zeros((len(found), 3)), patches.cut(shot.grey, found), len(atlas.keyframes))
        self._put(ids, fix.pose, found, depth, UNKNOWN_DEPTH)
        seen = np.concatenate(
            [fix.seen, sightings(ids, found, patches.sharpness(shot.grey, atlas.patches[ids], found))]
        )
        atlas.landmarks["sightings"][seen["id"]] += 1
        keyframe = Keyframe(shot.stamp, Anchor(fix.pose), seen, fix.depth, segment)
        atlas.keyframes.append(keyframe)
        overdue, self._unadjusted = self._unadjusted, keyframe
        if overdue is not None:  # the network is slower than keyframes come
            self._adjust_around(keyframe)
        return keyframe

    def add_priors(self, keyframe: Keyframe, pose: np.ndarray, depth: np.ndarray, log_scale: float) -> None:
        """Take in the network's depth for a frame at `pose`, at or soon after the keyframe, and adjust."""
        atlas, camera, seen = self.atlas, self.atlas.camera, keyframe.seen
        landmarks = atlas.landmarks[seen["id"]]
        there, here = (tf.apply(tf.invert(at), landmarks["point"]) for at in (pose, keyframe.anchor.pose))
        pixels = camera.project(there)
        inside = camera.contains(pixels) & (here[:, 2] > 0)
        seen["prior"][inside] = np.log(camera.sample(depth, pixels[inside]) * here[inside, 2] / there[inside, 2])
        keyframe.log_scale = log_scale
        hosted = inside & (landmarks["host"] == atlas.keyframes.index(keyframe))
        atlas.landmarks["slant"][seen["id"][hosted]] = depths.slants(camera, depth, pixels[hosted])
        new = seen[hosted & (landmarks["sightings"] == 1)]
        self._put(new["id"], keyframe.anchor.pose, new["pixel"], np.exp(new["prior"] + log_scale), PRIOR_NOISE)
        self._adjust_around(keyframe)
        if self._unadjusted is keyframe:
            self._unadjusted = None

    def add_scan(
        self, keyframe: Keyframe, shot: Shot, pose: np.ndarray, depth: np.ndarray, appearance: np.ndarray
    ) -> None:
        """`depth` is in map units and NaN where unsure."""
        stride = max(1, round(max(depth.shape) / SCAN_WIDTH))
        small = cv2.resize(depth, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)
        unit = float(np.median(small[np.isfinite(small)])) if np.isfinite(small).any() else keyframe.depth
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(shot.image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        place = keyframe.anchor.hold(pose @ tf.scaling(unit))
        keyframe.scan = Scan(
            place, jpeg.ravel(), np.minimum(small / unit, 1e4).astype(np.float16), signature(appearance)
        )

    def adjust_all(self, steps: int) -> None:
        for segment in range(len(self.atlas.segments)):
            members = self.atlas.members(segment)
            for start in range(0, len(members), STRETCH):
                free, others = members[start : start + STRETCH], members[:start] + members[start + STRETCH :]
                held = self._sharing(self.atlas.held_by(free), others)[:NEIGHBOURS]
                self._adjust(free, held, steps, focal=self.focal_noise > 0 and start == 0)

    def _put(self, ids: np.ndarray, pose: np.ndarray, pixels: np.ndarray, depth: np.ndarray, noise: float) -> None:
        """Place landmarks along their rays, with this share of their range as their uncertainty along it."""
        points = tf.apply(pose, self.atlas.camera.rays(pixels) * depth[:, None])
        along = (points - pose[:3, 3]) * noise
        self.atlas.landmarks["point"][ids] = points
        self.atlas.landmarks["covariance"][ids] = along[:, :, None] * along[:, None]

    def _count_misses(self, fix: Fix, segment: int) -> None:
        """Landmarks on things that have moved keep failing to turn up, and are then looked for no more."""
        atlas = self.atlas
        if len(fix.seen):
            ids = atlas.held_by(atlas.nearest(fix.pose, fix.depth, segment, 1)[0], without=fix.seen["id"])
            pixels = atlas.camera.project(tf.apply(tf.invert(fix.pose), atlas.landmarks["point"][ids]))
            atlas.landmarks["misses"][ids[atlas.camera.contains(pixels, 20)]] += 1

    def _adjust_around(self, keyframe: Keyframe) -> None:
        members = self.atlas.members(keyframe.segment)
        if len(members) >= self._focal_due:
            self._adjust_focal(members)
            return
        nearest = self.atlas.nearest(keyframe.anchor.pose, keyframe.depth, keyframe.segment, CANDIDATES)[0]
        if linked := self._sharing(keyframe.seen["id"], sorted({*nearest, *members[-FREE:]})):
            older = [index for index in members[-FREE - HELD :] if index not in linked]
            self._adjust(linked[:FREE], [*linked[FREE:], *older[::-1]][:HELD], 2)

    def _sharing(self, ids: np.ndarray, candidates: list[int]) -> list[int]:
        """The keyframes among these that hold several of the landmarks, those with most first."""
        shared = self.atlas.shared(ids, candidates)
        return [candidates[index] for index in np.argsort(-shared, kind="stable") if shared[index] >= 5]

    def _adjust_focal(self, members: list[int]) -> None:
        """Many keyframes move with it, because held ones would hold the old focal length in place too."""
        self._adjust(members[-FOCAL_KEYFRAMES:], members[-FOCAL_KEYFRAMES - HELD : -FOCAL_KEYFRAMES], 6, focal=True)
        settled = self.focal_noise < FOCAL_KNOWN and len(members) >= FOCAL_KEYFRAMES
        self._focal_due = np.inf if settled else len(members) + min(max(1, len(members) // 3), 15)

    def _adjust(self, free: list[int], held: list[int], steps: int, focal: bool = False) -> None:
        """Keyframes that nothing older is tied to are held too: they fix the origin and the unit."""
        atlas, held = self.atlas, list(held)
        moving: list[int] = []
        tied = np.zeros(atlas.count, bool)
        for index in sorted([*free, *held]):
            keyframe = atlas.keyframes[index]
            if index in free:
                is_free = not keyframe.frozen and np.count_nonzero(tied[keyframe.seen["id"]]) >= 8
                (moving if is_free else held).append(index)
            tied[keyframe.seen["id"]] = True
        if moving:
            bundle = Bundle(atlas, moving, held, focal)
            bundle.adjust(steps)
            self.focal_noise = min(self.focal_noise, bundle.focal_noise)
