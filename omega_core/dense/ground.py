"""Where the floor is in a metric map: by the mount of a ground robot, or else as the lowest large level surface."""

from weakref import WeakKeyDictionary

import numpy as np

from omega_core.dense.config import DENSE, GROUND
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.floor import Floor
from omega_core.map.depth import KeyframeDepth
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot

_SAMPLES: WeakKeyDictionary[KeyframeDepth, np.ndarray] = WeakKeyDictionary()


def surface(camera: Pinhole, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points of a small depth image, and their unit normals towards the camera."""
    points = camera.unproject(depth)
    normals = np.cross(*np.gradient(points, axis=(0, 1)))
    return points, normals / (np.linalg.norm(normals, axis=2, keepdims=True) + np.float32(1e-12))


def seen_floor(snapshot: Snapshot, segment: int) -> Floor | None:
    """One plane, as a camera at the map's origin has it."""
    known = [keyframe for keyframe in snapshot.members(segment) if keyframe.dense]
    known = known[:: -(len(known) // GROUND.views + 1)]
    if not known:
        return None
    points, normals, eyes = np.concatenate([_samples(snapshot.camera, keyframe) for keyframe in known], 1)
    up = np.array([0.0, 0, 1])
    for slope in GROUND.slopes:
        if np.count_nonzero(level := normals @ up > np.cos(slope)) < GROUND.fewest:
            return None
        up = normals[level].sum(0) / np.linalg.norm(normals[level].sum(0))
    points, eyes = points[level], eyes[level]
    order = np.sort(points @ up)
    thickness = GROUND.layer * np.quantile((eyes - points) @ up, 1 - GROUND.least_share)
    counts = order.searchsorted(order + 2 * thickness) - np.arange(len(order))
    if not (large := counts >= max(GROUND.fewest, GROUND.least_share * len(order))).any():
        return None
    centre = up * (order[large.argmax()] + thickness)
    for reach in (2, 1.5, 1, 0.7):
        if len(on_it := points[np.abs((points - centre) @ up) < reach * thickness]) < GROUND.fewest:
            return None
        centre, hold = on_it.mean(0), np.eye(3) - np.outer(up, up)  # a small patch says little about the slope
        normal = np.linalg.eigh(np.cov(on_it.T) + (2 * thickness) ** 2 * hold)[1][:, 0]
        up = normal * np.sign(normal @ up)
    return Floor(up, float(-up @ centre))


def mounted_floors(snapshot: Snapshot, segment: int) -> list[tuple[Keyframe, Floor]]:
    """The floor under each keyframe of a ground robot, in the map. It stays right however the map drifts."""
    mounted = snapshot.members(segment) if snapshot.segments[segment].up_source == "mount" else ()
    return [(keyframe, keyframe.floor.seen_from(keyframe.pose)) for keyframe in mounted if keyframe.floor]


def _samples(camera: Pinhole, keyframe: Keyframe) -> np.ndarray:
    """(3, N, 3): well-measured points in the map, their normals, and the camera's position."""
    dense, similarity = keyframe.dense, keyframe.map_from_dense
    assert dense is not None
    if (own := _SAMPLES.get(dense)) is None:
        depth, noise = dense.shrunk(32)
        own = np.array(surface(camera, np.where(noise < DENSE.good_enough, depth, np.nan).astype(np.float32)))
        own = own[:, 1::2, 1::2].reshape(2, -1, 3)
        own = _SAMPLES[dense] = own[:, np.isfinite(own).all((0, 2))]
    points, normals = own @ similarity[:3, :3].T
    return np.array([points + similarity[:3, 3], normals / tf.scale_of(similarity), 0 * points + similarity[:3, 3]])
