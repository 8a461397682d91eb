"""Which keyframes are adjusted together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot, held_by, shared
from omega_core.mapping import edits
from omega_core.mapping.bundle import Bundle
from omega_core.mapping.config import MAPPING


def around(snapshot: Snapshot, keyframe: Keyframe) -> Snapshot:
    """The keyframes that share most with this one."""
    members = snapshot.members(keyframe.segment)
    nearest = snapshot.nearest(keyframe.pose, keyframe.scene_depth, keyframe.segment, MAPPING.candidates)[0]
    linked = _sharing(keyframe.seen["id"], sorted({*nearest, *members[-MAPPING.free :]}, key=_age))
    steps = MAPPING.first_steps if len(members) < MAPPING.free else MAPPING.steps
    older = [other for other in members[: -MAPPING.free - MAPPING.held - 1 : -1] if other not in linked]
    return _adjusted(snapshot, linked[: MAPPING.free], [*linked[MAPPING.free :], *older][: MAPPING.held], steps)


def with_focal(snapshot: Snapshot, segment: int) -> Snapshot:
    """The newest keyframes, and the focal length."""
    steps = MAPPING.steps if snapshot.calibrated else MAPPING.focal_steps
    return _adjusted(snapshot, *_newest(snapshot, segment), steps, True)


def with_camera(snapshot: Snapshot, segment: int, camera: Pinhole) -> Snapshot:
    """The same keyframes, to fit another camera."""
    return _adjusted(replace(snapshot, camera=camera), *_newest(snapshot, segment), MAPPING.first_steps)


def everything(snapshot: Snapshot) -> Snapshot:
    for segment in range(len(snapshot.segments)):
        for start in range(0, len(snapshot.members(segment)), MAPPING.stretch):
            members, end = snapshot.members(segment), start + MAPPING.stretch
            held = _sharing(held_by(members[start:end]), members[:start] + members[end:])[: MAPPING.stretch_held]
            focal = snapshot.focal_noise > 0 and start == 0
            snapshot = _adjusted(snapshot, members[start:end], held, MAPPING.last_steps, focal)
    return snapshot


def _newest(snapshot: Snapshot, segment: int) -> tuple[Sequence[Keyframe], Sequence[Keyframe]]:
    """Those that move with the focal length, and those before them that are held."""
    members, count = snapshot.members(segment), MAPPING.focal_keyframes
    return members[-count:], members[-count - MAPPING.held : -count]


def _age(keyframe: Keyframe) -> int:
    return keyframe.id


def _sharing(ids: np.ndarray, candidates: Sequence[Keyframe]) -> list[Keyframe]:
    """The keyframes among these that hold several of the landmarks, those with most first."""
    counts = shared(ids, candidates)
    return [candidates[index] for index in np.argsort(-counts, kind="stable") if counts[index] >= MAPPING.linked]


def _adjusted(
    snapshot: Snapshot, free: Sequence[Keyframe], held: Sequence[Keyframe], steps: int, focal: bool = False
) -> Snapshot:
    """Keyframes that nothing older is tied to are held too: they fix the origin and the unit."""
    moving: list[Keyframe] = []
    still, may_move, tied = list(held), set(free), np.zeros(len(snapshot.landmarks.ids), bool)
    for keyframe in sorted([*free, *held], key=_age):
        rows = snapshot.landmarks.rows(keyframe.seen["id"])
        if keyframe in may_move:
            is_free = not keyframe.frozen and np.count_nonzero(tied[rows]) >= MAPPING.tied
            (moving if is_free else still).append(keyframe)
        tied[rows] = True
    if not moving:
        return snapshot
    bundle = Bundle(snapshot, moving, still, focal)
    adjusted = bundle.adjusted(steps)
    whole = len(still) == 1 and len(snapshot.members(still[0].segment)) == len(moving) + 1 and not still[0].frozen
    return _in_the_same_unit(adjusted, still[0], moving, bundle.motion.knows_metres) if whole else adjusted


def _in_the_same_unit(snapshot: Snapshot, held: Keyframe, before: Sequence[Keyframe], sensed: bool) -> Snapshot:
    """One held keyframe leaves the unit to its depth. Once there is a path, the poses already given out count more.

    If the unit was `sensed`, it stays as it came out, and what is stored against the keyframes follows it.
    """
    centre, inertia = held.pose[:3, 3], (MAPPING.path_for_unit * held.scene_depth) ** 2
    old = np.array([keyframe.pose[:3, 3] for keyframe in before]) - centre
    new = snapshot.poses(np.array([keyframe.id for keyframe in before]))[:, :3, 3] - centre
    factor = np.sqrt(((old**2).sum() + inertia) / ((new**2).sum() + inertia))
    if sensed:
        return edits.with_keyframes(
            snapshot, (replace(k, zoom=k.zoom / factor) for k in snapshot.members(held.segment))
        )
    return edits.moved(snapshot, snapshot.members(held.segment), tf.compose(factor * np.eye(3), (1 - factor) * centre))
