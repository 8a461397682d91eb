"""Folders of images, and folders in the TUM layout."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted, ns

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.geometry.rectify import check_size
from omega_core.io.footage import Footage, Tally
from omega_core.io.images import DEPTH_UNITS, SUFFIXES, could_be_depth, read_image, upright_size
from omega_core.io.levels import Levels
from omega_core.io.messages import words
from omega_core.io.tables import format_stamp, pose_line, read_listing
from omega_core.stamps import SECOND

log = logging.getLogger("omega")

FOLDER_RATE = 10


def read_tum(folder: Path) -> Footage:
    return read_listed(read_listing(folder / "rgb.txt"), folder / "rgb.txt")


def read_listed(listing: Sequence[tuple[int, Path]], source: Path) -> Footage:
    if not listing:
        raise OmegaError(f"{source} lists no images")
    if missing := [path for _, path in listing if not path.is_file()]:
        raise OmegaError(f"{source} lists {len(missing)} files that do not exist, such as {missing[0]}")
    tally = Tally(len(listing))
    return Footage(_frames(listing, tally), tally, listing)


def write_tum(
    folder: Path,
    lens: Calibration,
    stamps: Sequence[int],
    jpegs: Sequence[np.ndarray],
    depths: Sequence[np.ndarray],
    poses: Iterable[np.ndarray],
) -> None:
    """Depth that is not finite, or too far for 16 bits, is left out."""
    names = list(map(format_stamp, stamps))
    for kind, suffix in (("rgb", "jpg"), ("depth", "png")):
        (folder / kind).mkdir(parents=True)
        (folder / f"{kind}.txt").write_text("".join(f"{name} {kind}/{name}.{suffix}\n" for name in names))
    for name, jpeg, depth in zip(names, jpegs, depths, strict=True):
        codes = np.where(depth * DEPTH_UNITS < 65535, depth * DEPTH_UNITS + 0.5, 0).astype(np.uint16)
        jpeg.tofile(folder / "rgb" / f"{name}.jpg")
        cv2.imencode(".png", codes)[1].tofile(folder / "depth" / f"{name}.png")
    (folder / "groundtruth.txt").write_text("".join(map(pose_line, stamps, poses)))
    for name, values in {
        "intrinsics": [lens.fx, lens.fy, lens.cx, lens.cy, *(lens.size or ())],
        "distortion": lens.distortion,
    }.items():
        if values:
            (folder / f"{name}.txt").write_text(" ".join(map(str, values)) + "\n")


def image_files(folder: Path) -> list[Path]:
    """In natural order, without hidden and stray files."""
    files = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    return natsorted(files, key=lambda path: path.stem, alg=ns.IGNORECASE | (ns.FLOAT if _named_by_time(folder) else 0))


def _named_by_time(folder: Path) -> bool:
    return all(path.stem.replace(".", "", 1).isdigit() for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)


def read_images(paths: Sequence[Path]) -> Footage:
    """Stamps count up from 0 at `FOLDER_RATE`. As frames, all have the commonest size."""
    sizes, tally = {}, Tally(len(paths))
    for path in paths:
        try:
            sizes[path] = upright_size(path)
        except OmegaError as error:
            _skip(error, tally)
    if not sizes:
        raise OmegaError(f"none of the images in {paths[0].parent} is readable")
    if depth := _depth_files(list(sizes)):
        tally.warn(f"{len(depth)} depth images, such as {min(depth).name}, were left out.")
        sizes, tally.total = {path: size for path, size in sizes.items() if path not in depth}, len(paths) - len(depth)
    width, height = Counter(sizes.values()).most_common(1)[0][0]
    check_size(width, height)
    listing = [(index * SECOND // FOLDER_RATE, path) for index, path in enumerate(sizes)]
    frames = (Frame(frame.stamp, _fit(frame.image, width, height)) for frame in _frames(listing, tally))
    return Footage(frames, tally, listing, stamped=False)


def _depth_files(paths: Sequence[Path]) -> set[Path]:
    """Among pictures: those that say so in their names, and any series with one channel of over 8 bits."""
    named, deep = {path for path in paths if "depth" in words(path.stem)}, set(filter(could_be_depth, paths))
    series = deep if len(deep) > 1 or len(paths) == 2 else set()
    return next((found for found in (named | series, named) if len(found) < len(paths)), set())


def _skip(error: OmegaError, tally: Tally) -> None:
    if tally.total == 1:
        raise error
    tally.skip(error)


def _frames(listing: Sequence[tuple[int, Path]], tally: Tally) -> Iterator[Frame]:
    levels = Levels()
    for stamp, path in listing:
        try:
            yield Frame(stamp, read_image(path, levels))
        except OmegaError as error:
            _skip(error, tally)


def _fit(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """The same camera at another size, or turned on its side: scaled by its long side, and then cut or padded."""
    if image.shape[:2] == (height, width):
        return image
    zoom = max(width, height) / max(image.shape[:2])
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    left, top = (width - image.shape[1]) // 2, (height - image.shape[0]) // 2
    if max(abs(left), abs(top)) > 1:
        log.warning("an image of another shape than the rest was cut and padded to %dx%d", width, height)
    return cv2.warpAffine(image, np.array([[1.0, 0, left], [0, 1, top]]), (width, height))
