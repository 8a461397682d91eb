"""The cameras and points of a set, and the edits by which they grow."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.mapping.config import MAPPING
from omega_core.mapping.schur import HELD, Linearised, Prior, Schur
from omega_core.offline.photos.config import PHOTOS
from omega_core.offline.photos.photo import Photo
from omega_core.tracking.normal_equations import ERROR, LENS, STEP, linearised


class Model:
    def __init__(self, photos: Sequence[Photo]) -> None:
        self.photos, self.points = photos, np.zeros((0, 3))
        self.poses: dict[int, np.ndarray] = {}
        """model_from_camera of each placed photograph. The first stays where it is."""
        self.lenses: dict[str, np.ndarray] = {}
        """For each kind: the log of the zoom, and the radial distortion."""
        self.point_of = [np.full(len(photo.pixels), -1) for photo in photos]

    def camera(self, index: int) -> Pinhole:
        log_zoom, radial = self.lenses.get(self.photos[index].kind, (0.0, 0.0))
        return replace(self.photos[index].camera.zoomed(float(np.exp(log_zoom))), radial=float(radial))

    def seen(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """A photograph's features that have points, and those points' numbers."""
        features = np.flatnonzero(self.point_of[index] >= 0)
        return features, self.point_of[index][features]

    def rays(self, index: int, features: np.ndarray) -> np.ndarray:
        return self.camera(index).rays(self.photos[index].pixels[features])

    def misses(self, index: int, features: np.ndarray, points: np.ndarray) -> np.ndarray:
        """In pixels, between features and points (N, 3)."""
        pixels = self.camera(index).project(tf.apply(tf.invert(self.poses[index]), points))
        return np.linalg.norm(pixels - self.photos[index].pixels[features], axis=1)

    def views(self) -> np.ndarray:
        """How many photographs see each point."""
        return np.bincount(np.concatenate([self.seen(index)[1] for index in self.poses]), minlength=len(self.points))

    def link(self, index: int, features: np.ndarray, numbers: np.ndarray, tolerance: float) -> None:
        """Give features the points that they fit, each of which a photograph may see only once."""
        fits = self.misses(index, features, self.points[numbers]) < tolerance
        fits &= ~np.isin(numbers, self.point_of[index])
        once = np.unique(numbers[fits], return_index=True)[1]
        self.point_of[index][features[fits][once]] = numbers[fits][once]

    def triangulate(self, a: int, b: int, matches: np.ndarray) -> None:
        """New points, for the matches that have none and whose rays meet."""
        ours, theirs = matches[:, (self.point_of[a][matches[0]] < 0) & (self.point_of[b][matches[1]] < 0)]
        u, v = (
            _unit(self.rays(index, features) @ self.poses[index][:3, :3].T)
            for index, features in ((a, ours), (b, theirs))
        )
        start, end, cosine = self.poses[a][:3, 3], self.poses[b][:3, 3], (u * v).sum(1, keepdims=True)
        along_u, along_v, sine = u @ (end - start)[:, None], v @ (end - start)[:, None], 1 - cosine**2 + 1e-12
        points = (start + u * (along_u - cosine * along_v) / sine + end + v * (cosine * along_u - along_v) / sine) / 2
        fits = np.maximum(self.misses(a, ours, points), self.misses(b, theirs, points)) < PHOTOS.reprojection
        fits &= cosine[:, 0] < np.cos(PHOTOS.least_angle)
        numbers = len(self.points) + np.arange(np.count_nonzero(fits))
        self.point_of[a][ours[fits]] = self.point_of[b][theirs[fits]] = numbers
        self.points = np.concatenate([self.points, points[fits]])

    def remove(self, index: int) -> None:
        del self.poses[index]
        self.point_of[index][:] = -1

    def prune(self, tolerance: float) -> None:
        """Drop sightings that do not fit, and then points that no longer have two."""
        for index in self.poses:
            features, numbers = self.seen(index)
            self.point_of[index][features[~(self.misses(index, features, self.points[numbers]) < tolerance)]] = -1
        kept = self.views() >= 2
        renumbered, self.points = np.append(np.where(kept, kept.cumsum() - 1, -1), -1), self.points[kept]
        self.point_of = [renumbered[numbers] for numbers in self.point_of]

    def adjust(self, steps: int) -> None:
        """Everything, after `prune`. Two photographs cannot tell their lens."""
        placed = list(self.poses)
        examples = {self.photos[index].kind: self.photos[index] for index in placed}
        seen = [self.seen(index) for index in placed]
        if not len(self.points):
            return
        schur = Schur(np.concatenate([numbers for _, numbers in seen]), np.array([len(each) for each, _ in seen]))
        own = Prior(HELD * np.eye(len(placed), 1).repeat(6, 1), np.zeros((len(placed), 6)))
        stiffness = np.ravel([_stiffness(photo) if len(placed) > 2 else (HELD, HELD) for photo in examples.values()])
        for _ in range(steps):
            lenses = np.array([self.lenses.get(kind, np.zeros(2)) for kind in examples])
            parts = [self._linearised(index, *each, list(examples)) for index, each in zip(placed, seen, strict=True)]
            poses = np.array(list(self.poses.values()))
            rays = self.points[schur.point] - poses[schur.viewer, :3, 3]
            linear = Linearised(*map(np.concatenate, zip(*parts, strict=True)))
            step = schur.step(linear, rays, own, Prior(stiffness, lenses.ravel()))
            self.poses = dict(zip(placed, poses @ tf.from_step(step.own), strict=True))
            self.lenses |= dict(zip(examples, lenses + step.shared.reshape(-1, 2), strict=True))
            self.points = self.points + step.moves

    def _linearised(self, index: int, features: np.ndarray, numbers: np.ndarray, kinds: list[str]) -> list[np.ndarray]:
        camera, pose, column = self.camera(index), self.poses[index], 2 * kinds.index(self.photos[index].kind)
        points = tf.apply(tf.invert(pose), self.points[numbers])
        rows = linearised(camera, points, self.photos[index].pixels[features])
        weights = (points[:, 2] > 1e-6) / np.sqrt(PHOTOS.feature_noise**2 + (rows[..., ERROR] ** 2).sum(1))
        rows, of_lenses = weights[:, None, None] * rows, np.zeros((len(points), 2, 2 * len(kinds)))
        of_lenses[..., column : column + 2] = rows[..., LENS]
        return [rows[..., ERROR, None], -rows[..., :3] @ pose[:3, :3].T, rows[..., STEP], of_lenses]


def _stiffness(photo: Photo) -> tuple[float, float]:
    """A calibration with no distortion is often only a camera matrix, so its radial term is found like any other."""
    return photo.focal_noise**-2, HELD if photo.lens.distortion else MAPPING.radial_noise**-2


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
