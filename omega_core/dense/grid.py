"""The occupancy grid of a metric map. It is drawn afresh from the snapshot, so it follows every correction."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from omega_core.dense import ground, sight
from omega_core.dense.config import GROUND
from omega_core.dense.obstacles import Split, lowest_obstacle
from omega_core.dense.views import DepthView, depth_views
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.floor import Floor
from omega_core.map.snapshot import Snapshot

UNKNOWN, FREE, OCCUPIED = -1, 0, 100


@dataclass(frozen=True, eq=False)
class Grid:
    cells: np.ndarray
    """int8, by y and then x."""
    resolution: float
    origin: np.ndarray
    """The corner of the first cell in the map, on the floor."""

    def index(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns. Points outside fall on the border."""
        at = ((points[..., :2] - self.origin[:2]) // self.resolution).astype(int)
        return at[..., 1].clip(0, self.cells.shape[0] - 1), at[..., 0].clip(0, self.cells.shape[1] - 1)

    def centres(self, value: int) -> np.ndarray:
        """Of the cells that have this value, in the map."""
        rows, columns = np.nonzero(self.cells == value)
        return self.origin + self.resolution * np.column_stack([columns + 0.5, rows + 0.5, 0 * rows])


def occupancy(snapshot: Snapshot, segment: int, points: np.ndarray, voxel: float, highest: float) -> Grid | None:
    """Occupied by the fused `points`; free where a view has looked across at ankle height. None with no floor."""
    views = depth_views(snapshot.members(segment))
    found = _floors(snapshot, segment) if views and len(points) and snapshot.segments[segment].scale_source else None
    if found is None:
        return None
    eyes = np.array([view.pose[:3, 3] for view in views])
    planes = found(eyes)
    lowest = lowest_obstacle(float(np.median(_heights(planes, eyes))))
    low, high = np.minimum(points.min(0), eyes.min(0))[:2] - 1, np.maximum(points.max(0), eyes.max(0))[:2] + 1
    resolution = GROUND.cell * np.ceil(max(voxel, (high - low).max() / GROUND.most_cells) / GROUND.cell)
    low = np.floor(low / resolution) * resolution
    cells = np.full(np.ceil((high - low) / resolution).astype(int)[::-1], UNKNOWN, np.int8)
    grid = Grid(cells, float(resolution), np.append(low, eyes[0, 2] - _heights(planes, eyes)[0]))
    heights = _heights(found(points), points)
    for remnant in (each for each in snapshot.remnants if each.segment == segment):  # its views are gone
        seen = remnant.cloud.moved(remnant.similarity).points
        cells[grid.index(seen[np.abs(_heights(found(seen), seen)) < lowest])] = FREE
    for view, plane in zip(views, planes, strict=True):
        _look(grid, snapshot.camera, view, Floor(plane[:3], plane[3]), lowest, highest)
    standing = (lowest < heights) & (heights < highest)
    layers = np.zeros(cells.shape, np.uint64)
    bits = np.uint64(1) << (heights[standing] / max(resolution, highest / 63)).astype(np.uint64)
    np.bitwise_or.at(layers, grid.index(points[standing]), bits)
    voxels = np.zeros(cells.shape, np.float32)
    voxels[layers > 0] = np.unpackbits(layers[layers > 0, None].view(np.uint8), axis=1).sum(1)
    cells[(voxels > 0) & (cv2.boxFilter(voxels, -1, (3, 3), normalize=False) >= GROUND.support)] = OCCUPIED
    return grid


def _floors(snapshot: Snapshot, segment: int) -> Callable[[np.ndarray], np.ndarray] | None:
    """From points to the floor under each, as its up and its offset."""
    if mounted := ground.mounted_floors(snapshot, segment):
        tree = cKDTree([keyframe.pose[:2, 3] for keyframe, _ in mounted])
        planes = np.array([[*floor.up, floor.height] for _, floor in mounted])
        return lambda points: planes[tree.query(points[:, :2], eps=0.5)[1]]
    floor = ground.seen_floor(snapshot, segment)
    return floor and (lambda points: np.broadcast_to([*floor.up, floor.height], (len(points), 4)))


def _heights(planes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", planes[:, :3], points) + planes[:, 3]


def _look(grid: Grid, camera: Pinhole, view: DepthView, floor: Floor, lowest: float, highest: float) -> None:
    """Free what a view looks across. Where it has something standing, which may be new, nothing is free any more."""
    depth, noise = view.dense.shrunk(64)
    split = Split.of(camera, depth * np.float32(view.unit), noise, floor.seen_from(tf.invert(view.pose)))
    eye = view.pose[:3, 3]
    seen = np.vstack([tf.apply(view.pose, split.points[np.isfinite(depth)]), eye]).T.copy()
    rows, columns = grid.index(np.clip([seen.min(1), seen.max(1)], eye - GROUND.sight, eye + GROUND.sight))
    window = grid.cells[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1]
    ankles = np.empty((*window.shape, 3), np.float32)
    ankles[..., 0] = grid.origin[0] + (np.arange(columns[0], columns[1] + 1) + 0.5) * grid.resolution
    ankles[..., 1] = grid.origin[1] + (np.arange(rows[0], rows[1] + 1)[:, None] + 0.5) * grid.resolution
    ankles[..., 2] = (lowest - floor.height - ankles[..., :2] @ floor.up[:2].astype(np.float32)) / floor.up[2]
    clear = np.nan_to_num(depth * np.exp(-noise))
    window.flat[sight.in_front(camera, view, clear, ankles.reshape(-1, 3))[0]] = FREE
    grid.cells[grid.index(tf.apply(view.pose, split.points[split.obstacles & (split.heights < highest)]))] = UNKNOWN
