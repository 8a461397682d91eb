"""RGB-D photographs, seen as reliefs from nearby virtual cameras."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.io.calibration import read_calibration
from omega_core.io.images import read_depth, read_image
from training.data.recording import HELD_OUT
from training.data.sample import Sample

Photo = Callable[[], tuple[np.ndarray, np.ndarray, Sequence[float]]]
"""Reads an image, its depth in any unit (0 where unknown), and fx, fy."""


class Photos:
    labelled = True

    def __init__(self, path: Path) -> None:
        """An archive, or a folder of `<id>.jpg` with 16-bit `<id>.png` and one `intrinsics.txt`."""
        self.photos = _from_archive(path) if path.is_file() else _from_folder(path)
        if len(self.photos) < 2:
            raise OmegaError(f"{path} holds fewer than two RGB-D photographs")

    def sample(self, rng: np.random.Generator, frames: int, size: tuple[int, int], held_out: bool) -> Sample:
        split = max(1, round(HELD_OUT * len(self.photos)))
        part = self.photos[:split] if held_out else self.photos[split:]
        image, depth, (fx, fy) = part[rng.integers(len(part))]()
        if rng.random() < 0.5:
            image, depth = cv2.flip(image, 1), cv2.flip(depth, 1)
        source = Pinhole(image.shape[1], image.shape[0], fx, fy)
        focal = max(size[0] / source.width * fx, size[1] / source.height * fy) * rng.uniform(1, 1.4)
        camera, known = Pinhole(*size, focal, focal), depth > 0
        relief = 1 / depth[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]
        reach = np.exp(rng.uniform(np.log(0.02), np.log(0.2), 2)) * [np.quantile(depth[known], 0.2), 1]
        walk = (
            (rng.normal(size=6) + 0.5 * rng.normal(size=(frames, 6))).cumsum(0) * reach.repeat(3) / max(frames - 1, 1.5)
        )
        poses = tf.from_step(walk - walk.mean(0) + np.concatenate([np.zeros(3), rng.normal(0, 0.05, 3)]))
        views = [_look(image, relief, known, source, camera, pose) for pose in poses]
        return Sample(np.array([view[0] for view in views]), np.array([view[1] for view in views]), poses, camera.focal)


def _look(
    image: np.ndarray, relief: np.ndarray, known: np.ndarray, source: Pinhole, camera: Pinhole, pose: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """March each ray to the relief, which is inverse depth. Pixels stretched over an edge get no depth."""
    rays = (camera.unproject(np.ones(camera.size[::-1], np.float32)) @ pose[:3, :3].T.astype(np.float32)).T
    x, y, z = (np.ascontiguousarray(plane.T) for plane in rays)
    origin = pose[:3, 3].tolist()
    lines = [
        (slope * focal + centre, (start - origin[2] * slope) * focal)
        for slope, start, focal, centre in zip(
            (x / z, y / z), origin, source.focal.tolist(), source.centre.tolist(), strict=False
        )
    ]

    def at(values: np.ndarray, inverse: np.ndarray | float, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        columns, rows = (base + shift * inverse for base, shift in lines)
        return cv2.remap(values, columns, rows, cv2.INTER_LINEAR, borderMode=border)

    farthest = float(relief.min())
    stride, inverse = (float(relief.max()) - farthest) / 8, np.full_like(z, farthest)
    for level in (farthest + stride * np.arange(1, 8)).tolist():
        inverse[at(relief, level) >= level] = level
    for halving in range(1, 6):
        trial = inverse + stride / 2**halving
        inverse = np.where(at(relief, trial) >= trial, trial, inverse)
    inverse = at(relief, inverse)
    sound = (at(known.astype(np.float32), inverse, cv2.BORDER_CONSTANT) > 0.99) & (
        np.abs(at(relief, inverse) / inverse - 1) < 0.03
    )
    return at(image, inverse, cv2.BORDER_REFLECT), (sound * (1 / inverse - origin[2]) / z).astype(np.float32)


def packed_files(archive: Path, name: str) -> list[np.ndarray]:
    """An archive holds encoded files end to end under `name`, and where each ends under `name_ends`."""
    try:
        with np.load(archive) as arrays:
            return np.split(arrays[name], arrays[f"{name}_ends"][:-1])
    except (OSError, ValueError, KeyError) as error:
        raise OmegaError(f"{archive} is not an archive with {name} in it") from error


def _from_archive(path: Path) -> list[Photo]:
    def read(
        image: np.ndarray, depth: np.ndarray, focal: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray, Sequence[float]]:
        code = cv2.imdecode(depth, cv2.IMREAD_GRAYSCALE).astype(np.float32)  # 64 levels to a factor of e; 0 is unknown
        return (
            cv2.cvtColor(cv2.imdecode(image, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB),
            (code > 0) * np.exp(code / 64 - 2),
            focal,
        )

    return [
        partial(read, *parts)
        for parts in zip(
            packed_files(path, "rgb"), packed_files(path, "depth"), np.load(path)["K"].tolist(), strict=True
        )
    ]


def _from_folder(folder: Path) -> list[Photo]:
    lens = read_calibration(folder / "intrinsics.txt")

    def read(path: Path) -> tuple[np.ndarray, np.ndarray, Sequence[float]]:
        image, depth = read_image(path), read_depth(path.with_suffix(".png"))
        if depth.shape != image.shape[:2] or not depth.any():
            raise OmegaError(f"{path.with_suffix('.png')} is empty, or not the size of its photograph")
        return image, depth, (lens.fx, lens.fy)

    return [partial(read, path) for path in sorted(folder.glob("*.jpg"))]
