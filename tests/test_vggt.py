"""The original VGGT, with stand-in weights in the released files' form."""

import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.transforms import rigid_from_quaternion
from omega_core.network.backends import choice, machine
from omega_core.network.model import catalogue, checkpoint
from omega_core.network.model.config import PRESETS
from omega_core.network.model.encoder import bicubic
from omega_core.network.model.omega import Omega
from omega_core.network.points import PointNetwork
from omega_core.settings import Settings
from tests.compilers import assert_agrees, assert_capturable, assert_tensorrt_builds, own_cache, plan_for  # noqa: F401
from tests.data.vggt import stand_in
from training.rendering import paths, places, raycast, sequence

DATA = Path(stand_in.__file__).parent
TOLERANCES = {"intrinsics": 1e-3, "tracks": 1e-3, "track_features": 2e-4}


def released_state(width):
    rows = (line.split() for line in (DATA / f"tensors-{width}.txt").read_text().splitlines())
    return {name: torch.from_numpy(stand_in.tensor(name, tuple(map(int, shape.split("x"))))) for name, shape in rows}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """At width 128, under each name that it was released with."""
    folder, state = tmp_path_factory.mktemp("vggt"), released_state(128)
    save_file(state, folder / "model.safetensors")
    torch.save(state, folder / "model.pt")
    os.link(folder / "model.pt", folder / "vggt_1B_commercial.pt")
    return folder


@torch.no_grad()
def assert_matches(path, width):
    network, images, expected = (
        checkpoint.load(path),
        torch.from_numpy(stand_in.images()),
        np.load(DATA / "expected.npz"),
    )
    output = network(images[None])
    cameras, taps = output.cameras[0].numpy(), [tap[0] for tap in output.taps]
    points, point_confidence = network.point_head(taps)
    followed = network.track_head(taps, torch.from_numpy(stand_in.queries()))
    focals = np.array([266, 140]) / 2 / np.tan(cameras[:, [8, 7]] / 2)
    got = {
        "encoder": network.encode(images[:1]).flatten(1, 2),
        "tokens": output.tokens[0],
        "pose": cameras,
        "extrinsics": rigid_from_quaternion(cameras[:, :3], cameras[:, 3:7])[:, :3],
        "intrinsics": [[[fx, 0, 133], [0, fy, 70], [0, 0, 1]] for fx, fy in focals],
        "depth": output.depth[0, :, ::3, ::3],
        "confidence": output.confidence[0, :, ::3, ::3],
        "points": points[:, ::3, ::3],
        "point_confidence": point_confidence[:, ::3, ::3],
        "track_features": network.track_head.feature_extractor.features(taps)[:, :, ::9, ::11],
        "tracks": followed.positions,
        "visibility": followed.visibility,
        "track_confidence": followed.confidence,
    }
    assert {f"{width}.{name}" for name in got} == {name for name in expected if name.startswith(f"{width}.")}
    for name, value in got.items():
        wanted, tolerance = expected[f"{width}.{name}"], TOLERANCES.get(name, 1e-4)
        np.testing.assert_allclose(
            np.asarray(value).reshape(wanted.shape), wanted, atol=tolerance, rtol=0, err_msg=name
        )


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
def test_matches_the_authors_outputs(released, name):
    assert_matches(released / name, 128)


@pytest.mark.slow
def test_matches_the_authors_outputs_at_full_width(tmp_path):
    torch.save(released_state(1024), path := tmp_path / "model.pt")
    assert (
        replace(catalogue.find(path).config, point_head=False, track_width=0, trusted_cameras=False, licence="unknown")
        == PRESETS["vggt"]
    )
    assert_matches(path, 1024)
    path.unlink()


@pytest.mark.parametrize("size", [(10, 19), (28, 37), (37, 37), (50, 31)])
def test_the_position_table_is_resized_as_pytorch_would(size):
    table = torch.randn(1, 3, 37, 37, generator=torch.Generator().manual_seed(0))
    wanted = F.interpolate(table, size, mode="bicubic", antialias=True)
    np.testing.assert_allclose(bicubic(table, size), wanted, atol=2e-5)


