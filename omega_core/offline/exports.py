"""A piece of reconstruction in the forms that other tools read: point tracks and a COLMAP model."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.io.atomic import replacing
from omega_core.io.tables import format_stamp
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
    """`images/` and a text model in `sparse/0/`, as Gaussian-splatting trainers expect them."""
    landmarks, camera = piece.rectified.landmarks, piece.rectified.camera
    keyframes = [keyframe for keyframe in piece.rectified.members(piece.segment) if keyframe.dense]
    everywhere = np.sort(np.concatenate([keyframe.seen["id"] for keyframe in keyframes]))
    images, errors, colours = [], defaultdict(list), {}
    tracks: dict[int, list[int]] = defaultdict(list)
    with replacing(folder) as scratch:
        for part in ("images", "sparse/0"):
            (scratch / part).mkdir(parents=True)
        for number, keyframe in enumerate(keyframes, 1):
            assert keyframe.dense is not None
            name = f"{format_stamp(keyframe.stamp)}.jpg"
            camera_from_map = tf.invert(keyframe.pose)
            (scratch / "images" / name).write_bytes(keyframe.dense.jpeg.tobytes())
            seen = keyframe.seen[_seen_twice(keyframe.seen["id"], everywhere)]
            misses = camera.project(tf.apply(camera_from_map, landmarks.points(seen["id"]))) - seen["pixel"]
            shades = camera.sample(keyframe.dense.image(), seen["pixel"])
            for index, landmark in enumerate(seen["id"].tolist()):
                tracks[landmark] += number, index
                errors[landmark].append(np.hypot(*misses[index]))
                colours[landmark] = shades[index]
            images.append(_line(number, *np.roll(tf.quaternion(camera_from_map), 1), *camera_from_map[:3, 3], 1, name))
            images.append(_line(*(value for row in seen for value in (*(row["pixel"] + 0.5), row["id"] + 1))))
        points = (
            _line(i + 1, *landmarks.points(np.array(i)), *colours[i], np.mean(errors[i]), *track)
            for i, track in tracks.items()
        )
        cameras = [_line(1, "PINHOLE", *camera.size, *camera.focal, camera.width / 2, camera.height / 2)]
        for name, lines in (("cameras", cameras), ("images", images), ("points3D", points)):
            (scratch / "sparse/0" / f"{name}.txt").write_text("".join(lines))


def _seen_twice(ids: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending.searchsorted(ids, "right") - ascending.searchsorted(ids) >= 2


def _line(*values: object) -> str:
    return " ".join(map(str, values)) + "\n"
