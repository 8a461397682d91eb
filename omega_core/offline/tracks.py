"""A piece of reconstruction as point tracks."""

from pathlib import Path

import numpy as np

from omega_core.io.atomic import replacing
from omega_core.offline.run import Piece

TRACKS_VERSION = 1


def write_tracks(piece: Piece, path: Path) -> None:
    """Each landmark that two keyframes saw, and its pixels in the rectified view."""
    snapshot, keyframes = piece.rectified, piece.rectified.members(piece.segment)
    seen = np.concatenate([keyframe.seen for keyframe in keyframes])
    frame = np.repeat(np.arange(len(keyframes)), [len(keyframe.seen) for keyframe in keyframes])
    _, landmark, sightings = np.unique(seen["id"], return_inverse=True, return_counts=True)
    kept = sightings[landmark] >= 2
    ids, point = np.unique(seen["id"][kept], return_inverse=True)
    with replacing(path) as scratch:
        np.savez_compressed(
            scratch,
            format_version=TRACKS_VERSION,
            camera_matrix=snapshot.camera.matrix,
            stamps=np.array([keyframe.stamp for keyframe in keyframes]),
            map_from_camera=np.array([keyframe.pose for keyframe in keyframes]),
            points=snapshot.landmarks.points(ids),
            frame=frame[kept],
            point=point,
            pixels=seen["pixel"][kept],
        )
