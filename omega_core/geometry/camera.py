"""A real camera's calibration, and the centred pinhole camera that everything else works with."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from omega_core.errors import OmegaError

COEFFICIENTS = {"plumb_bob": (4, 5, 8, 12, 14), "rational_polynomial": (4, 5, 8, 12, 14), "equidistant": (4,)}
SYNONYMS = {
    **dict.fromkeys(("", "radtan", "radialtangential", "plumbbob", "brownconrady", "opencv"), "plumb_bob"),
    **dict.fromkeys(("rationalpolynomial", "fullopencv"), "rational_polynomial"),
    **dict.fromkeys(("fisheye", "equi", "equidistant", "opencvfisheye"), "equidistant"),
    **dict.fromkeys(("kannalabrandt", "kannalabrandt4", "kannalabrandt8", "kb4"), "equidistant"),
}
"""Other tools' names for those models, in `plain` spelling."""
OFF_CENTRE = 0.1, 0.155
"""Shares of the image. A principal point that is this far along the diagonal, on each axis and on average, belongs to
another image size: K scales about the top left corner. A real lens may be 15% off."""
DOUBTFUL_CENTRE = 0.09
"""Share of the image along either axis, beyond which only a crop or a shifted lens has its principal point."""


@dataclass(frozen=True)
class Pinhole:
    """Its axis goes through the image's centre. Pixel (0, 0) is the centre of the top left pixel."""

    width: int
    height: int
    fx: float
    fy: float
    radial: float = 0.0
    """Distortion that the images have shown to be left: a pixel at radius r has the ray of r / (1 + radial r²)."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @cached_property
    def centre(self) -> np.ndarray:
        return np.array([self.width - 1, self.height - 1]) / 2

    @cached_property
    def focal(self) -> np.ndarray:
        return np.array([self.fx, self.fy])

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.centre[0]], [0, self.fy, self.centre[1]], [0, 0, 1]])

    def resized(self, width: int, height: int) -> "Pinhole":
        return Pinhole(width, height, self.fx * width / self.width, self.fy * height / self.height, self.radial)

    def zoomed(self, factor: float) -> "Pinhole":
        return replace(self, fx=self.fx * factor, fy=self.fy * factor)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) to pixels (..., 2). Points behind the camera land far outside the image."""
        z = points[..., 2:]
        flat = points[..., :2] / np.maximum(z, 1e-9)
        return np.where(z > 1e-9, (flat * self.bulge(flat) if self.radial else flat) * self.focal + self.centre, -1e6)

    @property
    def distortion(self) -> tuple[float, ...]:
        """The same curve as `radial`, in OpenCV's terms."""
        return (self.radial, 2 * self.radial**2, 0.0, 0.0, 5 * self.radial**3) if self.radial else ()

    def bulge(self, flat: np.ndarray) -> np.ndarray:
        """(..., 1): the factor by which the distortion moves points (..., 2) of the plane at depth 1."""
        return 2 / (1 + np.sqrt(np.maximum(1 - 4 * self.radial * (flat[..., :1] ** 2 + flat[..., 1:] ** 2), 1e-4)))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) to points at depth 1."""
        flat = (pixels - self.centre) / self.focal
        flat = flat / (1 + self.radial * (flat**2).sum(-1, keepdims=True)) if self.radial else flat
        return np.concatenate([flat, np.ones_like(pixels[..., :1])], -1)

    def undistorted(self, pixels: np.ndarray) -> np.ndarray:
        """Where `matrix` alone would put them."""
        return self.rays(pixels)[..., :2] * self.focal + self.centre

    def undistort(self, image: np.ndarray, smooth: bool = False) -> np.ndarray:
        """An image of this view, at any size, as `matrix` alone would see it. It is zero or NaN where unseen."""
        if not self.radial:
            return image
        camera = self.resized(image.shape[1], image.shape[0])
        rays = replace(camera, radial=0.0).unproject(np.ones(image.shape[:2], np.float32))
        how, unseen = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST, np.nan if image.dtype.kind == "f" else 0
        return cv2.remap(image, camera.project(rays).astype(np.float32), None, how, borderValue=unseen)

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """A depth image of this view, at any size, to float32 points (H, W, 3)."""
        camera = self.resized(depth.shape[1], depth.shape[0])
        x, y = (
            (np.arange(n, dtype=np.float32) - (n - 1) / 2) / float(f)
            for n, f in zip(camera.size, camera.focal, strict=True)
        )
        across = depth / (1 + np.float32(self.radial) * (x**2 + y[:, None] ** 2)) if self.radial else depth
        return cv2.merge([across * x, across * y[:, None], depth])

    def contains(self, pixels: np.ndarray, margin: float = 0) -> np.ndarray:
        return (np.abs(pixels - self.centre) <= self.centre - margin).all(-1)

    def sample(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """The nearest values at this view's pixels (..., 2), from an image of the view at any size."""
        size = np.array(image.shape[1::-1])
        at = np.clip((pixels + 0.5) * (size / self.size), 0, size - 1).astype(np.intp)
        return image[at[..., 1], at[..., 0]]