def test_input_sizes_are_the_authors():
    sizes = [PRESETS["vggt"].input_size(*size) for size in ((640, 480), (1280, 720), (480, 640), (500, 500))]
    assert sizes == [(518, 392), (518, 294), (392, 518), (518, 518)]


def test_each_name_fetches_its_file_and_gives_its_licence(released, monkeypatch):
    asked = []
    monkeypatch.setattr(catalogue, "_download", lambda repository, name: asked.append(repository) or released / name)
    licences = [
        catalogue.find(model).config.licence for model in ("vggt-1b", "vggt-1b-commercial", released / "model.pt")
    ]
    assert licences == ["CC BY-NC 4.0", "VGGT License v1", "CC BY-NC 4.0"]
    assert asked == ["facebook/VGGT-1B", "facebook/VGGT-1B-Commercial"]


def test_a_file_short_of_its_depth_head_gets_one_line(tmp_path, refused):
    names = "aggregator.camera_token", "aggregator.patch_embed.pos_embed"
    save_file({name: torch.zeros(1, 128) for name in names}, path := tmp_path / "model.safetensors")
    assert "not a VGGT or VGGT-Ω checkpoint" in refused("build-engine", "--model", path)


@pytest.fixture(scope="module")
def small(released):
    """The same weights in our own format, at the resolution of the recorded images."""
    network = checkpoint.load(released / "model.pt")
    network.config = replace(network.config, resolution=266)
    checkpoint.save(network, path := released / "small.safetensors")
    return path


def test_the_python_calls_give_the_authors_tracks_and_points(small):
    network, expected = PointNetwork(small, "cpu"), np.load(DATA / "expected.npz")
    images = list((255 * stand_in.images()).round().astype(np.uint8).transpose(0, 2, 3, 1))
    tracks = network.track(images, stand_in.queries())
    np.testing.assert_allclose(tracks.positions, expected["128.tracks"][-1], atol=0.02)
    np.testing.assert_allclose(tracks.visibility, expected["128.visibility"], atol=0.01)
    np.testing.assert_allclose(network.point_maps(images).points[:, ::3, ::3], expected["128.points"], atol=0.02)
    larger = [cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC) for image in images]
    thrice = network.track(larger, 3 * stand_in.queries() + 1).positions
    np.testing.assert_allclose(thrice[0], 3 * stand_in.queries() + 1, atol=1e-3)
    np.testing.assert_allclose(thrice, 3 * tracks.positions + 1, atol=1)


def test_the_python_calls_refuse_what_they_cannot_do(small, tiny):
    with pytest.raises(OmegaError, match="no point and track heads"):
        PointNetwork(tiny["causal"])
    network, image = PointNetwork(small, "cpu"), np.zeros((140, 266, 3), np.uint8)
    for images, queries, words in [
        ([], [[1, 1]], "1 to 64 images"),
        ([image, image[1:]], [[1, 1]], "of one size"),
        ([image / 255], [[1, 1]], "uint8"),
        ([image[:100]], [[1, 1]], "crop them"),
        ([image], [1, 1], r"must be \(N, 2\)"),
        ([image], [[100, 200]], "inside the first image"),
        ([image], [[np.nan, 1]], "inside the first image"),
    ]:
        with pytest.raises(OmegaError, match=words):
            network.track(images, queries)


