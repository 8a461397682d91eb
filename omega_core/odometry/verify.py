"""Letting the images verify and refine a guess at the pose."""

from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.mapping.atlas import SIGHTING, Atlas, sightings
from omega_core.odometry import corners, patches, pose
from omega_core.odometry.shot import Fix, Shot

FLOW_NOISE, FLOW_SLIDE = 0.5, 4.0
"""Flow adds this many pixels of noise and multiplies a sighting's variance, which is large along an edge, by this."""
MATCH, NEW_MATCH = 0.7, 0.85
"""Correlation that confirms a landmark which the flow led to, and one that was only projected."""
GLANCED = 120
NEIGHBOURS, RETRIED = 6, 120
"""How many keyframes' landmarks are looked for again, and how many landmarks on each frame."""


class Verifier:
    def __init__(self, atlas: Atlas, usable: np.ndarray) -> None:
        self.atlas, self.usable = atlas, usable

    def verify(self, shot: Shot, seed: np.ndarray, grey: np.ndarray, seen: np.ndarray, segment: int) -> Fix | None:
        """Follow the sightings of an earlier grey image into `shot`, then find the landmarks that are in view."""
        rough = self._follow(shot, seed, grey, seen)
        return rough and self._sharpen(shot, rough, segment)

    def glance(self, shot: Shot, seed: np.ndarray, grey: np.ndarray, seen: np.ndarray) -> Fix | None:
        """For a small step: the flow alone, on a sample of the sightings, most of which must agree."""
        sample = seen[np.linspace(0, len(seen) - 1, min(len(seen), GLANCED)).astype(int)]
        fix = self._follow(shot, seed, grey, sample, careful=False)
        return fix if fix is not None and len(fix.seen) > 0.7 * GLANCED else None

    def _visible(self, pixels: np.ndarray) -> np.ndarray:
        return self.atlas.camera.contains(pixels) & self.atlas.camera.sample(self.usable, pixels)

    def _follow(
        self, shot: Shot, seed: np.ndarray, grey: np.ndarray, seen: np.ndarray, careful: bool = True
    ) -> Fix | None:
        camera, landmarks = self.atlas.camera, self.atlas.landmarks
        expected = camera.project(tf.apply(tf.invert(seed), landmarks["point"][seen["id"]]))
        inside = camera.contains(expected)
        if inside.sum() < pose.FEWEST:
            return None
        pixels, returns = corners.follow(grey, shot.grey, seen["pixel"][inside], expected[inside], careful)
        seen = sightings(
            seen["id"][inside], pixels, FLOW_SLIDE * seen["covariance"][inside] + FLOW_NOISE**2 * np.eye(2)
        )
        found = np.linalg.norm(pose.whitening(seen["covariance"]) @ returns[..., None], axis=(1, 2)) < 1
        seen = seen[found & self._visible(np.nan_to_num(pixels))]
        fix = pose.fit(camera, landmarks, seen, seed, (30, 10, 3, 2) if careful else (10, 3, 2))
        if careful and (fix is None or len(fix.seen) < 0.7 * len(seen)):  # something moved, or the seed was far off
            agreed = pose.consensus(camera, landmarks["point"][seen["id"]], seen["pixel"], 4)
            other = agreed and pose.fit(camera, landmarks, seen, agreed[0], (3, 2, 2, 2))
            fix = max(filter(None, (fix, other)), key=lambda fix: len(fix.seen), default=None)
        return fix

    def _sharpen(self, shot: Shot, rough: Fix, segment: int) -> Fix | None:
        followed = len(rough.seen)
        seen = np.concatenate([rough.seen, self._neighbours(rough, segment, shot.stamp)])
        warps, alike = self._warps(seen["id"], rough.pose)
        pixels, covariances, correlations = patches.align(
            shot.grey, self.atlas.patches[seen["id"]], warps, seen["pixel"]
        )
        was_followed = np.arange(len(seen)) < followed
        near = np.linalg.norm(pixels - seen["pixel"], axis=1) < 5
        matched = alike & near & (correlations > np.where(was_followed, MATCH, NEW_MATCH)) & self._visible(pixels)
        if matched.sum() < pose.FEWEST:
            return None
        seen["pixel"][matched], seen["covariance"][matched] = pixels[matched], covariances[matched]
        # A blurred frame loses matches that the flow still has. Their variance grows with each frame, up to a limit.
        drifting = was_followed & (seen["covariance"][:, [0, 1], [0, 1]].min(1) < 6)
        fix = pose.fit(self.atlas.camera, self.atlas.landmarks, seen[matched | drifting], rough.pose, (3, 2, 2))
        if fix is None or (confirmed := np.isin(fix.seen["id"], seen["id"][matched])).sum() < pose.FEWEST:
            return None
        ranked = fix.seen[np.lexsort((fix.seen["id"], ~confirmed))]
        return replace(fix, seen=ranked[corners.first_in_each_cell(ranked["pixel"])]) if len(ranked) > 200 else fix

    def _neighbours(self, rough: Fix, segment: int, stamp: int) -> np.ndarray:
        """Landmarks of nearby keyframes that are not being followed, at the pixels where they should be."""
        atlas = self.atlas
        nearest = atlas.nearest(rough.pose, rough.depth, segment, NEIGHBOURS)[0]
        ids = atlas.held_by(nearest, without=rough.seen["id"])
        ids = ids[atlas.landmarks["misses"][ids] <= atlas.landmarks["sightings"][ids] + 1]
        pixels = atlas.camera.project(tf.apply(tf.invert(rough.pose), atlas.landmarks["point"][ids]))
        wanted = np.flatnonzero(self._visible(pixels))
        rivals = np.full(corners.CELLS, atlas.count)
        rivals[corners.cells(rough.seen["pixel"])] = rough.seen["id"]
        wanted = wanted[ids[wanted] < rivals[corners.cells(pixels[wanted])]]  # the older landmark has drifted less
        wanted = np.random.default_rng(abs(stamp)).permutation(wanted)[:RETRIED]
        return sightings(ids[wanted], pixels[wanted], np.eye(2)) if len(wanted) else np.empty(0, SIGHTING)

    def _warps(self, ids: np.ndarray, map_from_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, 2, 2) from this image's pixels to the host's, and whether each is mild enough for its patch to hold."""
        camera, landmarks = self.atlas.camera, self.atlas.landmarks[ids]
        hosts, index = np.unique(landmarks["host"], return_inverse=True)
        host_from_camera = (tf.invert(self.atlas.poses(hosts)) @ map_from_camera)[index]
        points = tf.apply(tf.invert(map_from_camera), landmarks["point"])
        in_host = tf.apply(host_from_camera, points)
        surface = (
            in_host[:, :, None] * landmarks["slant"][:, None] + in_host[:, 2, None, None] * np.eye(3, 2) / camera.focal
        )
        forward = pose.projection_slopes(camera, points) @ host_from_camera[:, :3, :3].transpose(0, 2, 1) @ surface
        area = np.linalg.det(forward)
        alike = (area > 0.3) & (area < 4)
        return np.linalg.inv(np.where(alike[:, None, None], forward, np.eye(2))), alike
