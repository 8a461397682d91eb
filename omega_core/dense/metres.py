"""Correcting depth by what is known in metres: a depth sensor's readings, and the floor."""

import cv2
import numpy as np

from omega_core.dense.bend import fit_to_landmarks
from omega_core.dense.config import DENSE, GROUND, Pass
from omega_core.dense.correction import Evidence, cells_of, corrected
from omega_core.dense.ground import surface
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.floor import Floor


def with_hint(
    camera: Pinhole, depth: np.ndarray, noise: np.ndarray, hint: np.ndarray, metric: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The hint where it has values, and the rest bent to meet them. In any unit but metres it gives only the shape."""
    read = np.isfinite(hint)
    if not len(indices := np.flatnonzero(read)):
        return depth, noise
    hint = hint if metric else hint * np.median(depth[read] / hint[read])
    points = camera.unproject(hint).reshape(-1, 3)[indices[:: len(indices) // DENSE.hint_samples + 1 | 1]]
    bent = fit_to_landmarks(camera, depth, points, np.full(len(points), DENSE.hint_noise))
    return np.where(read, hint, bent), np.where(read, np.float32(DENSE.hint_noise), noise)


def with_floor(camera: Pinhole, depth: np.ndarray, noise: np.ndarray, floor: Floor) -> np.ndarray:
    """Level surfaces near the floor draw the view to it. The correction has no edges, so what lies there stays up."""
    stage, log_depth = Pass(*DENSE.floor_pass), np.log(depth)
    evidence = Evidence.none(log_depth, cells_of(camera, stage.cells), stage.reach, stage.steps)
    leeway = np.minimum(DENSE.floor_sigmas * noise, stage.reach)
    coarse = np.exp(evidence.log_depth)
    gaps = np.log(floor.depth(camera, coarse.shape) / coarse)
    level = surface(camera, coarse)[1] @ floor.up > np.cos(GROUND.slopes[1])
    rows, columns = np.nonzero(
        level & (np.abs(gaps) < cv2.resize(leeway, coarse.shape[::-1], interpolation=cv2.INTER_AREA))
    )
    if not len(rows):
        return depth
    evidence.add(rows, columns, gaps[rows, columns], np.zeros(len(rows)), DENSE.floor_weight)
    offsets = corrected(log_depth, np.minimum(noise, 1), evidence, smooth=True)[0] - log_depth
    return depth * np.exp(offsets.clip(-leeway, leeway))