@pytest.fixture(scope="module")
def tiny_vggt(tmp_path_factory):
    """Random weights in the `released` layout, and in that of a `causal` student."""
    sizes = {"width": 32, "heads": 2, "encoder_blocks": 1, "rounds": 2, "camera_blocks": 1, "camera_heads": 2}
    sizes |= {"tap_rounds": (0, 0, 1, 1), "tap_channels": (8,) * 4, "dense_channels": 16, "resolution": 112}
    config, folder = (
        replace(PRESETS["vggt"], **sizes, point_head=True, licence="CC BY-NC 4.0"),
        tmp_path_factory.mktemp("tiny"),
    )
    for name, layout in {"released": config, "causal": config.as_all_register(causal=True)}.items():
        torch.manual_seed(0)
        network = Omega(layout)
        torch.nn.init.normal_(network.camera_head.branch[2].weight, std=0.02)
        checkpoint.save(network, folder / f"{name}.safetensors")
    return {path.stem: catalogue.find(path) for path in folder.iterdir()}


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    ("layout", "backend"),
    [
        ("released", "torch"),
        ("causal", "torch"),
        pytest.param("released", "onnxruntime", marks=pytest.mark.slow),
        pytest.param("causal", "onnxruntime", marks=pytest.mark.slow),
    ],
)
def test_cached_paths_equal_the_whole_window_pass(tiny_vggt, clip, layout, backend):
    source, settings = tiny_vggt[layout], Settings(backend=backend, device="cpu", precision="float32")
    opened = choice.open_backend(source, plan_for(source), settings, may_build=True)
    assert opened.name.startswith(backend)
    assert set(assert_agrees(opened, source, clip, 1e-5, count=10)) == {1, 2, 3, 4}


@pytest.mark.parametrize("layout", ["released", "causal"])
def test_narrowed_stages_stay_on_their_device_and_never_wait_for_it(tiny_vggt, layout):
    assert_capturable(tiny_vggt[layout])


@pytest.mark.slow
@pytest.mark.skipif(machine.tensorrt() is None, reason="needs TensorRT's bindings")
def test_tensorrt_builds_every_stage(tiny_vggt, tmp_path):
    assert_tensorrt_builds(tiny_vggt["released"], "bfloat16", tmp_path)


def test_the_node_serves_depth_and_four_registers(rig, tiny_vggt, clip):
    rig.up("depth/image", model=tiny_vggt["released"].path, backend="torch")
    rig.step(clip[1:4])
    assert list(rig.last("registers").shape) == [4, 64]
    assert np.isfinite(rig.last("registers").data).all()
    assert rig.last("depth/image").width == 112


@pytest.mark.parametrize("student", [["--causal"], ["--preset=small", "--sizes={resolution: 48, encoder_blocks: 1}"]])
def test_it_teaches_a_student_that_keeps_its_licence(tiny_vggt, tmp_path, omega, student):
    options = "--steps=2", "--batch=1", "--frames=2", "--validation-steps=1", "--no-checkpointing", *student
    teacher = tiny_vggt["released"].path
    assert omega("train", "distill", "--teacher", teacher, "--data=rendered", "--out", tmp_path, *options)[0] == 0
    config = checkpoint.load(tmp_path / "model.safetensors").config
    assert (config.licence, config.causal, config.point_head) == ("CC BY-NC 4.0", True, False)


@pytest.mark.slow
def test_its_labels_carry_its_licence(tiny_vggt, tmp_path, omega):
    """Random weights see nearly flat depth, which is all but right of a wall."""
    scene = places.empty_room(np.random.default_rng(0), (2, 4)).scene
    for row in scene.rows:
        row[[raycast.TILING, raycast.MIX]] = 1
    camera, origins = Pinhole(384, 288, 300.0, 300.0), np.linspace([0.3, -1.5, 1.3], [0.3, 1.5, 1.4], 60)
    poses = paths.looking(origins, paths.heading(np.zeros(len(origins))))
    raw = sequence.save_tum(tmp_path / "raw", camera, poses, sequence.film(scene, camera, poses))
    status, _, errors = omega("label", raw, "--out", tmp_path / "labels", "--model", tiny_vggt["released"].path)
    assert status == 0, errors
    assert json.loads((tmp_path / "labels/labels.json").read_text())["licence"] == "CC BY-NC 4.0"
