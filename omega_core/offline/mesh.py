"""A piece of reconstruction as a mesh."""

from pathlib import Path

import cv2
import numpy as np

from omega_core.dense import fusion
from omega_core.dense.config import DENSE
from omega_core.geometry import transforms as tf
from omega_core.io.atomic import replacing
from omega_core.offline.run import Piece


def write_mesh(piece: Piece, path: Path) -> None:
    """The keyframes' depth fused as signed distances, by Open3D."""
    import open3d

    view, keyframes = piece.rectified.camera, fusion.with_depth(piece.rectified, piece.segment)
    units = [float(tf.scale_of(keyframe.map_from_dense)) for keyframe in keyframes]
    voxel, tensor = 1.5 * DENSE.voxel * float(np.median(units)), open3d.core.Tensor
    grid = open3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight", "color"), (open3d.core.float32,) * 3, (1, 1, 3), voxel, 8
    )
    for index, (keyframe, unit) in enumerate(zip(keyframes, units, strict=True)):
        assert keyframe.dense is not None
        depth = np.nan_to_num(fusion.confirmed_depth(view, keyframes, index) * np.float32(unit))
        if not depth.any():
            continue
        camera = view.resized(2 * depth.shape[1], 2 * depth.shape[0])
        colour = cv2.resize(keyframe.dense.image(), camera.size, interpolation=cv2.INTER_AREA) / np.float32(255)
        images = [open3d.t.geometry.Image(x) for x in (depth.repeat(2, 0).repeat(2, 1), colour)]
        seen = (
            tensor(camera.matrix),
            tensor(tf.invert(tf.rigid_part(keyframe.map_from_dense))),
            1.0,
            2 * DENSE.farthest * unit,
            5.0,
        )
        grid.integrate(grid.compute_unique_block_coordinates(images[0], *seen), *images, *seen)
    with replacing(path) as scratch:
        if not open3d.io.write_triangle_mesh(str(scratch), grid.extract_triangle_mesh(0.5).to_legacy()):
            raise OSError(f"Open3D could not write {path}: the mesh may be empty")
