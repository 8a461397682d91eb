"""Letting the images verify and refine a guess at the pose."""

from dataclasses import dataclass, replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.landmarks import SIGHTING, sightings
from omega_core.map.snapshot import Snapshot, held_by
from omega_core.stamps import SECOND
from omega_core.tracking import corners, patches, pose, two_views
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.normal_equations import linearised
from omega_core.tracking.tracked import PoseFit

# Widths of the robust loss for each step of a fit, in standard deviations.
FROM_AFAR, FROM_NEAR, POLISH = (30, 10, 3, 2), (10, 3, 2), (3, 2, 2)


def best_of(*fits: PoseFit | None) -> PoseFit | None:
    return max(filter(None, fits), key=lambda fit: fit.support, default=None)


@dataclass(frozen=True, eq=False)
class Verifier:
    snapshot: Snapshot
    usable: np.ndarray
    """Where a whole patch lies in the valid part of the view."""
    last: tuple[int, np.ndarray] | None = None
    """The stamp and the pose of the frame before, which tell how fast the camera moves."""
    newest: float = np.inf
    """The id of the last keyframe whose own landmarks are looked for."""
    by_two_views: bool = False
    """Whether the landmarks' depths have been found wrong, so that they set no more than the unit."""

    def verify(
        self, image: Image, seed: np.ndarray, grey: np.ndarray, seen: np.ndarray, segment: int
    ) -> PoseFit | None:
        """Follow the sightings of an earlier grey image into `image`, then find the landmarks that are in view."""
        found = self.flow(image, seed, grey, seen)
        rough = self._rough(image, found, seed)
        if not self.by_two_views and (better := self._two_views(found, rough)) is not None:
            return replace(self, by_two_views=True).verify(image, better, grey, seen, segment)
        return rough and self._sharpen(image, rough, segment)

    def glance(self, image: Image, seed: np.ndarray, grey: np.ndarray, seen: np.ndarray) -> PoseFit | None:
        """For a small step: the flow alone, on a sample of the sightings, most of which must agree."""
        sample = seen[np.linspace(0, len(seen) - 1, min(len(seen), TRACKING.glanced)).astype(int)]
        seen = self.flow(image, seed, grey, sample, careful=False)
        fit = self._fit(image, seen, seed, FROM_NEAR)
        return fit if fit is not None and fit.landmarks > TRACKING.good_fit * TRACKING.glanced else None

    def flow(
        self, image: Image, seed: np.ndarray, grey: np.ndarray, seen: np.ndarray, careful: bool = True
    ) -> np.ndarray:
        """The sightings of an earlier grey image that can be followed into `image`."""
        expected = self.project(seen["id"], seed)
        inside = self.snapshot.camera.contains(expected)
        if inside.sum() < TRACKING.fewest:
            return seen[:0]
        pixels, returns = corners.follow(grey, image.grey, seen["pixel"][inside], expected[inside], careful)
        covariances = TRACKING.flow_slide * seen["covariance"][inside] + TRACKING.flow_noise**2 * np.eye(2)
        flow = pixels - seen["pixel"][inside]
        seen = sightings(seen["id"][inside], pixels, covariances)
        found = np.linalg.norm(pose.whitening(seen["covariance"]) @ returns[..., None], axis=(1, 2)) < 1
        if len(self.snapshot.keyframes) <= TRACKING.unmasked and found.any():
            found[found] = ~corners.stuck(flow[found])
        return seen[found & self._visible(np.nan_to_num(pixels))]

    def project(self, ids: np.ndarray, map_from_camera: np.ndarray) -> np.ndarray:
        return self.snapshot.camera.project(tf.apply(tf.invert(map_from_camera), self.snapshot.landmarks.points(ids)))

    def _rough(self, image: Image, seen: np.ndarray, seed: np.ndarray) -> PoseFit | None:
        fit = self._fit(image, seen, seed, FROM_AFAR)
        if fit is not None and fit.landmarks < TRACKING.clean_fit * len(seen):  # a wide loss meets a mover half way
            fits = filter(None, (fit, self._fit(image, seen, seed, POLISH)))
            fit = max(fits, key=lambda each: each.support / np.hypot(each.residual, TRACKING.flow_noise))
        if fit is not None and fit.landmarks >= TRACKING.good_fit * len(seen):
            return fit
        points = self.snapshot.landmarks.points(seen["id"])  # something moved, or the seed was far off
        agreed = pose.consensus(self.snapshot.camera, points, seen["pixel"], TRACKING.consensus)
        return best_of(fit, agreed and self._fit(image, seen, agreed[0], (*POLISH, 2)))

    def _two_views(self, found: np.ndarray, rough: PoseFit | None) -> np.ndarray | None:
        """A better pose, if the first keyframe's depths are so wrong that the best fit to them is wrong too."""
        camera, known = self.snapshot.camera, self.snapshot.landmarks[found["id"]]
        if len(found) < TRACKING.fewest or (known["sightings"] > 1).any() or np.ptp(known["host"]):
            return None
        host = self.snapshot.keyframes[int(known["host"][0])].pose
        points, rival = tf.apply(tf.invert(host), known["point"]), tf.invert(host) @ rough.pose if rough else None
        host_from_camera = two_views.better_pose(camera, points, found["pixel"], rival)
        return None if host_from_camera is None else host @ host_from_camera

    def _fit(self, image: Image, seen: np.ndarray, seed: np.ndarray, widths: tuple[float, ...]) -> PoseFit | None:
        seconds, twist = (image.stamp - self.last[0]) / SECOND if self.last else 0, np.zeros(6)
        if self.last and TRACKING.steady_motion[0] < seconds < TRACKING.steady_motion[1]:
            twist = -tf.to_step(tf.invert(seed) @ self.last[1]) / seconds
        return pose.fit(self.snapshot, seen, seed, widths, twist, TRACKING.wrong_depths if self.by_two_views else 1)

    def _visible(self, pixels: np.ndarray) -> np.ndarray:
        return self.snapshot.camera.contains(pixels) & self.snapshot.camera.sample(self.usable, pixels)

    def _sharpen(self, image: Image, rough: PoseFit, segment: int) -> PoseFit | None:
        landmarks = self.snapshot.landmarks
        seen = np.concatenate([rough.seen, self._neighbours(rough, segment, image.stamp)])
        warps, alike = self._warps(seen["id"], rough.pose)
        looks = landmarks.patches[landmarks.rows(seen["id"])]
        pixels, covariances, correlations = patches.align(image.grey, looks, warps, seen["pixel"])
        followed = np.arange(len(seen)) < len(rough.seen)
        near = np.linalg.norm(pixels - seen["pixel"], axis=1) < TRACKING.patch_reach
        correlated = correlations > np.where(followed, TRACKING.followed_match, TRACKING.projected_match)
        matched = alike & near & correlated & self._visible(pixels)
        if matched.sum() < TRACKING.fewest:
            return None
        seen["pixel"][matched], seen["covariance"][matched] = pixels[matched], covariances[matched]
        # A blurred frame loses matches that the flow still has. Their variance grows with each frame, up to a limit.
        drifting = followed & (seen["covariance"][:, [0, 1], [0, 1]].min(1) < TRACKING.drift_limit)
        fit = self._fit(image, seen[matched | drifting], rough.pose, POLISH)
        if fit is None or (confirmed := np.isin(fit.seen["id"], seen["id"][matched])).sum() < TRACKING.fewest:
            return None
        if fit.landmarks <= TRACKING.crowded:
            return fit
        ranked = fit.seen[np.lexsort((fit.seen["id"], ~confirmed))]
        ranked = ranked[corners.first_in_each_cell(ranked["pixel"], TRACKING.thinning)]
        return replace(fit, seen=ranked, landmarks=len(ranked))

    def _neighbours(self, rough: PoseFit, segment: int, stamp: int) -> np.ndarray:
        """Landmarks of nearby keyframes that are not being followed, at the pixels where they should be."""
        landmarks = self.snapshot.landmarks
        nearest = self.snapshot.nearest(rough.pose, rough.scene_depth, segment, TRACKING.neighbours)[0]
        ids = held_by(nearest, without=rough.seen["id"])
        known = landmarks[ids]
        steady = known["misses"] <= known["sightings"] + 1  # those on things that have moved keep failing to turn up
        ids = ids[steady & (known["host"] <= self.newest)]
        pixels = self.project(ids, rough.pose)
        wanted = np.flatnonzero(self._visible(pixels))
        rivals = np.full(corners.CELLS, landmarks.next_id)
        rivals[corners.cells(rough.seen["pixel"])] = rough.seen["id"]
        wanted = wanted[ids[wanted] < rivals[corners.cells(pixels[wanted])]]  # the older landmark has drifted less
        wanted = np.random.default_rng(abs(stamp)).permutation(wanted)[: TRACKING.retried]
        return sightings(ids[wanted], pixels[wanted], np.eye(2)) if len(wanted) else np.empty(0, SIGHTING)

    def _warps(self, ids: np.ndarray, map_from_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, 2, 2) from this image's pixels to the host's, and whether each is mild enough for its patch to hold."""
        camera, landmarks = self.snapshot.camera, self.snapshot.landmarks[ids]
        hosts, index = np.unique(landmarks["host"], return_inverse=True)
        host_from_camera = (tf.invert(self.snapshot.poses(hosts)) @ map_from_camera)[index]
        points = tf.apply(tf.invert(map_from_camera), landmarks["point"])
        in_host = tf.apply(host_from_camera, points)
        surface = (
            in_host[:, :, None] * landmarks["slant"][:, None] + in_host[:, 2, None, None] * np.eye(3, 2) / camera.focal
        )
        of_point = -linearised(camera, points, points[:, :2])[..., :3]
        forward = of_point @ host_from_camera[:, :3, :3].transpose(0, 2, 1) @ surface
        area, (least, most) = np.linalg.det(forward), TRACKING.patch_areas
        alike = (least < area) & (area < most)
        return np.linalg.inv(np.where(alike[:, None, None], forward, np.eye(2))), alike