@dataclass(frozen=True)
class Calibration:
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"
    size: tuple[int, int] | None = None
    """(width, height) of the images that it describes; None for those that it comes with."""
    rotation: tuple[float, ...] = (0.0, 0.0, 0.0)
    """image_from_camera as a rotation vector: stereo rectification turns the images away from the camera's axes."""

    def __post_init__(self) -> None:
        values = [self.fx, self.fy, self.cx, self.cy, *self.distortion, *self.rotation]
        if not (np.isfinite(values).all() and min(self.fx, self.fy) > 0):
            raise OmegaError("a calibration needs finite numbers and positive focal lengths")
        if self.model not in COEFFICIENTS:
            raise OmegaError(f"distortion model '{self.model}' is not one of {', '.join(COEFFICIENTS)}")
        if self.distortion and len(self.distortion) not in COEFFICIENTS[self.model]:
            raise OmegaError(f"{self.model} takes {COEFFICIENTS[self.model]} coefficients, not {len(self.distortion)}")

    @classmethod
    def of(cls, camera: Pinhole) -> "Calibration":
        return cls(camera.fx, camera.fy, (camera.width - 1) / 2, (camera.height - 1) / 2, size=camera.size)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def image_from_camera(self) -> np.ndarray:
        return cv2.Rodrigues(np.array(self.rotation, float))[0]

    @property
    def doubt(self) -> str:
        """Why it may be for images of another size than its own. The numbers cannot tell that from a crop."""
        if self.size is None or max(map(abs, _off_centre(self.cx, self.cy, *self.size))) < DOUBTFUL_CENTRE:
            return ""
        return (
            f"Unless the images were cropped, the calibration is wrong: its {_mismatch(self.cx, self.cy, *self.size)}."
        )

    def fitted(self, width: int, height: int) -> "Calibration":
        """The calibration for images of this size, which may be scaled copies of the calibrated ones."""
        x, y = (width / self.size[0], height / self.size[1]) if self.size else (1.0, 1.0)
        if self.size and not math.isclose(x, y, rel_tol=0.01):
            raise OmegaError(
                f"the calibration is for {self.size[0]}x{self.size[1]} images, but they are {width}x{height}"
            )
        fitted = self.scaled(x, y, (width, height))
        if not (0.15 < fitted.cx / width < 0.85 and 0.15 < fitted.cy / height < 0.85):
            raise OmegaError(
                f"principal point ({fitted.cx:g}, {fitted.cy:g}) is not near the middle of a {width}x{height} image"
            )
        if not self.size:
            _check_centre(self.cx, self.cy, width, height)
        if not 0.1 < fitted.fx / width < 50:
            raise OmegaError(f"a focal length of {fitted.fx:g} pixels does not fit a {width}x{height} image")
        return fitted

    def scaled(self, x: float, y: float, size: tuple[int, int] | None) -> "Calibration":
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy, size=size)

    def zoomed(self, factor: float) -> "Calibration":
        """The lens, given that the focal length of the view undistorted through it has turned out this much longer."""
        distortion = self.coefficients
        if self.model == "equidistant":
            angles = np.linspace(0.02, 1.1, 50)
            before, powers = np.arctan(factor * np.tan(angles)), np.arange(1, 10, 2)
            radii = before[:, None] ** powers @ np.r_[1, distortion] / factor
            distortion = np.linalg.lstsq(angles[:, None] ** powers[1:], radii - angles, rcond=None)[0]
        else:
            distortion = distortion * factor ** np.array([2, 4, 1, 1, 6, 2, 4, 6, 1, 3, 1, 3, 0, 0])[: len(distortion)]
        kept = self.distortion if factor == 1 or not distortion.any() else tuple(distortion.tolist())
        return replace(self, fx=self.fx * factor, fy=self.fy * factor, distortion=kept)

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Points at depth 1, (N, 3), to raw pixels (N, 2)."""
        rays, zero = rays.reshape(-1, 1, 3).astype(np.float64), np.zeros(3)
        project = cv2.fisheye.projectPoints if self.model == "equidistant" else cv2.projectPoints
        return project(rays, np.array(self.rotation, float), zero, self.matrix, self.coefficients)[0].reshape(-1, 2)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels (N, 2) to points at depth 1, or behind the camera where the lens model cannot be undone."""
        undo = cv2.fisheye.undistortPoints if self.model == "equidistant" else cv2.undistortPoints
        flat = undo(np.ascontiguousarray(pixels[:, None], np.float64), self.matrix, self.coefficients)[:, 0]
        rays = np.column_stack([flat, np.ones(len(flat))]) @ self.image_from_camera
        rays /= rays[:, 2:]
        return np.where(np.linalg.norm(self.project(rays) - pixels, axis=1, keepdims=True) < 1, rays, -1)

    def resembles(self, other: "Calibration | None", tolerance: float) -> bool:
        """Whether it is the same camera but for this share of its matrix, and as much of each coefficient."""
        if other is None or (self.model, self.size) != (other.model, other.size):
            return False
        ours, theirs = (np.r_[lens.rotation, lens.coefficients, [0] * 14][:17] for lens in (self, other))
        return np.allclose(self.matrix, other.matrix, rtol=tolerance) and np.allclose(ours, theirs, atol=tolerance)

    @property
    def coefficients(self) -> np.ndarray:
        return np.array(self.distortion or (0,) * 4, float)


