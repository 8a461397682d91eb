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
from omega_core.geometry.compiled import compiled
from omega_core.map.keyframe import BEND, Keyframe, bend_basis
from omega_core.map.snapshot import Snapshot
from omega_core.mapping.config import MAPPING
from omega_core.mapping.schur import Linearised
from omega_core.tracking.normal_equations import ERROR, linearised
from omega_core.tracking.pose import whitening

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
        points, _, rows = self._in_cameras(now)
        return np.column_stack([np.einsum("nij,nj->ni", self._white, rows[..., ERROR]), self._gaps(now, points)])

    def linearised(self, now: Unknowns, moving: int, robust: bool = True) -> Linearised:
        """Only the first `moving` sightings are of keyframes that may move."""
        points, velocities, rows = self._in_cameras(now)
        gaps, ahead = np.nan_to_num(self._gaps(now, points)) / self._prior_noise, points[:, 2] > 1e-6
        shares = ahead * self._prior_share / np.sqrt(1 + robust * gaps**2)
        count, width = len(points), MAPPING.robust if robust else np.inf
        linear = Linearised(*map(np.zeros, ((count, 3, 1), (count, 3, 3), (moving, 3, OWN), (count, 3, SHARED))))
        linear.errors[:, 2, 0], weights = gaps * shares, shares / self._prior_noise
        linear.of_own[:, 2, 6:] = -self._basis[:moving] * weights[:moving, None]
        sighted = rows, self._white, points, velocities, self._lines, weights, self.viewer
        _fill(*sighted, now.poses, width, linear.errors, linear.of_point, linear.of_own, linear.of_shared)
        return linear

    def _in_cameras(self, now: Unknowns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each sighting's point in its camera when its line was read, its velocity there, and its rows."""
        points = tf.apply(tf.invert(now.poses).take(self.viewer, 0), now.points.take(self._landmark, 0))
        velocities = shutter.velocities(points, self._twists)
        points += velocities * (self._lines @ now.readout)[:, None]
        return points, velocities, linearised(now.camera, points, self._pixels)

    def _gaps(self, now: Unknowns, points: np.ndarray) -> np.ndarray:
        expected = self._prior + np.einsum("ni,ni->n", self._basis, now.bends.take(self.viewer, 0))
        return np.log(np.maximum(points[:, 2], 1e-9)) - expected


@compiled
def _fill(
    rows: np.ndarray,
    white: np.ndarray,
    points: np.ndarray,
    velocities: np.ndarray,
    lines: np.ndarray,
    prior_weights: np.ndarray,
    viewer: np.ndarray,
    poses: np.ndarray,
    width: float,
    errors: np.ndarray,
    of_point: np.ndarray,
    of_own: np.ndarray,
    of_shared: np.ndarray,
) -> None:
    """Whiten and weigh each sighting's two rows, add that of its log depth, and chain them to the unknowns."""
    own = np.zeros((3, 9))
    for n in range(len(rows)):
        x, y, z, pose = points[n, 0], points[n, 1], points[n, 2], poses[viewer[n]]
        if not z > 1e-6:
            continue
        for r in range(2):
            for i in range(9):
                own[r, i] = white[n, r, 0] * rows[n, 0, i] + white[n, r, 1] * rows[n, 1, i]
        weight = 1 / np.sqrt(1 + (own[0, ERROR] ** 2 + own[1, ERROR] ** 2) / width**2)
        for r in range(2):
            for i in range(9):
                own[r, i] *= weight
            errors[n, r, 0], of_shared[n, r, 0], of_shared[n, r, 1] = own[r, ERROR], own[r, 7], own[r, 8]
        own[2, 2], own[2, 3], own[2, 4] = -prior_weights[n] / z, -prior_weights[n] * y / z, prior_weights[n] * x / z
        for r in range(3):
            drift = -(own[r, 0] * velocities[n, 0] + own[r, 1] * velocities[n, 1] + own[r, 2] * velocities[n, 2])
            of_shared[n, r, 2], of_shared[n, r, 3] = drift * lines[n, 0], drift * lines[n, 1]
            for i in range(3):
                of_point[n, r, i] = -(own[r, 0] * pose[i, 0] + own[r, 1] * pose[i, 1] + own[r, 2] * pose[i, 2])
            for i in range(6 if n < len(of_own) else 0):
                of_own[n, r, i] = own[r, i]
