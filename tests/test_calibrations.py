"""Calibrations as other tools write them. No part of a lens is ever dropped."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Calibration
from omega_core.io.calibration import parse_intrinsics, read_calibration, read_imu_from_camera
from tests.conftest import shared
from tests.files import ECHOED, LENS, SAVED, YAML

K, D = "[517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]", "[0.26, -0.95, -0.005, 0.002, 1.16]"
FOUR = LENS.distortion[:4]
FISHEYE, SIZELESS = replace(LENS, distortion=FOUR, model="equidistant"), replace(LENS, size=None)
INTRINSICS = "intrinsics: [517.3, 516.5, 318.6, 255.3] #fu, fv, cu, cv"
KALIBR = f"""cam0:
  T_cam_imu:
  - [0, -1, 0, 0.1]
  - [1, 0, 0, 0]
  - [0, 0, 1, 0]
  - [0, 0, 0, 1]
  camera_model: pinhole
  distortion_coeffs: {list(FOUR)}
  distortion_model: equidistant
  {INTRINSICS}
  resolution: [640, 480]
  rostopic: /left/image_raw
  timeshift_cam_imu: 0.002
cam1:
  distortion_model: none
  intrinsics: [400, 400, 320, 240]
  rostopic: /right/image_raw
"""
ORB_SLAM = "%YAML:1.0\nViewer.PointSize:2\n" + "".join(
    f"Camera1.{name}: {value}\n"
    for name, value in zip(("fx", "fy", "cx", "cy"), (517.3, 516.5, 318.6, 255.3), strict=True)
)
OST = """# oST version 5.0 parameters
[image]
width
640
height
480
[narrow_stereo]
camera matrix
517.3 0 318.6
0 516.5 255.3
0 0 1
distortion
0.26 -0.95 -5e-3 0.002 1.16
"""
FORMS = {
    "ros": (YAML, LENS),
    "echoed": (ECHOED, LENS),
    "dist_coeffs": (f"camera_matrix: {K}\ndist_coeffs: [{D}]\n", SIZELESS),
    "json": (f'{{"mtx": {LENS.matrix.tolist()}, "dist": [{D}], "rms": 0.3}}', SIZELESS),
    "fisheye": (f"K: {K}\nD: {list(FOUR)}\ncamera_model: fisheye\nwidth: 640\nheight: 480\n", FISHEYE),
    "kalibr": (KALIBR, FISHEYE),
    "euroc": (
        f"%YAML:1.0\nsensor_type: camera\nresolution: [640, 480]\ncamera_model: pinhole\n{INTRINSICS}\n"
        f"distortion_model: radial-tangential\ndistortion_coefficients: {list(FOUR)}\n",
        replace(LENS, distortion=FOUR),
    ),
    "orb-slam 3": (
        ORB_SLAM
        + 'Camera.type: "KannalaBrandt8"\nCamera.width: 640\nCamera.height: 480\n'
        + "".join(f"Camera1.k{index}: {value}\n" for index, value in enumerate(FOUR, 1)),
        FISHEYE,
    ),
    "ost": (OST, LENS),
    "kitti odometry": ("P0: 517.3 0 318.6 0 0 516.5 255.3 0 0 0 1 0\n", replace(SIZELESS, distortion=())),
    "matrix": ("517.3 0 318.6\n0 516.5 255.3\n0 0 1", replace(SIZELESS, distortion=())),
    "printed matrix": (str(LENS.matrix), replace(SIZELESS, distortion=())),
}


def read(tmp_path, text, **options):
    (tmp_path / "camera").write_bytes(text.encode())
    return read_calibration(tmp_path / "camera", **options)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_whole_lens(tmp_path, form, saved):
    assert read(tmp_path, SAVED[saved](FORMS[form][0])) == FORMS[form][1]


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("lens", [LENS, FISHEYE])
def test_what_opencv_itself_writes(tmp_path, suffix, lens):
    storage = cv2.FileStorage(str(tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    fields = {"image_width": 640, "image_height": 480, "fisheye_model": int(lens is FISHEYE)}
    for name, value in (fields | {"cameraMatrix": lens.matrix, "distCoeffs": lens.coefficients[None]}).items():
        storage.write(name, value)
    storage.release()
    assert read_calibration(tmp_path / f"camera.{suffix}") == lens


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not 0 numbers"),
        ("a: [", "not a camera"),
        ("image_width: 3", "no valid"),
        ("k: [1, 2]", "has 9 numbers"),
        ("fx: 500\nfy: 500\nppx: 320\nppy: 240", "has no cx, cy"),
        (f"K: {K}\nkappa: -0.2", "'kappa' looks like"),
        (f"K: {K}\nalpha_c: 0.1", "'alphac' looks like"),
        (f"K: {K}\nlens_distortion: {D}", "'lensdistortion' looks like part of the lens"),
        (f"K: {K}\nD: {D}\nk4: 0.1", "'k4' looks like"),
        (f"K: {K}\nD: {D}\nxi: 1.2", "'xi' looks like"),
        (f"K: {K}\nD: {list(FOUR)}", "four coefficients may be either model"),
        (f"K: {K}\nD: {D}\ncamera_model: fisheye\ndistortion_model: plumb_bob", "two lens models"),
        (f"K: {K}\nD: {D}\ncamera_model: fisheye", "not 5"),
        (f"left:\n  K: {K}\nright:\n  K: [1, 0, 1, 0, 1, 1, 0, 0, 1]", "a second matrix"),
        (KALIBR.replace("pinhole", "omni"), "'omni' is not supported"),
        (ORB_SLAM + "Camera1.k1: 0.1\nCamera1.k7: 0.1", "'k7' looks like"),
        ("517.3 0 0\n0 516.5 0\n318.6 255.3 1", "row by row"),
        ("517.3 9 318.6\n0 516.5 255.3\n0 0 1", "skew of 9"),
        (f"K: {K}\nwidth: 1280\nheight: 960", "about 637x511, not 1280x960"),
    ],
)
def test_what_cannot_be_used_is_refused(tmp_path, text, words):
    with pytest.raises(OmegaError, match=words):
        read(tmp_path, text)


def test_the_coefficients_may_have_bouguets_name(tmp_path):
    assert read(tmp_path, f"K: {K}\nkc: {D}").distortion == LENS.distortion


def test_a_rectified_topic_takes_a_files_projection_matrix_if_it_has_one(tmp_path):
    stereo = OST + "rectification\n0.8 0.6 0\n-0.6 0.8 0\n0 0 1\nprojection\n500 0 320 0\n0 500 240 0\n0 0 1 0\n"
    lens = read(tmp_path, stereo, source="/left/image_rect")
    assert (lens.fx, lens.distortion, lens.image_from_camera[0, 1]) == (500, (), pytest.approx(0.6))
    assert read(tmp_path, stereo, source="/left/image_raw") == read(tmp_path, OST, source="/left/image_rect") == LENS


def test_one_of_several_cameras_is_chosen_with_its_mount(tmp_path):
    sources = {"": 517.3, "/right/image_raw/compressed": 400, "cam1": 400, "/left/image_raw": 517.3}
    assert {source: read(tmp_path, KALIBR, source=source).fx for source in sources} == sources
    assert read_calibration(tmp_path / "camera:cam1").fx == 400
    assert read_imu_from_camera(tmp_path / "camera:cam1") is None
    np.testing.assert_allclose(read_imu_from_camera(tmp_path / "camera")[:2], [[0, 1, 0, 0], [-1, 0, 0, 0.1]])
    with pytest.raises(OmegaError, match="no camera cam2; it has cam0, cam1"):
        read_calibration(tmp_path / "camera:cam2")


def test_a_mount_in_millimetres_is_refused(tmp_path):
    read(tmp_path, KALIBR.replace("0, 0.1]", "0, 100]"))
    with pytest.raises(OmegaError, match="T_cam_imu puts the IMU 100 m from the camera"):
        read_imu_from_camera(tmp_path / "camera")


@pytest.mark.parametrize(
    ("name", "fx", "last", "size"),
    [
        ("K.txt", 2905.88, 0, None),
        ("euroc_sensor.yaml", 458.654, 1.76187114e-05, (752, 480)),
        ("kalibr_euroc.yaml:cam1", 457.587, -3.555907e-05, (752, 480)),
        ("kalibr_tum_vi_fisheye.yaml", 190.978477, 0.000202937, (512, 512)),
        ("kitti_calib_cam_to_cam.txt", 721.5377, 0, (1242, 375)),
        ("kitti_calib_cam_to_cam.txt:image_02_raw", 959.791, -0.06770705, (1392, 512)),
        ("opencv_left_intrinsics.yml", 535.915734, 0.238391531, (640, 480)),
        ("opencv_out_camera_data.xml", 1199.86408, -49.1547068, (640, 480)),
        ("orb_slam_tum1.yaml", 517.306408, 1.163314, None),
        ("ost.txt", 1588.052924, 0, (1920, 1080)),
    ],
)
def test_real_files(name, fx, last, size):
    lens = read_calibration(shared("data/calibration") / name)
    assert (lens.fx, [0, *lens.distortion][-1]) == pytest.approx((fx, last), rel=1e-5)
    assert (lens.size, lens.model == "equidistant") == (size, "fisheye" in name)


@pytest.mark.parametrize("name", ["euroc_sensor.yaml", "kalibr_euroc.yaml"])
def test_a_real_mount(name):
    want = np.loadtxt(shared("data/sequences/euroc_mh05/imu_from_camera.txt"))
    np.testing.assert_allclose(read_imu_from_camera(shared("data/calibration") / name), want, atol=1e-5)


@pytest.mark.parametrize("lens", [LENS, Calibration(190, 190, 255, 256, (0.003, 0.001, -0.002, 0.0002), "equidistant")])
def test_a_refined_focal_length_keeps_every_pixel_in_place(lens):
    rays = np.c_[np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2)), np.ones(50)]
    np.testing.assert_allclose(lens.zoomed(1.03).project(rays), lens.project(rays * [1.03, 1.03, 1]), atol=0.02)


@pytest.mark.parametrize("text", ["500,500,320", "500,500,320,x", "0,500,320,240", "500,500,320,240,0.1", "nan,1,1,1"])
def test_bad_intrinsics_are_refused(text):
    with pytest.raises(OmegaError):
        parse_intrinsics(text)