def from_camera_info(
    size: tuple[int, int],
    k: Sequence[float],
    p: Sequence[float],
    d: Sequence[float],
    model: str,
    binning: tuple[int, int] = (0, 0),
    roi: tuple[int, int, int, int] = (0, 0, 0, 0),
    rectified: bool = False,
    r: Sequence[float] = (),
) -> Calibration | None:
    """From the fields of a CameraInfo; None if neither K nor P is valid. `roi` is x, y, width, height."""
    raw, ideal = [float(k[i]) for i in (0, 4, 2, 5)], [float(p[i]) for i in (0, 5, 2, 6)]
    raw_valid, ideal_valid = (np.isfinite(values).all() and min(values) > 0 for values in (raw, ideal))
    if not (raw_valid or ideal_valid):
        return None
    uses_p = ideal_valid and (rectified or not raw_valid)
    fx, fy, cx, cy = ideal if uses_p else raw
    if all(size):
        _check_centre(cx, cy, *size)
    model, d = SYNONYMS.get(plain(model), model), tuple(map(float, d))
    if model == "equidistant" and not any(d[4:]):  # drivers pad it to five
        d = d[:4]
    distorted = raw_valid and not rectified and (any(d) or model == "equidistant")
    lens = (d, model) if distorted else ((), "plumb_bob")
    width, height = roi[2:] if all(roi[2:]) else size
    x, y = (max(1, value) for value in binning)
    binned = (width // x, height // y) if width and height else None
    return Calibration(fx, fy, cx - roi[0], cy - roi[1], *lens, None, _turn(r if uses_p else ())).scaled(
        1 / x, 1 / y, binned
    )


def plain(name: str) -> str:
    """In lower case, with nothing but letters and digits."""
    return re.sub("[^a-z0-9]", "", name.lower())


def is_rotation(matrix: np.ndarray) -> bool:
    """Allowing for a (3, 3) that was typed with two decimals."""
    return np.allclose(matrix @ matrix.T, np.eye(3), atol=0.02) and np.linalg.det(matrix) > 0


def _turn(r: Sequence[float]) -> tuple[float, ...]:
    """A CameraInfo's R, which many drivers leave unset, as a rotation vector."""
    if not np.nan_to_num(r).any():
        return 0.0, 0.0, 0.0
    matrix = np.reshape(r, (3, 3)).astype(float)
    if not is_rotation(matrix):
        raise OmegaError("the rectification matrix R is not a rotation")
    return tuple(cv2.Rodrigues(matrix)[0].ravel().tolist())


def _check_centre(cx: float, cy: float, width: int, height: int) -> None:
    x, y = _off_centre(cx, cy, width, height)
    if x * y > 0 and min(abs(x), abs(y)) > OFF_CENTRE[0] and abs(x + y) / 2 > OFF_CENTRE[1]:
        raise OmegaError(f"{_mismatch(cx, cy, width, height)}: scale the camera matrix with the images")


def _off_centre(cx: float, cy: float, width: int, height: int) -> tuple[float, float]:
    return (cx + 0.5) / width - 0.5, (cy + 0.5) / height - 0.5


def _mismatch(cx: float, cy: float, width: int, height: int) -> str:
    return (
        f"principal point ({cx:g}, {cy:g}) is that of images of about {2 * cx:.0f}x{2 * cy:.0f}, not {width}x{height}"
    )
