"""The COLMAP export has the originals' names, sizes and lenses."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from omega_core.geometry.camera import Calibration
from tests import worlds
from tests.files import write_phone_video
from training.colmap import pycolmap

pytestmark = pytest.mark.usefixtures("engines")


@pytest.fixture
def exported(omega, tmp_path):
    def run(source, *options):
        assert omega("reconstruct", source, "--out", tmp_path / "out", "--save", "colmap", *options)[0] == 0
        model = pycolmap.Reconstruction(tmp_path / "out/colmap/sparse/0")
        model.update_point_3d_errors()
        named = [
            frame
            for frame in json.loads((tmp_path / "out/report.json").read_text())["frames"]
            if "colmap_image" in frame
        ]
        assert sorted(frame["colmap_image"] for frame in named) == sorted(image.name for image in model.images.values())
        return model, named

    return run


def disagreement(model, folder):
    """The median difference in shade between two images' pixels of one point: small only if the pixels are right."""
    images = {
        key: cv2.blur(np.asarray(Image.open(folder / image.name).convert("L")), (3, 3))
        for key, image in model.images.items()
    }
    shades = []
    for point in model.points3D.values():
        seen = [model.images[each.image_id] for each in point.track.elements[:2]]
        assert all(images[image.image_id].shape == (image.camera.height, image.camera.width) for image in seen)
        pixels = [
            np.clip(image.project_point(point.xyz), 0, [image.camera.width - 1, image.camera.height - 1])
            for image in seen
        ]
        shades.append([int(images[image.image_id][int(y), int(x)]) for image, (x, y) in zip(seen, pixels, strict=True)])
    return np.median(np.abs(np.diff(shades)))


def test_photographs_keep_their_names_sizes_and_bytes(exported, tmp_path):
    names, sideways = ["IMG_1.JPG", "IMG 2.jpg", "IMG_3.png", "IMG_4.jpg"], Image.Exif()
    sideways[274] = 6
    for name, picture in zip(names, worlds.drive().pictures[:16:4], strict=True):
        image, turned = cv2.resize(picture.image, (1920, 1440), interpolation=cv2.INTER_CUBIC), name == "IMG_4.jpg"
        Image.fromarray(np.rot90(image, turned)).save(tmp_path / name, exif=sideways if turned else b"")
    model, named = exported(tmp_path, "--intrinsics", "1500,1500,959.5,719.5")
    assert {frame["file"]: frame["colmap_image"] for frame in named} == {name: name.replace(" ", "_") for name in names}
    assert (tmp_path / "out/colmap/images/IMG_1.JPG").read_bytes() == (tmp_path / "IMG_1.JPG").read_bytes()
    (camera,) = model.cameras.values()
    assert (camera.model.name, list(camera.params)) == ("PINHOLE", pytest.approx([1500, 1500, 960, 720], rel=0.002))
    assert model.compute_mean_reprojection_error() < 1
    assert disagreement(model, tmp_path / "out/colmap/images") <= 3


@pytest.mark.parametrize(
    ("kind", "coefficients", "name"),
    [("plumb_bob", (-0.1, 0.02, 0.003, -0.002, 0), "OPENCV"), ("equidistant", (0.1, 0.05, 0, 0), "OPENCV_FISHEYE")],
)
def test_a_videos_keyframes_keep_their_size_and_distortion(exported, tmp_path, kind, coefficients, name):
    lens = Calibration(900, 890, 500, 350, coefficients, kind, (960, 720))
    where = worlds.LENS.project(lens.rays(np.mgrid[:720, :960][::-1].reshape(2, -1).T)).reshape(720, 960, 2)
    images = [
        cv2.remap(each.image, where.astype(np.float32), None, cv2.INTER_CUBIC) for each in worlds.drive().pictures[:16]
    ]
    fields = {"K": lens.matrix.tolist(), "D": coefficients, "model": kind}
    (tmp_path / "camera.json").write_text(json.dumps(fields))
    model, _ = exported(write_phone_video(tmp_path / "walk.mp4", images, 0), "--camera", tmp_path / "camera.json")
    (camera,) = model.cameras.values()
    assert (camera.model.name, camera.width, camera.height) == (name, 960, 720)
    np.testing.assert_allclose(camera.params, [900, 890, 500.5, 350.5, *coefficients[:4]], rtol=0.03, atol=0.03)
    assert model.compute_mean_reprojection_error() < 1
    assert disagreement(model, tmp_path / "out/colmap/images") <= 3
