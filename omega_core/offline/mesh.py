"""A piece of reconstruction as a mesh."""

from pathlib import Path

import cv2
import numpy as np

from omega_core.dense.config import DENSE
from omega_core.dense.fusion import confirmed
from omega_core.dense.views import depth_views
from omega_core.geometry import transforms as tf
from omega_core.io.atomic import replacing
from omega_core.offline.run import Piece

VOXEL = 2.0
"""Pixels of depth, at a view's median depth."""
TRUNCATION = 6.0
"""Voxels. It spans the error of depth, so that two views of one surface do not make two surfaces."""
CRUMB = 0.002
"""Share of all the triangles. A smaller fragment is dropped."""


def write_mesh(piece: Piece, path: Path) -> None:
    """The keyframes' depth fused as signed distances, by Open3D."""
    import open3d

    lens, views, tensor = (
        piece.rectified.camera,
        depth_views(piece.rectified.members(piece.segment)),
        open3d.core.Tensor,
    )
    voxel = VOXEL * float(np.median([view.unit / max(view.dense.depth.shape) for view in views]))
    grid = open3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight", "color"), (open3d.core.float32,) * 3, (1, 1, 3), voxel, 8
    )
    for view in views:
        depth = np.nan_to_num(confirmed(lens, view, views) * np.float32(view.unit))
        if not depth.any():
            continue
        camera = lens.resized(2 * depth.shape[1], 2 * depth.shape[0])  # Open3D looks at every fourth pixel for blocks
        colour = cv2.resize(view.dense.image(), camera.size, interpolation=cv2.INTER_AREA) / np.float32(256)
        images = [open3d.t.geometry.Image(x) for x in (depth.repeat(2, 0).repeat(2, 1), colour)]
        seen = tensor(camera.matrix), tensor(tf.invert(view.pose)), 1.0, 2 * DENSE.farthest * view.unit, TRUNCATION
        grid.integrate(grid.compute_unique_block_coordinates(images[0], *seen), *images, *seen)
    mesh = grid.extract_triangle_mesh(0.5).to_legacy()
    fragments, sizes = (np.asarray(each, int) for each in mesh.cluster_connected_triangles()[:2])
    mesh.remove_triangles_by_mask(sizes[fragments] < CRUMB * len(fragments))
    with replacing(path) as scratch:
        if not open3d.io.write_triangle_mesh(str(scratch), mesh.remove_unreferenced_vertices()):
            raise OSError(f"Open3D could not write {path}: the mesh may be empty")
