"""A colour chart in every encoding of an Image."""

from types import SimpleNamespace

import numpy as np

COLOURS = np.array([[[220, 30, 30], [30, 200, 40]], [[30, 40, 210], [200, 200, 60]]], np.uint8)
CHART = COLOURS.repeat(48, 0).repeat(64, 1)
NAMES = ["rgb", "bgr", "rgba", "bgra", "bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"]
YUV = ["yuv422", "yuv422_yuy2", "uyvy", "yuyv", "nv12", "nv21"]


def image(encoding, rows, padding=0, big_endian=False, **changes):
    data = rows.astype(rows.dtype.newbyteorder(">" if big_endian else "<")).reshape(len(rows), -1).view(np.uint8)
    data = np.pad(data, ((0, 0), (0, padding)), constant_values=77)
    fields = {"width": 128, "height": 96, "step": data.shape[1], "data": data.tobytes(), "is_bigendian": big_endian}
    return SimpleNamespace(encoding=encoding, **fields | changes)


def encode(encoding):
    """The chart, written from the definitions in sensor_msgs and not with the decoder's own tables."""
    name, wide = encoding.removesuffix("16").removesuffix("8"), encoding.endswith("16")
    red, green, blue = CHART.transpose(2, 0, 1).astype(float)
    y = 16 + 0.257 * red + 0.504 * green + 0.098 * blue
    u, v = 128 - 0.148 * red - 0.291 * green + 0.439 * blue, 128 + 0.439 * red - 0.368 * green - 0.071 * blue
    planes = {"r": red, "g": green, "b": blue, "a": 0 * red, "y": y, "u": u, "v": v}
    if name.startswith("bayer"):
        rows = np.zeros((96, 128))
        for (i, j), letter in zip(np.ndindex(2, 2), name[-4:], strict=True):
            rows[i::2, j::2] = planes[letter][i::2, j::2]
    elif name in ("nv12", "nv21"):
        rows = np.vstack(
            [y, np.dstack([planes[c][::2, ::2] for c in ("uv" if name == "nv12" else "vu")]).reshape(48, -1)]
        )
    elif name == "nv24":
        rows = np.vstack([y, np.dstack([u, v]).reshape(192, -1)])
    elif name == "yuv420":
        rows = np.vstack([y, u[::2, ::2].reshape(24, -1), v[::2, ::2].reshape(24, -1)])
    elif "y" in name:
        rows = np.dstack([planes[c][:, ::2] for c in {"yuv422": "uyvy", "yuv422_yuy2": "yuyv"}.get(name, name)])
    else:
        rows = np.dstack([planes[letter] for letter in name])
    return (rows * 257).astype(np.uint16) if wide else rows.round().astype(np.uint8)
