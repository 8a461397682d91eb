"""The files that calibration tools write, each taken apart into cameras whose fields keep the tool's own names."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from omega_core.io.tables import numbers, read_text, rows

Fields = dict[str, Any]
Cameras = dict[str, Fields]
"""By name. A file of one camera may give it none."""

LARGEST = 1 << 20


def read_cameras(path: Path) -> Cameras:
    """A file of no known form raises whatever its parser does."""
    text = read_text(path, LARGEST).replace("\t", " ")
    return next(read(text, path) for sign, read in READERS if re.search(sign, text, re.MULTILINE))


def _opencv_xml(text: str, _: Path) -> Cameras:
    def value(element: ElementTree.Element) -> Any:
        return {child.tag: value(child) for child in element} if len(element) else (element.text or "").strip(' \n"')

    return _opencv(value(ElementTree.fromstring(text.strip())))


def _opencv(document: Fields) -> Cameras:
    """Its stereo sample numbers the cameras' matrices."""
    pair = {f"M{n}": {"K": document[f"M{n}"], "D": document[f"D{n}"]} for n in "12" if f"M{n}" in document}
    return pair or {"": document}


def _ros_ini(text: str, _: Path) -> Cameras:
    cameras: Cameras = {}
    for part in re.sub("#.*", "", text).split("[image]")[1:]:
        fields = dict(re.findall(r"^ *([a-z][a-z ]*?) *\n([-+\d.\se]+)$", part, re.MULTILINE))
        cameras[re.findall(r"\[(.*)\]", part)[0]] = fields | {"distortion_model": "plumb_bob"}
    return cameras


def _kitti_raw(text: str, _: Path) -> Cameras:
    """The rectified cameras come first, as the images that are commonly used."""
    document, numbers = _yaml(text), re.findall(r"^ *P_rect_(\d+)", text, re.MULTILINE)
    return {f"image_{n}": {"size": document[f"S_rect_{n}"], "P": document[f"P_rect_{n}"]} for n in numbers} | {
        f"image_{n}_raw": {"size": document[f"S_{n}"], "K": document[f"K_{n}"], "D": document[f"D_{n}"]}
        for n in numbers
    }


def _kitti_odometry(text: str, _: Path) -> Cameras:
    return {f"image_{key[1]}": {"P": value} for key, value in _yaml(text).items() if re.fullmatch(r"P\d", key)}


def _kalibr(text: str, _: Path) -> Cameras:
    return {name: fields for name, fields in _yaml(text).items() if re.fullmatch(r"cam\d+", name)}


def _orb_slam(text: str, _: Path) -> Cameras:
    """`Camera.` is the first camera, or what two share, or the rectified view of `LEFT.` and `RIGHT.`."""
    groups: Cameras = {}
    for key, value in (document := _yaml(text)).items():
        group, _dot, name = key.partition(".")
        groups.setdefault(group, {})[name] = value
    if "LEFT" in groups:
        cameras = {name: groups[name] | {"model": "plumb_bob"} for name in ("LEFT", "RIGHT")}
    else:
        first = groups.get("Camera", {}) | groups.get("Camera1", {})
        shared = {name: first[name] for name in ("type", "width", "height") if name in first}
        cameras = {"Camera1": first} | ({"Camera2": shared | groups["Camera2"]} if "Camera2" in groups else {})
    next(iter(cameras.values()))["T_imu_cam"] = document.get("IMU.T_b_c1", document.get("Tbc"))
    return cameras


def _keyed(text: str, _: Path) -> Cameras:
    return _opencv(_yaml(text))


def _bare_numbers(_: str, path: Path) -> Cameras:
    def read(file: Path) -> list[float]:
        return [
            value for where, row in rows(file) for value in numbers(where, re.sub(r"[][]", " ", " ".join(row)).split())
        ]

    values, beside = read(path), path.with_name("distortion.txt")
    if len(values) not in (4, 6, 9):
        raise ValueError(
            f"expected a 3x3 matrix, or fx fy cx cy and optionally width height, not {len(values)} numbers"
        )
    fields = {"K": values[:4], "size": values[4:]} if len(values) == 6 else {"K": values}
    return {"": fields | {"D": read(beside) if beside.exists() else [], "model": "plumb_bob"}}


READERS: list[tuple[str, Callable[[str, Path], Cameras]]] = [
    ("<opencv_storage", _opencv_xml),
    (r"^ *\[image\]", _ros_ini),
    (r"^ *P_rect_\d+ *:", _kitti_raw),
    (r"^ *P0 *:", _kitti_odometry),
    (r"^cam\d+ *:", _kalibr),
    (r"^Camera1?\.fx *:", _orb_slam),
    (r"^[^#\n]*:", _keyed),  # ROS's YAML, a saved CameraInfo, OpenCV's YAML and JSON, and EuRoC
    ("", _bare_numbers),
]
"""The first whose sign is found in a file reads it."""


class _Loader(yaml.SafeLoader):
    """With OpenCV's matrices, and the tuples that Python's own dumps have."""


_Loader.yaml_constructors = yaml.SafeLoader.yaml_constructors | {
    "tag:yaml.org,2002:opencv-matrix": _Loader.construct_yaml_map,
    "tag:yaml.org,2002:python/tuple": _Loader.construct_yaml_seq,
}


def _yaml(text: str) -> Fields:
    """OpenCV's dialect has a directive of its own, and needs no space after a key."""
    text = re.sub(r"^( *[A-Za-z][\w.]*:)(?=\S)", r"\1 ", re.sub("%YAML.*", "", text), flags=re.MULTILINE)
    document = next(filter(None, yaml.load_all(text, _Loader)), None)
    if not isinstance(document, dict):
        raise ValueError("it has no keys")
    return {str(key): value for key, value in document.items()}
