"""A piece of reconstruction in the forms that other tools read: point tracks, a COLMAP model and a mesh."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.io.atomic import replacing
from omega_core.io.tables import format_stamp
from omega_core.mapping import fusion, voxels
from omega_core.offline.run import Piece

TRACKS_VERSION = 1


def write_tracks(piece: Piece, path: Path) -> None:
    """Each landmark that two keyframes saw, and its pixels in the rectified view."""
    atlas, keyframes = piece.session.atlas, piece.keyframes
    seen = np.concatenate([keyframe.seen for keyframe in keyframes])
    frame = np.repeat(np.arange(len(keyframes)), [len(keyframe.seen) for keyframe in keyframes])
    kept = np.bincount(seen["id"])[seen["id"]] >= 2
    ids, point = np.unique(seen["id"][kept], return_inverse=True)
    with replacing(path) as scratch:
        np.savez_compressed(
            scratch,
            format_version=TRACKS_VERSION,
            camera_matrix=atlas.camera.matrix,
            stamps=np.array([keyframe.stamp for keyframe in keyframes]),
            map_from_camera=np.array([keyframe.anchor.pose for keyframe in keyframes]),
            points=atlas.landmarks["point"][ids],
            frame=frame[kept],
            point=point,
            pixels=seen["pixel"][kept],
        )


def write_colmap(piece: Piece, folder: Path) -> None:
    """`images/` and a text model in `sparse/0/`, as Gaussian-splatting trainers expect them."""
    atlas, camera = piece.session.atlas, piece.session.atlas.camera
    keyframes = [keyframe for keyframe in piece.keyframes if keyframe.scan]
    counts = np.bincount(np.concatenate([keyframe.seen["id"] for keyframe in keyframes]), minlength=atlas.count)
    images, errors, colours = [], defaultdict(list), {}
    tracks: dict[int, list[int]] = defaultdict(list)
    with replacing(folder) as scratch:
        for part in ("images", "sparse/0"):
            (scratch / part).mkdir(parents=True)
        for number, keyframe in enumerate(keyframes, 1):
            assert keyframe.scan is not None
            name = f"{format_stamp(keyframe.stamp)}.jpg"
            camera_from_map = tf.invert(keyframe.anchor.pose)
            (scratch / "images" / name).write_bytes(keyframe.scan.jpeg.tobytes())
            seen = keyframe.seen[counts[keyframe.seen["id"]] >= 2]
            misses = camera.project(tf.apply(camera_from_map, atlas.landmarks["point"][seen["id"]])) - seen["pixel"]
            shades = camera.sample(keyframe.scan.image(), seen["pixel"])
            for index, landmark in enumerate(seen["id"].tolist()):
                tracks[landmark] += number, index
                errors[landmark].append(np.hypot(*misses[index]))
                colours[landmark] = shades[index]
            images.append(_line(number, *np.roll(tf.quaternion(camera_from_map), 1), *camera_from_map[:3, 3], 1, name))
            images.append(_line(*(value for row in seen for value in (*(row["pixel"] + 0.5), row["id"] + 1))))
        points = (
            _line(i + 1, *atlas.landmarks["point"][i], *colours[i], np.mean(errors[i]), *track)
            for i, track in tracks.items()
        )
        cameras = [_line(1, "PINHOLE", *camera.size, *camera.focal, camera.width / 2, camera.height / 2)]
        for name, lines in (("cameras", cameras), ("images", images), ("points3D", points)):
            (scratch / "sparse/0" / f"{name}.txt").write_text("".join(lines))


def _line(*values: object) -> str:
    return " ".join(map(str, values)) + "\n"


def write_mesh(piece: Piece, path: Path) -> None:
    """The scans fused as signed distances, by Open3D."""
    import open3d

    view = piece.session.atlas.camera
    scans = fusion.snapshot(piece.session.atlas, piece.segment)
    units = [float(tf.scale_of(scan.place.similarity)) for scan in scans]
    voxel, tensor = 1.5 * voxels.VOXEL * float(np.median(units)), open3d.core.Tensor
    grid = open3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight", "color"), (open3d.core.float32,) * 3, (1, 1, 3), voxel, 8
    )
    for index, (scan, unit) in enumerate(zip(scans, units, strict=True)):
        depth = np.nan_to_num(voxels.steady_depth(view, scan, fusion.neighbours(scans, index)) * np.float32(unit))
        if not depth.any():
            continue
        camera = view.resized(2 * depth.shape[1], 2 * depth.shape[0])
        colour = cv2.resize(scan.image(), camera.size, interpolation=cv2.INTER_AREA) / np.float32(255)
        images = [open3d.t.geometry.Image(x) for x in (depth.repeat(2, 0).repeat(2, 1), colour)]
        seen = tensor(camera.matrix), tensor(tf.invert(scan.place.pose)), 1.0, 2 * voxels.FARTHEST * unit, 5.0
        grid.integrate(grid.compute_unique_block_coordinates(images[0], *seen), *images, *seen)
    with replacing(path) as scratch:
        if not open3d.io.write_triangle_mesh(str(scratch), grid.extract_triangle_mesh(0.5).to_legacy()):
            raise OSError(f"Open3D could not write {path}: the mesh may be empty")
