"""Growing the map: a new keyframe and its landmarks, and then the network's priors for them."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial import cKDTree

from omega_core.dense.bend import log_scale
from omega_core.dense.refine import landmarks_in_view
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.keyframe import BEND, Keyframe, bend_basis, separation
from omega_core.map.landmarks import LANDMARK, sightings
from omega_core.map.snapshot import Snapshot, held_by
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.mapping.screening import Screening
from omega_core.tracking import corners, patches
from omega_core.tracking.tracked import TrackedFrame


def with_keyframe(snapshot: Snapshot, frame: TrackedFrame, usable: np.ndarray, screening: Screening) -> Snapshot:
    """Until the network's depth comes, new corners are as deep as their nearest neighbours."""
    image, fit = frame.image, frame.fit
    assert fit is not None
    if frame.begins:
        pose, zoom, segment = fit.pose, 1.0, len(snapshot.segments)
        snapshot = replace(snapshot, segments=(*snapshot.segments, frame.begins))
    else:
        pose, zoom, segment = frame.pose_in(snapshot), frame.zoom_in(snapshot), frame.segment_in(snapshot)
    seen = snapshot.landmarks.surviving(fit.seen)
    found = corners.detect(image.grey, usable, seen["pixel"])
    depth = np.full(len(found), fit.scene_depth * zoom)
    if len(seen) >= 3 and len(found):
        known = tf.apply(tf.invert(pose), snapshot.landmarks.points(seen["id"]))[:, 2]
        depth = np.median(known[cKDTree(seen["pixel"]).query(found, 3)[1]], axis=1)
        points = snapshot.camera.rays(np.concatenate([found, seen["pixel"]])) * np.append(depth, known)[:, None]
        still = screening.passed(snapshot, frame, points, len(found))
        found, depth = found[still], depth[still]
    keyframe = Keyframe(
        image.id, image.stamp, pose, seen, fit.scene_depth, segment, zoom, twist=fit.twist, floor=image.floor
    )
    rows, looks = np.zeros(len(found), LANDMARK), patches.cut(image.grey, found)
    rows["host"], rows["sightings"] = image.id, 1
    _put(rows, snapshot.camera, pose, found, depth, MAPPING.unknown_depth)
    snapshot, ids = edits.with_new_landmarks(_counted(snapshot, keyframe), rows, looks)
    new = sightings(ids, found, patches.sharpness(image.grey, looks, found))
    first = snapshot.members(segment)[:2]  # had no frame before it to tell its speed by
    first = (
        [replace(first[0], twist=fit.twist * zoom / first[0].zoom)] if len(first) == 1 and not first[0].frozen else []
    )
    return edits.with_keyframes(snapshot, [*first, replace(keyframe, seen=np.concatenate([seen, new]))])


def awaiting_depth(snapshot: Snapshot, frame: TrackedFrame) -> Keyframe | None:
    """The keyframe at or just before a placed frame that is still waiting for the network."""
    for keyframe in islice(reversed(snapshot.keyframes.values()), MAPPING.awaiting):
        if keyframe.dense is None and 0 <= keyframe.id <= frame.image.id:
            distance = separation(tf.invert(keyframe.pose) @ frame.pose_in(snapshot), keyframe.scene_depth)
            if distance < MAPPING.depth_reach and keyframe.segment == frame.segment_in(snapshot):
                return keyframe
    return None


