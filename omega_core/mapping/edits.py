"""The elementary changes to a map. Each gives a new snapshot, and leaves the old one as it was."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.keyframe import BEND, Keyframe
from omega_core.map.landmarks import Landmarks, among
from omega_core.map.snapshot import Segment, Snapshot


def with_keyframes(snapshot: Snapshot, keyframes: Iterable[Keyframe]) -> Snapshot:
    """Changed ones, or a new one."""
    return replace(snapshot, keyframes={**snapshot.keyframes, **{keyframe.id: keyframe for keyframe in keyframes}})


def with_segment(snapshot: Snapshot, segment: int, about: Segment) -> Snapshot:
    return replace(snapshot, segments=(*snapshot.segments[:segment], about, *snapshot.segments[segment + 1 :]))


def with_landmarks(snapshot: Snapshot, ids: np.ndarray, rows: np.ndarray) -> Snapshot:
    table = snapshot.landmarks.table.copy()
    table[snapshot.landmarks.rows(ids)] = rows
    return replace(snapshot, landmarks=replace(snapshot.landmarks, table=table))


def with_new_landmarks(snapshot: Snapshot, rows: np.ndarray, patches: np.ndarray) -> tuple[Snapshot, np.ndarray]:
    """And their ids."""
    old = snapshot.landmarks
    ids = old.next_id + np.arange(len(rows))
    columns = np.concatenate([old.ids, ids]), np.concatenate([old.table, rows]), _appended(old.patches, patches)
    return replace(snapshot, landmarks=Landmarks(*columns, old.next_id + len(ids))), ids


def _appended(rows: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Patches are large and never change, so snapshots share them: new ones go in the spare room behind the old."""
    room, count = rows.base, len(rows) + len(more)
    if not (isinstance(room, np.ndarray) and room.shape[1:] == rows.shape[1:] and len(room) >= count):
        room = np.empty((count * 5 // 4, *rows.shape[1:]), rows.dtype)
        room[: len(rows)] = rows
    room[len(rows) : count] = more
    return room[:count]


def moved(snapshot: Snapshot, keyframes: Sequence[Keyframe], corrections: np.ndarray) -> Snapshot:
    """Apply one similarity, or one each, to all of a segment's keyframes, to their landmarks and to its remnants."""
    corrections = np.broadcast_to(corrections, (len(keyframes), 4, 4))
    ids, factors = np.array([keyframe.id for keyframe in keyframes]), tf.scale_of(corrections).tolist()
    poses = tf.rigid_part(corrections @ snapshot.poses(ids))
    changed = (
        replace(keyframe, pose=pose, zoom=keyframe.zoom * factor, bend=keyframe.bend + np.log(factor) * np.eye(BEND)[0])
        for keyframe, pose, factor in zip(keyframes, poses, factors, strict=True)
    )
    hosted = snapshot.landmarks.ids[among(snapshot.landmarks.table["host"], ids)]
    rows = snapshot.landmarks[hosted]
    moves = corrections[ids.searchsorted(rows["host"])]
    rows["point"] = tf.apply(moves, rows["point"])
    rows["covariance"] = moves[:, :3, :3] @ rows["covariance"] @ moves[:, :3, :3].transpose(0, 2, 1)
    remnants = tuple(
        replace(
            r, similarity=corrections.take(ids.searchsorted(r.ids.max(initial=ids[0])), 0, mode="clip") @ r.similarity
        )
        if r.segment == keyframes[0].segment
        else r
        for r in snapshot.remnants
    )
    return replace(with_landmarks(with_keyframes(snapshot, changed), hosted, rows), remnants=remnants)
