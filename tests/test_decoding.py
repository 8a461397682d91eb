from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from omega_core.errors import OmegaError
from omega_core.geometry.rectify import Rectifier
from omega_core.io.levels import Levels
from omega_core.io.messages import decode_calibration, decode_depth, decode_image
from tests.charts import CHART, COLOURS, NAMES, YUV, encode, image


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
    np.testing.assert_allclose(decoded.astype(int), np.dstack([grey] * 3), atol=1)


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


@pytest.mark.parametrize(
    ("encoding", "kind", "nothing"),
    [("16UC1", "u2", 65535), ("mono16", "u2", 65535), ("32FC1", "f4", 65535), ("32FC1", "f4", 65.535)],
)
def test_the_largest_code_is_no_reading(encoding, kind, nothing):
    depth = np.full((96, 128), 1500 if kind == "u2" else 1.5, kind)
    depth[:70] = nothing
    np.testing.assert_allclose(decode_depth(image(encoding, depth))[[0, -1], 0], [0, 1.5], rtol=1e-6)


@pytest.mark.parametrize(("encoding", "widths"), [("nv24", [128, 256]), ("yuv420", [128, 64, 64])])
def test_each_plane_has_its_own_padding(encoding, widths):
    rows = encode(encoding)
    packed = decode_image(image(encoding, rows))
    np.testing.assert_allclose(packed[24::48, 32::64].astype(int), COLOURS, atol=3)
    planes = zip([rows[:96], *np.split(rows[96:], len(widths) - 1)], widths, strict=True)
    padded = b"".join(np.pad(plane.reshape(-1, width), ((0, 0), (0, width // 8))).tobytes() for plane, width in planes)
    np.testing.assert_array_equal(decode_image(image(encoding, rows, data=padded, step=144)), packed)
    np.testing.assert_array_equal(decode_image(image(encoding, rows, step=rows.size // 96)), packed)


@pytest.mark.parametrize(
    ("encoding", "kind", "white"), [("8UC4", "u1", 255), ("16UC4", "u2", 4095), ("32FC3", "f4", 1)]
)
def test_opencvs_types_are_in_its_order(encoding, kind, white):
    pixels = (encode("bgra8" if encoding[-1] == "4" else "bgr8") / 255 * white).astype(kind)
    pixels[..., 3:] = white if kind == "u1" else 65535
    np.testing.assert_allclose(decode_image(image(encoding, pixels)).astype(int), CHART, atol=1)


def test_sixteen_bit_brightness_does_not_jump():
    scene, levels, shades = np.random.default_rng(0).integers(0, 1000, (96, 128)).astype(np.uint16), Levels(), []
    for lamp in [0, 1, 0, *[20] * 80, 0]:
        lit = scene.copy()
        lit[:lamp, :lamp] = 4095
        shades.append(decode_image(image("mono16", lit), levels)[48:].mean())
    assert shades[0] == shades[1] == shades[2]
    assert np.abs(np.diff(np.log(shades))).max() < 0.021
    assert shades[-1] == pytest.approx(shades[0] / 4, rel=0.01)


def test_lights_that_come_on_are_not_clipped_to_white():
    scene, levels = np.random.default_rng(0).integers(0, 1000, (96, 128)).astype(np.uint16), Levels()
    dark, lit = (decode_image(image("mono16", scene * gain), levels).mean() for gain in (1, 60))
    assert lit == pytest.approx(dark, rel=0.05)


def camera_info(**changes):
    fields = {
        "width": 640,
        "height": 480,
        "k": [500, 0, 320, 0, 500, 240, 0, 0, 1],
        "p": [450, 0, 321, 0, 0, 450, 241, 0, 0, 0, 1, 0],
        "d": [0.1, 0, 0, 0, 0],
        "r": np.eye(3).ravel(),
        "roi": SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    }
    return SimpleNamespace(binning_x=0, binning_y=0, **{"distortion_model": "plumb_bob"} | fields | changes)


@pytest.mark.parametrize(
    ("name", "focal"),
    [("image_color_corrected", 500), ("direct", 500), ("image_rect_color/compressed", 450), ("imageRectified", 450)],
)
def test_only_the_word_rect_means_undistorted(name, focal):
    lens = decode_calibration(camera_info(), f"/cam/{name}")
    assert (lens.fx, bool(lens.distortion)) == (focal, focal == 500)


@pytest.mark.parametrize("model", ["equidistant", "fisheye"])
def test_a_fisheye_may_be_padded_with_zeros_only(model):
    lens = decode_calibration(camera_info(distortion_model=model, d=[0.1, 0.2, 0.3, 0.4, 0]), "/image")
    assert (lens.model, lens.distortion) == ("equidistant", (0.1, 0.2, 0.3, 0.4))
    with pytest.raises(OmegaError, match="not 5"):
        decode_calibration(camera_info(distortion_model=model, d=[0.1] * 5), "/image")


@pytest.mark.parametrize("zoom", [0.5, 0.63, 1.5])
def test_a_matrix_for_another_size_than_is_stated_is_named(zoom):
    with pytest.raises(OmegaError, match=f"about {640 * zoom:.0f}x{480 * zoom:.0f}, not 640x480"):
        decode_calibration(camera_info(k=zoom * np.array(camera_info().k)), "/image")


@pytest.mark.parametrize(("size", "doubted"), [((640, 480), False), ((848, 480), True), ((800, 600), True)])
def test_a_matrix_that_only_a_crop_would_explain_is_doubted(size, doubted):
    lens = decode_calibration(camera_info(width=size[0], height=size[1]), "/image")
    assert (f"about 640x480, not {size[0]}x{size[1]}" in lens.doubt) == bool(lens.doubt) == doubted


def test_a_rectified_image_is_turned_back_into_the_cameras_axes():
    turn, point = cv2.Rodrigues(np.array([0.03, -0.08, 0.05]))[0], np.array([0.6, -0.4, 2])
    assert not any(decode_calibration(camera_info(r=turn.ravel()), "/image_raw").rotation)
    config = SimpleNamespace(resolution=256, resample="area", input_size=lambda *_: (320, 240))
    rectifier = Rectifier((640, 480), decode_calibration(camera_info(r=turn.ravel()), "/image_rect"), config)
    y, x = np.indices((480, 640))
    rays = np.dstack([(x - 321) / 450, (y - 241) / 450, np.ones(x.shape)]) @ turn  # in the camera's axes
    spot = np.exp(-1e4 * np.square(rays[..., :2] / rays[..., 2:] - point[:2] / 2).sum(2)).astype(np.float32)
    moments = cv2.moments(rectifier.rectify(cv2.merge([spot] * 3))[..., 0])
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(found, rectifier.camera.project(point), atol=0.1)
    wall = (2 / rays[..., 2]).astype(np.float32)
    assert np.nanmax(np.abs(rectifier.rectify_depth(wall) - 2)) < 0.001
    back = rectifier.unrectify_depth(np.full((240, 320), 2, np.float32))
    assert np.nanmax(np.abs(back - cv2.resize(wall, back.shape[::-1]))) < 0.002
