"""`report.html`: one self-contained page with the frames, depth, trajectory and cloud."""

import base64
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from omega_core.geometry.cloud import Cloud
from omega_core.io.atomic import replacing
from omega_core.io.tables import format_stamp

TEMPLATE = Path(__file__).with_name("report.html")
MAX_PICTURES, MAX_POINTS = 60, 250_000


class Gallery:
    """An even selection of a run's pictures, however long it is."""

    def __init__(self) -> None:
        self.pictures: list[dict[str, str]] = []
        self._offered, self._stride = 0, 1

    def add(self, stamp: int, image: np.ndarray, depth: np.ndarray) -> None:
        if self._offered % self._stride == 0:
            colour = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
            self.pictures.append({"stamp": format_stamp(stamp), "image": _jpeg(colour), "depth": _jpeg(_tint(depth))})
        if len(self.pictures) > MAX_PICTURES:
            self.pictures, self._stride = self.pictures[::2], 2 * self._stride
        self._offered += 1


def frame_summary(stamp: int, state: str, reason: str, epoch: int, metric: bool) -> dict[str, Any]:
    return {"stamp": format_stamp(stamp), "state": state, "reason": reason, "epoch": epoch, "metric": metric}


def write_report(
    path: Path, summary: dict[str, Any], gallery: Gallery, cloud: Cloud, track: dict[int, np.ndarray]
) -> None:
    """`track` holds map_from_camera by stamp. Users' text reaches the page only as JSON, and is shown only as text."""
    shown = np.linspace(0, len(cloud.points) - 1, min(len(cloud.points), MAX_POINTS)).astype(int)
    data = {
        "summary": summary,
        "pictures": sorted(gallery.pictures, key=lambda picture: float(picture["stamp"])),
        "points": _base64(cloud.points[shown].astype("<f4")),
        "colours": _base64(cloud.colours[shown]),
        "track": [[format_stamp(stamp), pose[:3].ravel().round(5).tolist()] for stamp, pose in track.items()],
    }
    text = json.dumps(data).replace("<", "\\u003c")
    with replacing(path) as scratch:
        scratch.write_text(TEMPLATE.read_text("utf-8").replace("{{data}}", text), "utf-8")


def _tint(depth: np.ndarray) -> np.ndarray:
    """Near is red, far is blue, and withheld is black."""
    known = np.isfinite(depth)
    near, far = np.percentile(np.log(depth[known]), [2, 98]) if known.any() else (0, 1)
    level = np.nan_to_num((far - np.log(depth)) / (far - near + 1e-6)).clip(0, 1)
    return cv2.applyColorMap((25 + 215 * level).astype(np.uint8), cv2.COLORMAP_TURBO) * known[..., None]


def _jpeg(bgr: np.ndarray) -> str:
    return "data:image/jpeg;base64," + _base64(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1])


def _base64(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
