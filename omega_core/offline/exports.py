"""A piece of reconstruction in the forms that other tools read: point tracks and a COLMAP model."""

from pathlib import Path

import numpy as np

from omega_core.geometry.camera import Calibration
from omega_core.io.atomic import replacing
from omega_core.io.tables import format_stamp
from omega_core.offline.colmap import Picture, write_model
from omega_core.offline.run import Piece

TRACKS_VERSION = 1


def write_tracks(piece: Piece, path: Path) -> None:
    """Each landmark that two keyframes saw, and its pixels in the rectified view."""
    snapshot, keyframes = piece.rectified, piece.rectified.members(piece.segment)
    seen = np.concatenate([keyframe.seen for keyframe in keyframes])
    frame = np.repeat(np.arange(len(keyframes)), [len(keyframe.seen) for keyframe in keyframes])
    kept = _seen_twice(seen["id"], np.sort(seen["id"]))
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


def write_colmap(piece: Piece, folder: Path) -> None:
    """Of the rectified keyframes that have depth, with one pinhole camera: the map as it stands, to be adjusted."""
    lens = Calibration.of(piece.rectified.camera)
    pictures = (
        Picture(f"{format_stamp(keyframe.stamp)}.jpg", keyframe, lens, keyframe.seen["pixel"], keyframe.dense.image())
        for keyframe in piece.rectified.members(piece.segment)
        if keyframe.dense
    )
    write_model(piece, pictures, folder)


def _seen_twice(ids: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending.searchsorted(ids, "right") - ascending.searchsorted(ids) >= 2
