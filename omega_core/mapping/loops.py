"""Noticing that a keyframe shows a place seen before, and mending the map to agree."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.config import MAP
from omega_core.map.keyframe import Keyframe, separation
from omega_core.map.snapshot import Snapshot, held_by, shared
from omega_core.mapping import edits, pose_graph
from omega_core.mapping.config import MAPPING
from omega_core.mapping.scale import believed
from omega_core.tracking import matching, recovery
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.resemblance import resemblance
from omega_core.tracking.tracked import FrameDepth
from omega_core.tracking.verify import Verifier


def closed(
    verifier: Verifier,
    keyframe: Keyframe,
    image: Image,
    view: FrameDepth,
    appearance: np.ndarray,
    near: np.ndarray | None = None,
) -> Snapshot:
    """With a loop closed at this keyframe, if there is one. `image` and `view` are of a frame at or near it."""
    snapshot = verifier.snapshot
    if snapshot.is_astray(keyframe.segment):
        loaded = (other for other in snapshot.keyframes.values() if other.frozen)
        candidates = [old for old, _ in islice(recovery.alike(loaded, appearance, near), TRACKING.candidates)]
    else:
        candidates = _revisited(snapshot, keyframe, appearance) if snapshot.revisits else []
    attempts = (_closed_at(old, verifier, keyframe, image, view) for old in candidates)
    return next((attempt for attempt in attempts if attempt is not snapshot), snapshot)


def _closed_at(old: Keyframe, verifier: Verifier, keyframe: Keyframe, image: Image, view: FrameDepth) -> Snapshot:
    snapshot, camera = verifier.snapshot, verifier.snapshot.camera
    pose, depth = snapshot.pose(view.place), view.everywhere_in(snapshot)
    recent = snapshot.members(keyframe.segment)[-MAP.recent :]
    verifier = replace(verifier, newest=max(old.id, recent[0].id - 1))  # today's landmarks would outvote the old
    guess, fit = recovery.from_matches(verifier, old, image, matching.describe(image.grey, verifier.usable), depth)
    if guess is None or fit is None or fit.landmarks < MAPPING.loop_landmarks:
        return snapshot
    far = separation(tf.invert(pose) @ fit.pose, fit.scene_depth) > 1 and old.segment == keyframe.segment
    if far and resemblance(camera, old, fit.pose, image.rgb, depth) < MAPPING.loop_resemblance:
        return snapshot
    points = tf.apply(tf.invert(fit.pose), snapshot.landmarks.points(fit.seen["id"]))
    factor = float(np.median(points[:, 2] / camera.sample(depth, fit.seen["pixel"])))
    correction, members = fit.pose @ tf.scaling(factor) @ tf.invert(pose), snapshot.members(keyframe.segment)
    if old.segment != keyframe.segment:
        snapshot = _joined(edits.moved(snapshot, members, correction), keyframe.segment, old.segment)
    elif _plausible([other for other in members if old.id <= other.id <= keyframe.id], correction):
        link = pose_graph.Link(old.id, keyframe.id, tf.invert(old.similarity) @ correction @ keyframe.similarity)
        snapshot = pose_graph.relaxed(snapshot, old.segment, link, believed(snapshot, old.segment))
    else:
        return snapshot
    snapshot = _linked(snapshot, snapshot.keyframes[keyframe.id], fit.seen) if image.id == keyframe.id else snapshot
    return replace(snapshot, loops=(*snapshot.loops, (old.id, keyframe.id)))


def _revisited(snapshot: Snapshot, keyframe: Keyframe, appearance: np.ndarray) -> list[Keyframe]:
    """The old keyframe most like this one, unless tracking has already found its way back to it."""
    recent = set(snapshot.members(keyframe.segment)[-MAP.recent :])
    others = snapshot.members(keyframe.segment) if snapshot.loaded else snapshot.keyframes.values()  # it cannot move
    old, cosine = next(recovery.alike((other for other in others if other not in recent), appearance), (None, 0.0))
    if old is None or cosine < MAPPING.loop_cosine:
        return []
    nearest = snapshot.nearest(keyframe.pose, keyframe.scene_depth, keyframe.segment, 2 * MAP.recent)[0]
    counts = shared(keyframe.seen["id"], nearest)
    linked = (other for other, count in zip(nearest, counts, strict=True) if count >= MAPPING.loop_linked)
    return [] if shared(held_by(linked), [old])[0] >= MAPPING.loop_landmarks else [old]


def _linked(snapshot: Snapshot, keyframe: Keyframe, seen: np.ndarray) -> Snapshot:
    """The keyframe holds the old landmarks too, so that tracking and every later adjustment keep the loop shut."""
    new = seen[~np.isin(seen["id"], keyframe.seen["id"])]
    rows = snapshot.landmarks[new["id"]]
    rows["sightings"] += 1
    snapshot = edits.with_landmarks(snapshot, new["id"], rows)
    return edits.with_keyframes(snapshot, [replace(keyframe, seen=np.concatenate([keyframe.seen, new]))])


def _plausible(between: Sequence[Keyframe], correction: np.ndarray) -> bool:
    """Two places can look the same. Tracking cannot have drifted by more than so much between them."""
    positions, steps = np.array([keyframe.pose[:3, 3] for keyframe in between]), np.sqrt(len(between))
    path = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
    shift = np.linalg.norm(tf.apply(correction, positions[-1]) - positions[-1])
    return bool(
        shift < MAPPING.drift * path + MAPPING.drift_depth * between[-1].scene_depth
        and tf.angle(tf.rigid_part(correction)) < MAPPING.drift_turn * steps
        and abs(np.log(tf.scale_of(correction))) < MAPPING.drift_scale * steps
    )


def _joined(snapshot: Snapshot, segment: int, to: int) -> Snapshot:
    remnants = tuple(replace(each, segment=to) if each.segment == segment else each for each in snapshot.remnants)
    keyframes = (replace(keyframe, segment=to) for keyframe in snapshot.members(segment))
    return replace(edits.with_keyframes(snapshot, keyframes), remnants=remnants)
