"""Measuring depth by parallax: a sweep through multiples of the guessed depth, matched against other views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import cv2
import numpy as np

from omega_core.dense.config import DENSE, Pass
from omega_core.dense.correction import Evidence, cells_of, corrected
from omega_core.dense.views import best_views
from omega_core.geometry import shutter
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.compiled import compiled
from omega_core.geometry.resize import averaged
from omega_core.map.depth import KeyframeDepth
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot

CELL = 4
"""Pixels along each side of a cell, which is matched as one."""

Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class StereoView:
    pose: np.ndarray
    twist: np.ndarray
    """In map units."""
    texture: Callable[[Size], np.ndarray]

    @classmethod
    def of(cls, keyframe: Keyframe) -> "StereoView":
        assert keyframe.dense is not None
        twist = keyframe.twist_in_map_units
        return cls(tf.rigid_part(keyframe.map_from_dense), twist, partial(_stored_texture, keyframe.dense))


@dataclass(frozen=True, eq=False)
class Pair:
    """Another view, as seen from the one whose depth is measured."""

    other: StereoView
    other_from_own: np.ndarray
    shift: np.ndarray
    """(rows, columns, 2), in image widths: what the shutter and the distortion add to where a plain pinhole has it."""
    least_parallax: float
    """Radians, at which its match counts half."""


def texture(grey: np.ndarray, size: Size) -> np.ndarray:
    """With the local brightness and contrast taken out, so that exposure does not matter."""
    small = averaged(grey, size, max(2, grey.shape[1] // size[0] // 2)).astype(np.float32)
    detail = small - cv2.blur(small, (DENSE.window,) * 2)
    return detail / np.sqrt(cv2.blur(detail**2, (DENSE.window,) * 2) + np.float32(DENSE.grain**2))


@lru_cache(24)
def _stored_texture(dense: KeyframeDepth, size: Size) -> np.ndarray:
    return texture(_grey(dense), size)


@lru_cache(8)
def _grey(dense: KeyframeDepth) -> np.ndarray:
    return dense.image(cv2.IMREAD_GRAYSCALE)


def sources(
    keyframes: Sequence[Keyframe], pose: np.ndarray, depth: float, wanted: Sequence[tuple[float, int]]
) -> list[StereoView]:
    """The best of these keyframes to match a view of a scene this deep against: so many at each baseline."""
    known = [keyframe for keyframe in keyframes if keyframe.dense]
    poses = np.array([keyframe.pose for keyframe in known])
    chosen = {index for baseline, count in wanted for index in best_views(pose, depth, poses, baseline, count)}
    return [StereoView.of(known[index]) for index in sorted(chosen)]


def swept(
    snapshot: Snapshot,
    own: StereoView,
    others: Sequence[StereoView],
    guess: tuple[np.ndarray, np.ndarray],
    landmarks: tuple[np.ndarray, np.ndarray],
    residual: float,
    passes: Sequence[Pass],
) -> tuple[np.ndarray, np.ndarray]:
    """Depth in map units and its expected relative error, from a `guess` at both. The error is infinite for sky.

    `landmarks` are points in the camera with the noise of their log depths, and miss by `residual` pixels.
    """
    log_depth, noise, camera, variance = np.log(guess[0]), guess[1], snapshot.camera, np.float32(0)
    pixels = camera.project(landmarks[0])
    points, point_noise, pixels = (each[camera.contains(pixels)] for each in (*landmarks, pixels))
    pairs = _pairs(snapshot, own, others, log_depth, residual)
    for stage in passes:
        cells = cells_of(camera, stage.cells)
        evidence = Evidence.none(log_depth, cells, stage.reach, stage.steps)
        beyond = _match(camera, own, pairs, log_depth, evidence)
        columns, rows = ((pixels + 0.5) / camera.size * cells).astype(int).T
        gaps = np.log(points[:, 2]) - camera.sample(log_depth, pixels)
        evidence.add(rows, columns, gaps, point_noise, DENSE.landmark_weight)
        log_depth, deviation = corrected(log_depth, noise, evidence)
        variance = variance + deviation**2
        if stage is passes[0]:
            sky = cv2.resize(cv2.blur(beyond, (3, 3)), noise.shape[::-1]) > DENSE.sky_margin
    # The two are far from independent, and their geometric mean predicts the error better than either.
    return np.exp(log_depth), np.where(sky, np.float32(np.inf), np.sqrt(noise * np.sqrt(variance)))


def _pairs(
    snapshot: Snapshot, own: StereoView, others: Sequence[StereoView], log_depth: np.ndarray, residual: float
) -> list[Pair]:
    """Where the guess lands in each view is worked out exactly on a coarse grid, once for all passes."""
    camera, readout, pairs = snapshot.camera, snapshot.readout, []
    ideal = replace(camera, radial=0.0)
    coarse = np.exp(cv2.resize(log_depth, cells_of(camera, DENSE.shift_cells), interpolation=cv2.INTER_AREA))
    plain, real = (each.unproject(coarse).reshape(-1, 3) for each in (ideal, camera))
    real = shutter.rolled(camera, real, ideal.project(plain), -own.twist, readout)
    for other in others:
        other_from_own = tf.invert(other.pose) @ own.pose
        there = tf.apply(other_from_own, real)
        there = shutter.rolled(camera, there, camera.project(there).clip(0, camera.size), other.twist, readout)
        shift = (camera.project(there) - ideal.project(tf.apply(other_from_own, plain))) / camera.width
        # Errors of pose are the same all over the image, so no number of cells makes up for too little parallax.
        smear = np.linalg.norm([own.twist[3:], other.twist[3:]]) * np.linalg.norm(readout) * DENSE.unsteady
        least = DENSE.least_parallax * np.hypot(residual / camera.fx, smear)
        pairs.append(Pair(other, other_from_own, shift.clip(-0.25, 0.25).reshape(*coarse.shape, 2), least))
    return pairs


def _match(
    camera: Pinhole, own: StereoView, pairs: Sequence[Pair], log_depth: np.ndarray, evidence: Evidence
) -> np.ndarray:
    """Add what each other view says of each cell. Returns how much better the cells fit at infinity than anywhere."""
    cells = evidence.log_depth.shape[::-1]
    small = camera.resized(CELL * cells[0], CELL * cells[1])
    nearness = np.exp(-cv2.resize(log_depth, small.size, interpolation=cv2.INTER_AREA))
    factors, to_ray = np.append(np.exp(-evidence.offsets), np.float32(0)), np.eye(4)
    to_ray[:3, :3], zoom = np.linalg.inv(small.matrix), small.focal / camera.focal * camera.width
    picture, scores = own.texture(small.size), np.zeros((*cells[::-1], len(factors)), np.float32)
    for pair in pairs:
        warp = (small.matrix @ pair.other_from_own[:3] @ to_ray).astype(np.float32)
        shift = cv2.resize((pair.shift * zoom).astype(np.float32), cells)
        arrays = picture, nearness, pair.other.texture(small.size), warp, shift, factors
        _correlate(*arrays, np.float32(pair.least_parallax * small.fx), scores)
    scores *= np.float32(DENSE.match_weight)
    evidence.log_likelihood[:] += scores[..., :-1]
    return scores[..., -1] - scores[..., :-1].max(2)


@compiled
def _correlate(
    own: np.ndarray,
    nearness: np.ndarray,
    other: np.ndarray,
    warp: np.ndarray,
    shift: np.ndarray,
    factors: np.ndarray,
    least_parallax: float,
    scores: np.ndarray,
) -> None:
    """Add the squared correlation of each cell with the other view, at each multiple of its inverse depth.

    `warp` takes (x, y, 1, inverse depth) to that view. A chequerboard of a cell's pixels is enough.
    """
    zero, one, count = np.float32(0), np.float32(1), len(factors)
    right, bottom = np.float32(other.shape[1] - 1.001), np.float32(other.shape[0] - 1.001)
    cross, power = np.empty(count, np.float32), np.empty(count, np.float32)
    us, vs = np.empty(count, np.float32), np.empty(count, np.float32)
    tx, ty, tz = warp[0, 3], warp[1, 3], warp[2, 3]
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            cross[:], power[:], own_power, parallax = 0, 1, zero, zero
            for y in range(row * CELL, (row + 1) * CELL):
                for x in range(column * CELL + y % 2, (column + 1) * CELL, 2):
                    a = warp[0, 0] * np.float32(x) + warp[0, 1] * np.float32(y) + warp[0, 2]
                    b = warp[1, 0] * np.float32(x) + warp[1, 1] * np.float32(y) + warp[1, 2]
                    c = warp[2, 0] * np.float32(x) + warp[2, 1] * np.float32(y) + warp[2, 2]
                    near, shade = nearness[y, x], own[y, x]
                    z = c + tz * near
                    u, v = (a + tx * near) / z, (b + ty * near) / z
                    if not (z > 0.2 and 0 <= u <= right and 0 <= v <= bottom):
                        continue
                    parallax = ((tx - u * tz) ** 2 + (ty - v * tz) ** 2) * (near / z) ** 2
                    own_power += shade * shade
                    for i in range(count):
                        k = near * factors[i]
                        w = one / max(c + tz * k, np.float32(0.05))
                        us[i] = min(max((a + tx * k) * w + shift[row, column, 0], zero), right)
                        vs[i] = min(max((b + ty * k) * w + shift[row, column, 1], zero), bottom)
                    for i in range(count):
                        left, top = np.uint32(us[i]), np.uint32(vs[i])
                        beside, below = np.uint32(left + 1), np.uint32(top + 1)
                        across, down = us[i] - np.float32(left), vs[i] - np.float32(top)
                        upper = other[top, left] + across * (other[top, beside] - other[top, left])
                        lower = other[below, left] + across * (other[below, beside] - other[below, left])
                        seen = upper + down * (lower - upper)
                        cross[i] += shade * seen
                        power[i] += seen * seen
            weight = parallax * parallax / (parallax * parallax + least_parallax**4 + np.float32(1e-9))
            for i in range(count):
                correlation = max((cross[i] + cross[i]) / (power[i] + own_power), zero)
                scores[row, column, i] += weight * correlation * correlation
