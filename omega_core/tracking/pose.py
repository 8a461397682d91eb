"""One camera's pose from landmarks, each weighed by how well both it and its sighting are known."""

import cv2
import numpy as np

from omega_core.geometry import shutter
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.snapshot import Snapshot
from omega_core.tracking.config import TRACKING
from omega_core.tracking.normal_equations import PoseEquations
from omega_core.tracking.tracked import PoseFit


def whitening(covariances: np.ndarray) -> np.ndarray:
    """(N, 2, 2) matrices that turn errors of these covariances into standard deviations."""
    a, b, d = np.maximum(covariances[:, 0, 0], 1e-6), covariances[:, 0, 1], covariances[:, 1, 1]
    rest = 1 / np.sqrt(np.maximum(d - b * b / a, 1e-6))
    return np.stack([1 / np.sqrt(a), np.zeros_like(a), -b / a * rest, rest], 1).reshape(-1, 2, 2)


def fit(
    snapshot: Snapshot,
    seen: np.ndarray,
    seed: np.ndarray,
    widths: tuple[float, ...],
    twist: np.ndarray,
    inflation: float = 1,
) -> PoseFit | None:
    """Refine `seed` with one reweighted Gauss-Newton step for each width of the robust loss, in standard deviations.

    `inflation` multiplies the landmarks' noise.
    """
    if len(seen) < TRACKING.fewest:
        return None
    camera, known = snapshot.camera, snapshot.landmarks[seen["id"]]
    rolled = shutter.rolled(camera, tf.apply(tf.invert(seed), known["point"]), seen["pixel"], twist, snapshot.readout)
    equations = PoseEquations(camera, tf.apply(seed, rolled), known["covariance"], seen["pixel"], seen["covariance"])
    pose = seed
    for index, width in enumerate(widths):
        information, gradient = equations.at(pose, width, inflation * (index % 3 == 0))
        if not np.isfinite(information).all() or information.trace() <= 0:
            return None
        covariance = np.linalg.inv(information + 1e-12 * information.trace() * np.eye(6))
        pose = pose @ tf.from_step(-covariance @ gradient)
    equations.at(pose)
    misses, deviations, depths, _ = equations.verdicts.T.copy()
    if inflation > 1:  # wrong as those depths may be, they define the unit, so the length of the step is not in doubt
        covariance = np.linalg.pinv(equations.at(pose, inflation=1)[0])
    agree = deviations < TRACKING.inlier
    if agree.sum() < TRACKING.fewest:
        return None
    residual = np.median(misses[agree])
    misfit = float(np.median(deviations[agree])) / 1.18  # the median length of a unit Gaussian in the plane
    depth = 1 / np.mean(1 / depths[agree])
    verdict = float(residual), float(depth), int(agree.sum())
    proven = int(np.count_nonzero(known["sightings"][agree] > 1))
    return PoseFit(tf.tidied(pose), seen[agree], covariance, *verdict, twist, inflation > 1, misfit, proven)


def consensus(
    camera: Pinhole, points: np.ndarray, pixels: np.ndarray, tolerance: float, trials: int = 300
) -> tuple[np.ndarray, np.ndarray] | None:
    """With no seed, by RANSAC: the pose of the camera among the points, and the indices of those that agree."""
    if len(points) < TRACKING.fewest:
        return None
    pixels = camera.undistorted(pixels)
    found, rotation, translation, agree = cv2.solvePnPRansac(
        points.astype(np.float64), pixels.astype(np.float64), camera.matrix, np.zeros(4),
        iterationsCount=trials, reprojectionError=tolerance, flags=cv2.SOLVEPNP_AP3P,
    )  # fmt: skip
    if not found or len(agree) < TRACKING.fewest:
        return None
    agree = agree.ravel()
    rotation, translation = cv2.solvePnPRefineLM(
        points[agree].astype(np.float64),
        pixels[agree].astype(np.float64),
        camera.matrix,
        np.zeros(4),
        rotation,
        translation,
    )
    step = np.concatenate([translation, rotation]).ravel()
    return (tf.invert(tf.from_step(step)), agree) if np.isfinite(step).all() else None
