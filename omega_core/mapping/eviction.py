"""Keeping the map within its limit. What dropped keyframes saw stays, as a remnant."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omega_core.dense import fusion
from omega_core.dense.voxels import Voxels
from omega_core.geometry import transforms as tf
from omega_core.geometry.cloud import Cloud
from omega_core.map.keyframe import Keyframe, Remnant
from omega_core.map.landmarks import Landmarks
from omega_core.map.snapshot import Snapshot


def without(snapshot: Snapshot, dropped: Sequence[Keyframe], max_voxels: int) -> Snapshot:
    """These keyframes, and the landmarks that they host. With no voxels, what they saw goes too."""
    remnants = list(snapshot.remnants)
    for segment in sorted({keyframe.segment for keyframe in dropped}):
        own = [keyframe for keyframe in dropped if keyframe.segment == segment]
        old = next((remnant for remnant in remnants[::-1] if remnant.segment == segment and len(remnant.ids)), None)
        remnants = [remnant for remnant in remnants if remnant is not old] + [_grown(snapshot, old, own, max_voxels)]
    gone, all_landmarks = {keyframe.id for keyframe in dropped}, snapshot.landmarks
    kept = ~np.isin(all_landmarks.table["host"], list(gone))
    landmarks = Landmarks(
        all_landmarks.ids[kept], all_landmarks.table[kept], all_landmarks.patches[kept], all_landmarks.next_id
    )
    keyframes = {
        number: replace(keyframe, seen=landmarks.surviving(keyframe.seen))
        for number, keyframe in snapshot.keyframes.items()
        if number not in gone
    }
    loops = tuple(loop for loop in snapshot.loops if gone.isdisjoint(loop))
    return replace(snapshot, keyframes=keyframes, landmarks=landmarks, loops=loops, remnants=tuple(remnants))


def _grown(snapshot: Snapshot, old: Remnant | None, dropped: Sequence[Keyframe], max_voxels: int) -> Remnant:
    """A remnant of these keyframes and the old one, in the map's frame as it is now."""
    first, voxels = dropped[0], Voxels(max_voxels)
    old = old or Remnant(
        first.segment, np.eye(4), np.zeros(0, int), np.zeros((0, 4, 4)), Cloud.empty(), first.scene_depth
    )
    depth = old.range * float(tf.scale_of(old.similarity))
    voxels.add(old.cloud.moved(old.similarity), depth)
    if max_voxels:
        fusion.add_keyframes(voxels, snapshot, dropped)
    ids = np.concatenate([old.ids, [keyframe.id for keyframe in dropped]])
    similarities = np.concatenate([old.similarity @ old.similarities, [keyframe.similarity for keyframe in dropped]])
    return Remnant(first.segment, np.eye(4), ids, similarities, voxels.cloud(), depth)
