"""A COLMAP model: `images/` and a text model in `sparse/0/`, as Gaussian-splatting trainers expect them."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration
from omega_core.io import images
from omega_core.io.atomic import replacing
from omega_core.io.tables import format_stamp
from omega_core.map.keyframe import Keyframe
from omega_core.offline.run import Entry, Piece

MODELS = (("PINHOLE", 0), ("OPENCV", 4), ("FULL_OPENCV", 8))
"""With their numbers of coefficients. The simplest is taken that is within `SAME_LENS`."""
SAME_LENS = 5e-4
"""Of the long side, anywhere in the image: less than landmarks are found to. Many trainers take only a pinhole."""
JPEG_QUALITY = 97


@dataclass(frozen=True, eq=False)
class Picture:
    """A keyframe, as an image of the model."""

    name: str
    keyframe: Keyframe
    lens: Calibration
    pixels: np.ndarray
    """Of each of the keyframe's sightings."""
    rgb: np.ndarray
    file: Path | None = None
    """One that holds just this image, and may be copied."""


class Originals:
    """The keyframes as the camera gave them. Those with no file of their own are read from the footage again."""

    def __init__(
        self, piece: Piece, entries: Iterable[Entry], files: dict[int, Path], frames: Callable[[], Iterable[Frame]]
    ) -> None:
        self._piece, self._files, self._frames = piece, files, frames
        self._keyframes = {keyframe.stamp: keyframe for keyframe in piece.keyframes}
        self._entries = {e.estimate.stamp: e for e in entries if piece.holds(e) and e.estimate.stamp in self._keyframes}
        self.names: dict[int, str] = {}
        """By stamp."""
        root = os.path.commonpath([file.absolute().parent for file in files.values()]) if files else ""
        for stamp in self._entries:
            name = _name(files[stamp].absolute(), root) if files else f"{format_stamp(stamp)}.jpg"
            free = (name if number == 1 else f"{number}_{name}" for number in count(1))
            self.names[stamp] = next(each for each in free if each not in self.names.values())

    def __iter__(self) -> Iterator[Picture]:
        view = self._piece.session.rectifier.camera
        for stamp, rgb in self._images():
            keyframe, lens = self._keyframes[stamp], self._entries[stamp].rectifier.lens
            assert lens.size is not None
            size = rgb.shape[1], rgb.shape[0]
            if not np.isclose(np.divide(*size), np.divide(*lens.size), rtol=0.01):
                raise OmegaError(f"{self.names[stamp]} has another shape than the other frames: COLMAP cannot have it")
            lens = lens.scaled(size[0] / lens.size[0], size[1] / lens.size[1], size)
            pixels = lens.project(view.rays(keyframe.seen["pixel"])) if len(keyframe.seen) else np.zeros((0, 2))
            lens, file = self._entries[stamp].learnt(lens), self._files.get(stamp)
            yield Picture(
                self.names[stamp], keyframe, lens, pixels, rgb, file if file and images.is_plain(file) else None
            )

    def _images(self) -> Iterator[tuple[int, np.ndarray]]:
        if self._files:
            levels = images.common_levels(self._files[stamp] for stamp in self.names)
            yield from ((stamp, images.read_image(self._files[stamp], levels)) for stamp in self.names)
            return
        wanted = set(self.names)
        for frame in self._frames():
            if frame.stamp in wanted and frame.size == self._entries[frame.stamp].rectifier.lens.size:
                wanted.remove(frame.stamp)
                yield frame.stamp, frame.image
            if not wanted:
                return
        raise OmegaError("the input has changed, or cannot be read a second time, as --save colmap needs")


def _name(file: Path, root: str) -> str:
    """A text model cannot hold a space, and few trainers read HEIC."""
    name = re.sub(r"\s", "_", Path(os.path.relpath(file, root)).as_posix())
    return str(Path(name).with_suffix(".jpg")) if file.suffix.lower() in images.READ_WHOLE - {".webp"} else name