def with_priors(snapshot: Snapshot, keyframe: Keyframe, frame: TrackedFrame, depth: np.ndarray) -> Snapshot:
    """Take in the network's own depth for a frame at or soon after the keyframe."""
    camera, seen, (points, noise) = snapshot.camera, keyframe.seen.copy(), landmarks_in_view(snapshot, frame)
    middle = float(np.median(depth[::4, ::4]))
    depth = depth / np.float32(middle)
    if len(points):
        scale = log_scale(camera, depth, points, noise)
    elif frame.depth_scale is not None:
        scale = float(np.log(middle * frame.depth_scale * frame.zoom_in(snapshot)))
    else:
        return snapshot
    rows = snapshot.landmarks[seen["id"]]
    there, here = (tf.apply(tf.invert(at), rows["point"]) for at in (frame.pose_in(snapshot), keyframe.pose))
    pixels = camera.project(there)
    inside = camera.contains(pixels) & (here[:, 2] > 0)
    seen["prior"][inside] = np.log(camera.sample(depth, pixels[inside]) * here[inside, 2] / there[inside, 2])
    hosted = inside & (rows["host"] == keyframe.id)
    rows["slant"][hosted] = _slants(camera, depth, pixels[hosted])
    basis, new = bend_basis(camera, seen["pixel"], seen["prior"]), hosted & (rows["sightings"] == 1)
    known, axis = inside & ~new, keyframe.pose[:3, 2]
    noise = np.sqrt(np.abs(rows["covariance"][known] @ axis @ axis)) / here[known, 2]
    bend = _bend(basis[known], np.log(here[known, 2]) - seen["prior"][known], noise, scale, snapshot.depth_noise)
    depths = np.exp(seen["prior"][new] + basis[new] @ bend)
    rows[new] = _put(
        rows[new], camera, keyframe.pose, seen["pixel"][new], depths, MAPPING.correlated * snapshot.depth_noise
    )
    snapshot = edits.with_landmarks(snapshot, seen["id"], rows)
    return edits.with_keyframes(snapshot, [replace(keyframe, seen=seen, bend=bend)])


def _bend(basis: np.ndarray, gaps: np.ndarray, noise: np.ndarray, scale: float, depth_noise: float) -> np.ndarray:
    """A start for the adjustment: the robust fit to landmarks whose log depths have this noise."""
    bend = start = scale * np.eye(BEND)[0]
    stiffness = np.diag(np.array([1, *np.multiply(MAPPING.bend_noise, depth_noise)]) ** -2.0)
    for _ in range(3):
        weighted = basis.T / (noise**2 + (MAPPING.correlated * depth_noise) ** 2 + (basis @ bend - gaps) ** 2)
        bend = np.linalg.solve(weighted @ basis + stiffness, weighted @ gaps + stiffness @ start)
    return bend


def _put(
    rows: np.ndarray, camera: Pinhole, pose: np.ndarray, pixels: np.ndarray, depth: np.ndarray, noise: float
) -> np.ndarray:
    """Place landmarks along their rays, with this share of their range as their uncertainty along it."""
    rows["point"] = tf.apply(pose, camera.rays(pixels) * depth[:, None])
    along = (rows["point"] - pose[:3, 3]) * noise
    rows["covariance"] = along[:, :, None] * along[:, None]
    return rows


def _counted(snapshot: Snapshot, keyframe: Keyframe) -> Snapshot:
    """With a new keyframe's sightings counted, and the nearest keyframe's landmarks that it failed to see."""
    if not len(found := keyframe.seen["id"]):
        return snapshot
    expected = held_by(snapshot.nearest(keyframe.pose, keyframe.scene_depth, keyframe.segment, 1)[0], without=found)
    pixels = snapshot.camera.project(tf.apply(tf.invert(keyframe.pose), snapshot.landmarks.points(expected)))
    ids = np.concatenate([found, expected[snapshot.camera.contains(pixels, MAPPING.miss_margin)]])
    rows = snapshot.landmarks[ids]
    rows["sightings"][: len(found)] += 1
    rows["misses"][len(found) :] += 1
    return edits.with_landmarks(snapshot, ids, rows)


def _slants(camera: Pinhole, depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(N, 2): change of log depth per pixel of the view. Zero at the edges of things, where it means nothing."""
    log_depth, reach, steepest = np.log(depth), MAPPING.slant_reach, MAPPING.steepest_slant
    ahead, behind = (
        np.stack([camera.sample(log_depth, pixels + sign * step) for step in reach * np.eye(2)], 1) for sign in (1, -1)
    )
    here = camera.sample(log_depth, pixels)[:, None]
    rises = np.stack([ahead - here, here - behind]) / reach
    return np.where(rises.prod(0) > 0, np.sign(rises[0]) * np.abs(rises).min(0), 0).clip(-steepest, steepest)
