"""From a model's photographs to keyframes. A map has one view, so each is drawn into one that holds them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.geometry.rectify import TRACKING_PIXELS, Rectifier
from omega_core.map.depth import KeyframeDepth, compressed, signature
from omega_core.map.keyframe import Keyframe
from omega_core.map.landmarks import LANDMARK, PATCH_SIDE, Landmarks, sightings
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.network.prediction import Prediction
from omega_core.offline.photos.model import Model
from omega_core.tracking import patches
from omega_core.tracking.config import TRACKING


@dataclass(frozen=True, eq=False)
class Placed:
    """A placed photograph in its own rectified view, with depth in the model's unit."""

    index: int
    rectifier: Rectifier
    rgb: np.ndarray
    prediction: Prediction
    depth: np.ndarray
    noise: np.ndarray


def common_frame(cameras: Sequence[Pinhole]) -> Frame:
    """A blank frame of a camera whose view holds all of these."""
    half = np.max([camera.size / camera.focal / 2 for camera in cameras], 0)
    focal = min(max(camera.fx for camera in cameras), np.sqrt(TRACKING_PIXELS / (4 * half.prod())))
    width, height = (2 * half * focal).round().astype(int).tolist()
    return Frame(0, np.zeros((height, width, 3), np.uint8), Calibration.of(Pinhole(width, height, focal, focal)))


def as_map(model: Model, placed: Sequence[Placed], view: Pinhole, segment: Segment) -> Snapshot:
    table, looks = (
        np.zeros(len(model.points), LANDMARK),
        np.zeros((len(model.points), PATCH_SIDE, PATCH_SIDE), np.uint8),
    )
    table["point"], table["sightings"], table["host"], keyframes = model.points, model.views(), -1, {}
    for photo in sorted(placed, key=lambda photo: photo.index):
        index, own, (features, numbers) = photo.index, photo.rectifier.camera, model.seen(photo.index)
        pixels = view.project(model.camera(index).rays(model.photos[index].pixels[features]))
        rgb, new = _redrawn(photo.rgb, own, view, view.size, 0), table["host"][numbers] < 0
        table["host"][numbers[new]] = index
        looks[numbers[new]] = patches.cut(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), pixels[new].round())
        seen = sightings(numbers, pixels, TRACKING.pixel_noise**2 * np.eye(2))[view.contains(pixels)]
        unit = float(np.median(tf.apply(tf.invert(model.poses[index]), model.points[numbers])[:, 2]))
        size = np.multiply(view.size, np.sqrt(photo.depth.size / np.prod(view.size))).round().astype(int).tolist()
        depth, noise = _redrawn(photo.depth, own, view, size, np.nan), _redrawn(photo.noise, own, view, size, 1)
        dense = KeyframeDepth.of(
            np.eye(4), compressed(rgb), depth, noise, signature(photo.prediction.appearance), index
        )
        keyframes[index] = Keyframe(index, model.photos[index].stamp, model.poses[index], seen, unit, 0, dense=dense)
    landmarks = Landmarks(np.arange(len(table)), table, looks, len(table))
    return Snapshot(view, keyframes=keyframes, landmarks=landmarks, segments=(segment,))


def _redrawn(image: np.ndarray, own: Pinhole, view: Pinhole, size: Sequence[int], unseen: float) -> np.ndarray:
    warp = view.resized(*size).matrix @ np.linalg.inv(own.resized(image.shape[1], image.shape[0]).matrix)
    how = cv2.INTER_LINEAR if image.ndim == 3 else cv2.INTER_NEAREST
    return cv2.warpAffine(image, warp[:2], tuple(size), flags=how, borderValue=unseen)
