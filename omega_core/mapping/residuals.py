"""What an adjustment minimises: each sighting's miss in the image, and its miss against the network's depth.

The network errs in the same way all over a view and from one view to the next. So each keyframe's depth may bend, and
a landmark's priors count once between them, however many keyframes see it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from omega_core.geometry import shutter
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.keyframe import BEND, Keyframe, bend_basis
from omega_core.map.snapshot import Snapshot
from omega_core.mapping.config import MAPPING
from omega_core.mapping.schur import Linearised
from omega_core.tracking.pose import lens_jacobian, pose_jacobian, projection_jacobian, whitening

OWN = 6 + BEND
"""Unknowns of each keyframe: translation, rotation, and the bend of its depth."""
SHARED = 4
"""Those of the camera: the log of its focal length, its radial distortion, and its readout."""


@dataclass(frozen=True, eq=False)
class Unknowns:
    camera: Pinhole
    readout: np.ndarray
    poses: np.ndarray
    bends: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, snapshot: Snapshot, keyframes: Sequence[Keyframe], ids: np.ndarray) -> "Unknowns":
        poses, bends = np.array([k.pose for k in keyframes]), np.array([k.bend for k in keyframes])
        return cls(snapshot.camera, snapshot.readout, poses, bends, snapshot.landmarks.points(ids))

    def stepped(self, own: np.ndarray, shared: np.ndarray, moves: np.ndarray) -> "Unknowns":
        """`own` is for the first keyframes."""
        own = np.pad(own, ((0, len(self.poses) - len(own)), (0, 0)))
        camera = replace(self.camera.zoomed(float(np.exp(shared[0]))), radial=self.camera.radial + float(shared[1]))
        poses = self.poses @ tf.from_step(own[:, :6])
        return Unknowns(camera, self.readout + shared[2:], poses, self.bends + own[:, 6:], self.points + moves)


class Residuals:
    def __init__(
        self,
        snapshot: Snapshot,
        keyframes: Sequence[Keyframe],
        seen: np.ndarray,
        viewer: np.ndarray,
        landmark: np.ndarray,
    ) -> None:
        """`viewer` and `landmark` number each sighting's keyframe, and what it is of."""
        self.viewer, self._landmark = viewer, landmark
        self._pixels, self._prior = seen["pixel"].astype(np.float64), seen["prior"].astype(np.float64)
        self._white = whitening(seen["covariance"].astype(np.float64))
        self._basis = bend_basis(snapshot.camera, self._pixels, np.nan_to_num(self._prior))
        self._twists = np.array([keyframe.twist_in_map_units for keyframe in keyframes])[self.viewer]
        self._lines = shutter.lines(snapshot.camera, self._pixels)
        has_prior = np.isfinite(self._prior)
        repeats = np.maximum(np.bincount(landmark, has_prior)[landmark], 1)
        self._prior_noise = MAPPING.correlated * snapshot.depth_noise
        self._prior_share = has_prior / np.sqrt(repeats)

    def errors(self, now: Unknowns) -> np.ndarray:
        """(N, 3): x and y in standard deviations, and log depth, which is NaN with no prior."""
        return self._errors(now, self._in_cameras(now)[0])

    def linearised(self, now: Unknowns, moving: int, robust: bool = True) -> Linearised:
        """Only the first `moving` sightings are of keyframes that may move."""
        points, velocities = self._in_cameras(now)
        errors, ahead, z = np.nan_to_num(self._errors(now, points)), points[:, 2] > 1e-6, np.maximum(points[:, 2], 1e-6)
        errors[:, 2] /= self._prior_noise
        image = ahead / np.sqrt(1 + robust * (errors[:, :2] ** 2).sum(1) / MAPPING.robust**2)
        prior = ahead * self._prior_share / np.sqrt(1 + robust * errors[:, 2] ** 2)
        white, jacobian = self._white * image[:, None, None], np.zeros((len(points), 3, 3))
        jacobian[:, :2] = white @ projection_jacobian(now.camera, points)
        jacobian[:, 2, 2] = prior / (self._prior_noise * z)
        of_own, of_shared = np.zeros((moving, 3, OWN)), np.zeros((len(points), 3, SHARED))
        of_own[..., :6] = pose_jacobian(jacobian[:moving], points[:moving])
        of_own[:, 2, 6:] = -self._basis[:moving] * prior[:moving, None] / self._prior_noise
        of_shared[:, :2, :2] = white @ lens_jacobian(now.camera, points)
        of_shared[..., 2:] = np.einsum("nij,nj->ni", jacobian, velocities)[..., None] * self._lines[:, None]
        of_point = jacobian @ now.poses[:, :3, :3].transpose(0, 2, 1).copy()[self.viewer]
        weighted = (errors * np.column_stack([image, image, prior]))[..., None]
        return Linearised(weighted, of_point, of_own, of_shared)

    def _in_cameras(self, now: Unknowns) -> tuple[np.ndarray, np.ndarray]:
        """Each sighting's point in its camera when its line was read, and its velocity there."""
        points = tf.apply(tf.invert(now.poses)[self.viewer], now.points[self._landmark])
        velocities = shutter.velocities(points, self._twists)
        return points + velocities * (self._lines @ now.readout)[:, None], velocities

    def _errors(self, now: Unknowns, points: np.ndarray) -> np.ndarray:
        image = np.einsum("nij,nj->ni", self._white, now.camera.project(points) - self._pixels)
        expected = self._prior + np.einsum("ni,ni->n", self._basis, now.bends[self.viewer])
        return np.column_stack([image, np.log(np.maximum(points[:, 2], 1e-9)) - expected])
