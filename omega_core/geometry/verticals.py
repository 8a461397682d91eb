"""Checking a floor that was found in the network's depth: it may be a bed or a wall, or lean by 20 degrees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.geometry.camera import Pinhole


@dataclass(frozen=True)
class VerticalsConfig:
    shortest: float = 0.04
    """Of an edge, as a share of the view's long side."""
    upright: float = math.radians(1.5)
    """By which a vertical edge may miss."""
    reach: float = math.radians(25)
    """From the floor's up, within which the edges' is sought."""
    trials: int = 400
    least_length: float = 0.6
    """Of the vertical edges together, in the same unit..."""
    least_spread: float = 0.1
    """...and the radians by which they must be apart, to show how the camera is pitched."""
    same: float = math.radians(4)
    """From the floor's up, within which they must meet..."""
    least_share: float = 0.85
    """...with this share of the length that any other direction has. Screens and chairs lean, so no other is taken."""
    agreeing: float = math.radians(8)
    """Between the floors of two views."""


VERTICALS = VerticalsConfig()


def bear_out(camera: Pinhole, grey: np.ndarray, up: np.ndarray) -> bool:
    """Whether the picture's long edges meet in the direction of a floor's `up`."""
    found = cv2.createLineSegmentDetector().detect(grey)[0]
    ends = np.zeros((0, 2, 2)) if found is None else found.reshape(-1, 2, 2).astype(np.float64)
    rays, lengths = camera.rays(ends), np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / max(camera.size)
    normals = _unit(np.cross(rays[:, 0], rays[:, 1]))
    kept = (lengths > VERTICALS.shortest) & (np.abs(normals @ up) < math.sin(VERTICALS.reach))
    if (lengths := lengths[kept]).sum() < VERTICALS.least_length:
        return False
    normals = normals[kept]
    tried = _unit(np.cross(*np.random.default_rng(0).choice(normals, (2, VERTICALS.trials), p=lengths / lengths.sum())))
    tried = np.concatenate([[up], tried[np.abs(tried @ up) > math.cos(VERTICALS.reach)]])
    weights = lengths / (1 + (tried @ normals.T / VERTICALS.upright) ** 4)
    support = weights.sum(1)
    best = (support * (np.abs(tried @ up) > math.cos(VERTICALS.same))).argmax()
    spread = np.linalg.eigvalsh(normals.T * weights[best] @ normals / support[best])[1]
    enough = max(VERTICALS.least_length, VERTICALS.least_share * support.max())
    return bool(support[best] > enough and spread > VERTICALS.least_spread**2)


def agreed_up(ups: Sequence[np.ndarray]) -> np.ndarray | None:
    """Of several views' floors, in one frame: the mean of those that most agree with, if that is over half of them."""
    if not len(ups):
        return None
    agree = np.array(ups) @ np.array(ups).T > math.cos(VERTICALS.agreeing)
    chosen = agree[agree.sum(1).argmax()]
    return _unit(np.array(ups)[chosen].sum(0)) if 2 * chosen.sum() > len(ups) else None


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
