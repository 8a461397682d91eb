"""Binary PLY files of coloured points."""

from pathlib import Path

import numpy as np

from omega_core.geometry.cloud import Cloud
from omega_core.io.atomic import replacing


def write_ply(path: Path, cloud: Cloud) -> None:
    vertices = np.empty(len(cloud.points), [("point", "<f4", 3), ("colour", "u1", 3)])
    vertices["point"], vertices["colour"] = cloud.points, cloud.colours
    properties = [*(f"float {axis}" for axis in "xyz"), *(f"uchar {channel}" for channel in ("red", "green", "blue"))]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property {p}" for p in properties),
    ]
    with replacing(path) as scratch:
        scratch.write_bytes("\n".join([*header, "end_header\n"]).encode() + vertices.tobytes())
