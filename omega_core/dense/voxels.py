"""Coloured points averaged in voxels, in bounded memory."""

import numpy as np

from omega_core.dense import sight
from omega_core.dense.config import DENSE
from omega_core.dense.views import DepthView
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.compiled import compiled
from omega_core.map.depth import colours

_BITS, _SCATTER = 21, 0x2545F4914F6CDD1D
_COLOUR, _DOUBT, _WEIGHT = slice(3, 6), 6, 7


class Voxels:
    """When there are more than `capacity` voxels, they all grow."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.size = capacity, 0.0
        self._rows = np.zeros((0, 8), np.float32)
        """x, y, z, red, green, blue, doubt and weight of each voxel, with room to spare."""
        self._keys, self._slots, self._count = np.zeros(0, np.int64), np.zeros(0, np.int32), 0

    def add(self, cloud: Cloud, depth: float, pixels: int = DENSE.depth_width) -> None:
        """The first cloud sets the voxels' size: about one of the `pixels` across its view, at its median `depth`."""
        self.size, rows = self.size or depth / pixels, np.zeros((len(cloud.points), 8), np.float32)
        rows[:, :3], rows[:, _COLOUR], rows[:, _WEIGHT] = cloud.points, cloud.colours, 1
        if self._count + len(rows) > len(self._rows):
            self._rebuild(room=len(rows))
        self._count = _insert(rows, self.size, self._rows, self._keys, self._slots, self._count)
        while self._count > self.capacity:
            self.size *= 1.3
            self._rebuild(room=len(rows))

    def clear(self, camera: Pinhole, view: DepthView) -> None:
        """Doubt what a newer view sees through: most where it shows another colour, so that the thing has gone."""
        table, shown = self._rows[: self._count], camera.undistort(colours(view.dense)).reshape(-1, 3)
        rows, pixels = sight.in_front(camera, view, sight.surely_clear(view), table)
        gone = np.abs(table[rows, _COLOUR] - shown[pixels]).max(1, initial=0) > DENSE.recoloured
        table[rows, _DOUBT] += np.where(gone | view.shows_change, *DENSE.doubts)
        table[rows[table[rows, _DOUBT] >= 1], _WEIGHT] = 0

    def cloud(self) -> Cloud:
        rows = self._living()
        return Cloud(rows[:, :3].copy(), rows[:, _COLOUR].round().astype(np.uint8))

    def _living(self) -> np.ndarray:
        return self._rows[: self._count].compress(self._rows[: self._count, _WEIGHT] > 0, 0)

    def _rebuild(self, room: int) -> None:
        rows = self._living()
        length = min(2 * len(rows), max(self.capacity, len(rows))) + 2 * room
        self._rows, self._keys = np.zeros((length, 8), np.float32), np.zeros(length, np.int64)
        self._slots = np.full(1 << (2 * length).bit_length(), -1, np.int32)
        self._count = _insert(rows, self.size, self._rows, self._keys, self._slots, 0)


@compiled
def _insert(new: np.ndarray, size: float, rows: np.ndarray, keys: np.ndarray, slots: np.ndarray, count: int) -> int:
    """Average points into the first `count` rows, which `slots` finds by the hashes of their keys, or add rows."""
    mask = len(slots) - 1
    for point in new:
        key = 0
        for axis in range(3):
            key = key << _BITS | int(np.floor(point[axis] / size)) & ((1 << _BITS) - 1)
        slot = (key * _SCATTER >> 36) & mask
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], keys[count], count = count, key, count + 1
        row = rows[slots[slot]]
        row[_WEIGHT] += point[_WEIGHT]
        for column in range(_WEIGHT):
            row[column] += (point[column] - row[column]) * point[_WEIGHT] / row[_WEIGHT]
    return count
