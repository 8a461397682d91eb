"""The picture and the depth that are stored against a keyframe."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole


@dataclass(frozen=True, eq=False)
class KeyframeDepth:
    """The network's view of a keyframe, or of the first frame after it that the network had time for."""

    local: np.ndarray
    """The similarity from that frame's camera, in the unit of `depth`, to the keyframe."""
    jpeg: np.ndarray
    depth: np.ndarray
    """float16 with a median of 1, NaN where unsure."""
    signature: np.ndarray
    """A unit vector that is alike for views of the same place."""
    noise: np.ndarray
    """float16: the expected relative error of `depth`."""
    order: float
    """Rises with time, as the ids of keyframes do."""

    @classmethod
    def of(
        cls, local: np.ndarray, jpeg: np.ndarray, depth: np.ndarray, noise: np.ndarray, looks: np.ndarray, order: float
    ) -> "KeyframeDepth":
        """From depth in any unit, with `local` in that unit."""
        known = depth[np.isfinite(depth)]
        unit = float(np.median(known[::7])) if len(known) else 1.0
        depth, noise = np.minimum(depth / unit, 1e4).astype(np.float16), np.minimum(noise, 1).astype(np.float16)
        return cls(local @ tf.scaling(unit), jpeg, depth, looks, noise, order)

    def image(self, flag: int = cv2.IMREAD_COLOR) -> np.ndarray:
        """The rectified frame; RGB unless `flag` asks for grey."""
        image = cv2.imdecode(self.jpeg, flag)
        assert image is not None
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    def shrunk(self, side: int) -> list[np.ndarray]:
        """Its depth and noise in float32, with no more than about this many pixels across."""
        size = np.round(np.divide(self.depth.shape[::-1], max(1, max(self.depth.shape) // side))).astype(int).tolist()
        return [cv2.resize(x.astype(np.float32), size, interpolation=cv2.INTER_AREA) for x in (self.depth, self.noise)]

    def undistorted(self, camera: Pinhole) -> "KeyframeDepth":
        depth, noise = (camera.undistort(x.astype(np.float32)).astype(np.float16) for x in (self.depth, self.noise))
        noise[np.isnan(noise)] = 1  # where the lens saw nothing
        return replace(self, jpeg=compressed(camera.undistort(self.image(), smooth=True)), depth=depth, noise=noise)


def compressed(rgb: np.ndarray) -> np.ndarray:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].ravel()


@lru_cache(64)
def colours(dense: KeyframeDepth) -> np.ndarray:
    """RGB on the grid of the depth. It is kept for a while, since each neighbour asks for it too."""
    flag = cv2.IMREAD_REDUCED_COLOR_4 if dense.depth.size < 160 * 120 else cv2.IMREAD_COLOR
    return cv2.resize(dense.image(flag), dense.depth.shape[::-1], interpolation=cv2.INTER_AREA)


def signature(appearance: np.ndarray) -> np.ndarray:
    """A unit vector for a place, from the encoder's tokens (h, w, width)."""
    pooled = appearance.mean((0, 1))
    return (pooled / (np.linalg.norm(pooled) + 1e-9)).astype(np.float32)
