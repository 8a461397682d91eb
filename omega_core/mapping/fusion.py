"""Keeping the fused cloud in step with the atlas."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.mapping.atlas import Anchored, Atlas, Scan
from omega_core.mapping.voxels import Voxels, colours, steady_depth


def snapshot(atlas: Atlas, segment: int | None) -> list[Scan]:
    """The scans of a segment, or of all, detached from later corrections so that another thread can read them."""
    scans = [keyframe.scan for keyframe in atlas.keyframes if keyframe.scan and segment in (None, keyframe.segment)]
    return [replace(scan, place=Anchored(copy.copy(scan.place.anchor), scan.place.local)) for scan in scans]


def neighbours(scans: Sequence[Scan], index: int) -> list[Scan]:
    return [scans[other] for other in (index - 2, index - 1, index + 1) if 0 <= other < len(scans)]


def add_scans(voxels: Voxels, camera: Pinhole, scans: Sequence[Scan], indices: range) -> None:
    for index in indices:
        scan = scans[index]
        cloud = Cloud.from_depth(camera, steady_depth(camera, scan, neighbours(scans, index)), colours(scan))
        voxels.add(cloud.moved(scan.place.similarity), float(tf.scale_of(scan.place.similarity)))


class Fusion:
    """Adds each scan once, and starts again when `version` says that the map has been corrected."""

    def __init__(self, capacity: int) -> None:
        self._voxels, self._fused = Voxels(capacity), 0
        self._version: object = None

    def cloud(self, camera: Pinhole, scans: Sequence[Scan], version: object) -> Cloud:
        if version != self._version:
            self._voxels, self._fused, self._version = Voxels(self._voxels.capacity), 0, version
        settled = max(len(scans) - 1, self._fused)  # the last scan has yet to be checked against the next
        add_scans(self._voxels, camera, scans, range(self._fused, settled))
        self._fused, shown = settled, copy.deepcopy(self._voxels)
        add_scans(shown, camera, scans, range(settled, len(scans)))
        return shown.cloud()
