"""Noticing that a keyframe shows a place seen before, and mending the map to agree."""

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.mapping import pose_graph
from omega_core.mapping.atlas import RECENT, Atlas, Keyframe, separation
from omega_core.odometry import matching, metres, recovery
from omega_core.odometry.resemblance import resemblance
from omega_core.odometry.shot import Fix, Shot
from omega_core.odometry.verify import Verifier

LEAST_COSINE, LEAST_LANDMARKS = 0.8, 40
LEAST_RESEMBLANCE = 0.9
"""For a correction of more than a keyframe's step. A true loop gets other chances, and a false one ruins the map."""
DRIFT, DRIFT_TURN, DRIFT_SCALE = 0.15, np.radians(1.0), 0.03
"""The most that tracking may plausibly have drifted: share of the path, and angle and log scale for each keyframe."""


def close(verifier: Verifier, keyframe: Keyframe, shot: Shot, appearance: np.ndarray) -> Fix | None:
    """Close a loop at the keyframe that `shot` belongs to. Returns the frame's fix against the old landmarks."""
    atlas = verifier.atlas
    assert shot.place is not None and shot.depth is not None and shot.fix is not None
    old = _candidate(atlas, keyframe, appearance)
    if old is None:
        return None
    depth = shot.depth * float(tf.scale_of(shot.place.similarity))
    guess, fix = recovery.from_matches(verifier, old, shot, matching.describe(shot.grey, verifier.usable), depth)
    if guess is None or fix is None or len(fix.seen) < LEAST_LANDMARKS:
        return None
    far = separation(tf.invert(shot.place.pose) @ fix.pose, fix.depth) > 1 and old.segment == keyframe.segment
    if far and old.scan and resemblance(atlas.camera, old.scan, fix.pose, shot.image, depth) < LEAST_RESEMBLANCE:
        return None
    points = tf.apply(tf.invert(fix.pose), atlas.landmarks["point"][fix.seen["id"]])
    factor = float(np.median(points[:, 2] / atlas.camera.sample(depth, fix.seen["pixel"])))
    correction = fix.pose @ tf.scaling(factor) @ tf.invert(shot.place.pose)
    first = atlas.keyframes.index(old)
    last = atlas.keyframes.index(keyframe)
    members = atlas.members(keyframe.segment)
    if old.segment != keyframe.segment:
        atlas.move(members, correction)
        for index in members:
            atlas.keyframes[index].segment = old.segment
    elif _plausible(atlas, [index for index in members if first <= index <= last], correction):
        link = pose_graph.Link(first, last, tf.invert(old.anchor.similarity) @ correction @ keyframe.anchor.similarity)
        scales = metres.readings(atlas, members) if atlas.segments[old.segment].scale_source else None
        pose_graph.relax(atlas, members, link, scales)
    else:
        return None
    atlas.loops.append((first, last))
    return fix


def _candidate(atlas: Atlas, keyframe: Keyframe, appearance: np.ndarray) -> Keyframe | None:
    """The old keyframe most like this one, unless tracking has already found its way back to it."""
    recent = set(atlas.members(keyframe.segment)[-RECENT:])
    older = [other for index, other in enumerate(atlas.keyframes) if index not in recent]
    old, cosine = next(recovery.alike(older, appearance), (None, 0.0))
    if old is None or cosine < LEAST_COSINE:
        return None
    nearest = atlas.nearest(keyframe.anchor.pose, keyframe.depth, keyframe.segment, 2 * RECENT)[0]
    linked = np.array(nearest)[atlas.shared(keyframe.seen["id"], nearest) >= 15].tolist()
    return None if atlas.shared(atlas.held_by(linked), [atlas.keyframes.index(old)])[0] >= LEAST_LANDMARKS else old


def _plausible(atlas: Atlas, between: list[int], correction: np.ndarray) -> bool:
    """Two places can look the same. Tracking cannot have drifted by more than so much between them."""
    poses, depth = atlas.poses(between), atlas.keyframes[between[-1]].depth
    path = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).sum()
    shift = np.linalg.norm(tf.apply(correction, poses[-1, :3, 3]) - poses[-1, :3, 3])
    steps = np.sqrt(len(between))
    return bool(
        shift < DRIFT * path + 0.05 * depth
        and tf.angle(tf.rigid_part(correction)) < 2 * DRIFT_TURN * steps
        and abs(np.log(tf.scale_of(correction))) < 2 * DRIFT_SCALE * steps
    )
