from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from omega_core.errors import OmegaError
from omega_core.io.messages import decode_depth, decode_image

COLOURS = np.array([[[220, 30, 30], [30, 200, 40]], [[30, 40, 210], [200, 200, 60]]], np.uint8)
CHART = COLOURS.repeat(48, 0).repeat(64, 1)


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
    elif "y" in name:
        rows = np.dstack([planes[c][:, ::2] for c in {"yuv422": "uyvy", "yuv422_yuy2": "yuyv"}.get(name, name)])
    else:
        rows = np.dstack([planes[letter] for letter in name])
    return (rows * 257).astype(np.uint16) if wide else rows.round().astype(np.uint8)


NAMES = ["rgb", "bgr", "rgba", "bgra", "bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"]
YUV = ["yuv422", "yuv422_yuy2", "uyvy", "yuyv", "nv12", "nv21"]


@pytest.mark.parametrize("encoding", [name + bits for name in NAMES for bits in ("8", "16")] + YUV)
def test_a_chart_keeps_its_colours_whatever_the_padding_and_byte_order(encoding):
    packed = decode_image(image(encoding, encode(encoding)))
    rng = np.random.default_rng(len(encoding))
    np.testing.assert_allclose(packed[24::48, 32::64].astype(int), COLOURS, atol=3)
    for padding in rng.integers(1, 40, 4):
        np.testing.assert_array_equal(
            decode_image(image(encoding, encode(encoding), padding, bool(padding % 2))), packed
        )


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_sixteen_bit_grey_is_scaled_by_the_bits_in_use(bits):
    grey = np.random.default_rng(bits).integers(0, 256, (96, 128))
    decoded = decode_image(image("mono16", (grey << (bits - 8)).astype(np.uint16), big_endian=True))
    np.testing.assert_array_equal(decoded, np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"step": 100}, "rows of 384 bytes, but step is 100"),
        ({"data": bytes(500)}, "there are 500 bytes"),
        ({"width": 0}, "0x96 image is outside the limits"),
        ({"width": 50_000, "height": 50_000}, "outside the limits"),
        ({"encoding": "hsv"}, "'hsv' is not supported"),
        ({"encoding": "16UC1"}, "'16UC1' is a depth image"),
    ],
)
def test_a_malformed_image_is_refused_with_its_numbers(changes, words):
    with pytest.raises(OmegaError, match=words):
        decode_image(SimpleNamespace(**vars(image("rgb8", CHART)) | changes))


@pytest.mark.parametrize("seed", range(5))
def test_random_headers_decode_or_are_refused(seed):
    rng, outcomes = np.random.default_rng(seed), set()
    for _ in range(200):
        width, height, step = rng.integers(60, 80, 2).tolist() + rng.integers(50, 400, 1).tolist()
        fields = {
            "width": width,
            "height": height,
            "step": step,
            "is_bigendian": seed % 2,
            "data": rng.bytes(rng.integers(30_000)),
        }
        try:
            outcomes.add(
                decode_image(SimpleNamespace(encoding=rng.choice([*YUV, "bgr8", "bayer_rggb16"]), **fields)).shape
                == (height, width, 3)
            )
        except OmegaError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("suffix", "name"), [(".jpg", "jpeg"), (".png", "png"), (".jpg", ""), (".jpg", "rgb8; jpeg compressed bgr8")]
)
def test_compressed_red_stays_red_and_corrupt_data_is_refused(suffix, name):
    data = cv2.imencode(suffix, CHART[..., ::-1])[1].tobytes()
    np.testing.assert_allclose(
        decode_image(SimpleNamespace(format=name, data=data))[24::48, 32::64].astype(int), COLOURS, atol=4
    )
    for corrupt in (b"", b"not a picture", data[: len(data) * 3 // 4]):
        with pytest.raises(OmegaError, match="corrupt"):
            decode_image(SimpleNamespace(format=name, data=corrupt))


def test_depth_is_read_in_metres():
    assert decode_depth(image("16UC1", np.full((96, 128), 1500, np.uint16), 2, True)) == pytest.approx(1.5)
    assert decode_depth(image("32FC1", np.full((96, 128), 1.5, np.float32))) == pytest.approx(1.5)