def write_model(piece: Piece, pictures: Iterable[Picture], folder: Path) -> None:
    cameras: dict[Calibration, int] = {}
    sightings: dict[int, list[tuple[int, int, float, np.ndarray]]] = defaultdict(list)
    heads, rows = [], []
    with replacing(folder) as scratch:
        (scratch / "sparse/0").mkdir(parents=True)
        for number, picture in enumerate(pictures, 1):
            _save(picture, scratch / "images" / picture.name)
            lens, ids, camera_from_map = picture.lens, picture.keyframe.seen["id"], tf.invert(picture.keyframe.pose)
            inside = ((picture.pixels > -0.5) & (picture.pixels < np.subtract(lens.size or 0, 0.5))).all(1)
            ids, pixels = ids[inside], picture.pixels[inside]
            points = tf.apply(camera_from_map, piece.snapshot.landmarks.points(ids))
            misses = np.linalg.norm(lens.project(points) - pixels, axis=1) if len(ids) else []
            shades = picture.rgb[tuple(pixels.round().astype(int).T[::-1])]
            for index, landmark in enumerate(ids.tolist()):
                sightings[landmark].append((number, index, misses[index], shades[index]))
            pose = tf.compose(lens.image_from_camera, np.zeros(3)) @ camera_from_map
            camera = cameras.setdefault(lens, len(cameras) + 1)
            heads.append(_line(number, *np.roll(tf.quaternion(pose), 1), *pose[:3, 3], camera, picture.name))
            rows.append(list(zip(pixels + 0.5, ids.tolist(), strict=True)))  # COLMAP counts from a pixel's corner
        tracks = {landmark: track for landmark, track in sightings.items() if len(track) > 1}
        lines = {
            "cameras": (_camera(number, lens) for lens, number in cameras.items()),
            "images": (
                head + _line(*(value for pixel, i in row for value in (*pixel, i + 1 if i in tracks else -1)))
                for head, row in zip(heads, rows, strict=True)
            ),
            "points3D": (_point(i, piece.snapshot.landmarks.points(np.array(i)), track) for i, track in tracks.items()),
        }
        for name, text in lines.items():
            (scratch / "sparse/0" / f"{name}.txt").write_text("".join(text), "utf-8")


def _save(picture: Picture, path: Path) -> None:
    """Tools differ on EXIF's orientation, so a photograph that needs it is turned."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if picture.file:
        shutil.copyfile(picture.file, path)
    else:
        bgr = cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2BGR)
        suffix = path.suffix if cv2.haveImageWriter(path.name) and path.suffix.lower() != ".pgm" else ".png"
        quality = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] * (suffix.lower() in (".jpg", ".jpeg"))
        cv2.imencode(suffix, bgr, quality)[1].tofile(path)


def _camera(number: int, lens: Calibration) -> str:
    assert lens.size is not None
    start = *lens.size, lens.fx, lens.fy, lens.cx + 0.5, lens.cy + 0.5
    lens = replace(lens, rotation=(0, 0, 0))
    if lens.model == "equidistant":
        return _line(number, "OPENCV_FISHEYE", *start, *lens.coefficients)
    rays = lens.rays(np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T * start[:2])
    rays = rays[rays[:, 2] > 0]
    for model, length in MODELS:
        kept = np.pad(lens.coefficients, (0, 8))[:length].tolist()
        if np.abs(replace(lens, distortion=tuple(kept)).project(rays) - lens.project(rays)).max() < SAME_LENS * max(
            lens.size or ()
        ):
            return _line(number, model, *start, *kept)
    raise OmegaError("COLMAP has no camera model with OpenCV's prism and tilt terms")


def _point(landmark: int, point: np.ndarray, track: list[tuple[int, int, float, np.ndarray]]) -> str:
    places = (value for number, index, _, _ in track for value in (number, index))
    return _line(landmark + 1, *point, *track[-1][3], np.mean([miss for _, _, miss, _ in track]), *places)


def _line(*values: object) -> str:
    return " ".join(map(str, values)) + "\n"
