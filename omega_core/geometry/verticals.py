"""Checking a floor that was found in the network's depth: it may be a bed or a wall, or lean by 20 degrees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole


@dataclass(frozen=True)
class VerticalsConfig:
    shortest: float = 0.03
    """Of an edge, as a share of the view's long side."""
    least_length: float = 1.0
    """Of the edges that agree on up, together, in the same unit."""
    step: float = math.radians(1.5)
    """Between the directions that are tried, and by which an edge may miss one."""
    reach: float = math.radians(30)
    """From the floor's up, within which the edges' is sought..."""
    same: float = math.radians(8)
    """...and within which it must be found. Screens and chairs lean too, so the edges alone are not believed."""
    rival: float = 0.95
    """Share of its length of edges that any clearly different direction may have."""
    agreeing: float = math.radians(8)
    """Between two directions that are not clearly different."""


VERTICALS = VerticalsConfig()


def up_by_edges(camera: Pinhole, grey: np.ndarray, floor_up: np.ndarray) -> np.ndarray | None:
    """None unless the edges' up is the floor's."""
    if (up := clearest_up(camera, grey, floor_up)) is None or up @ floor_up < math.cos(VERTICALS.same):
        return None
    return floor_up if up @ floor_up > math.cos(1.5 * VERTICALS.step) else up  # the search is no finer than that


def clearest_up(camera: Pinhole, grey: np.ndarray, near: np.ndarray) -> np.ndarray | None:
    """The up by which most long edges are upright, or level and at right angles, if one stands out."""
    found = cv2.createLineSegmentDetector().detect(grey)[0]
    ends = np.zeros((0, 2, 2)) if found is None else found.reshape(-1, 2, 2).astype(np.float64)
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / max(camera.size)
    rays, lengths = camera.rays(ends[lengths > VERTICALS.shortest]), lengths[lengths > VERTICALS.shortest]
    side = np.arange(-VERTICALS.reach, VERTICALS.reach, VERTICALS.step)
    leans = np.array([(x, y, 0) for x in side for y in side if math.hypot(x, y) <= VERTICALS.reach])
    level_from_camera = tf.rotation(leans) @ tf.levelling(near)[:3, :3]
    support = _support(level_from_camera @ _unit(np.cross(rays[:, 0], rays[:, 1])).T, lengths)
    ups = level_from_camera[:, 2]
    up, most = ups[support.argmax()], support.max()
    clear = support[ups @ up < math.cos(VERTICALS.agreeing)].max() < VERTICALS.rival * most
    return up if clear and most > VERTICALS.least_length else None


def _support(normals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each of some z-up frames, from the normals (frames, 3, edges) of the planes through the camera and edges."""
    upright, bins = 1 / (1 + (normals[:, 2] / VERTICALS.step) ** 4), round(np.pi / 2 / VERTICALS.step)
    headings = (np.arctan2(normals[:, 1], normals[:, 0]) // VERTICALS.step).astype(int) % bins
    level = np.zeros((len(normals), bins))
    np.add.at(level, (np.arange(len(normals))[:, None], headings), (1 - upright) * lengths)
    return upright @ lengths + (level + np.roll(level, 1, axis=1)).max(1)


def agreed_up(ups: Sequence[np.ndarray]) -> np.ndarray | None:
    """Of several views' floors, in one frame: the mean of those that most agree with, if that is over half of them."""
    if not len(ups):
        return None
    agree = np.array(ups) @ np.array(ups).T > math.cos(VERTICALS.agreeing)
    chosen = agree[agree.sum(1).argmax()]
    return _unit(np.array(ups)[chosen].sum(0)) if 2 * chosen.sum() > len(ups) else None


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
