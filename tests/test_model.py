import os
import pickle
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from subprocess import run
from sys import executable

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from omega_core.demo import CLIP
from omega_core.geometry.transforms import rigid_from_quaternion
from omega_core.network import Network
from omega_core.network.model import catalogue, checkpoint
from omega_core.network.model.catalogue import Checkpoint
from omega_core.network.model.config import PRESETS, Config
from omega_core.network.model.omega import Omega
from omega_core.settings import Settings
from tests.conftest import shared
from tests.data import stand_in

DATA = Path(__file__).parent / "data"


def released_file(folder, width, text=True):
    rows = (line.split() for line in (DATA / f"tensors-{width}.txt").read_text().splitlines())
    shapes = {name: tuple(map(int, shape.split("x"))) for name, shape in rows if text or not name.startswith("text")}
    path = folder / ("vggt_omega_1b_256_text.pt" if text else "vggt_omega_1b_512.pt")
    torch.save({name: torch.from_numpy(stand_in.tensor(name, shape)) for name, shape in shapes.items()}, path)
    return path


@pytest.mark.parametrize("width", [128, pytest.param(1024, marks=pytest.mark.slow)])
@torch.no_grad()
def test_matches_the_authors_outputs(tmp_path, width):
    expected = np.load(DATA / "expected.npz")
    source = catalogue.find(released_file(tmp_path, width))
    assert source.config.resolution == 256
    assert source.config.trusted_cameras
    images = torch.from_numpy(stand_in.images())
    layouts = {
        "released": source.config,
        "all_register": source.config.as_all_register(),
        "all_global": replace(source.config, register_rounds=()),
    }
    for layout, config in layouts.items():
        network = checkpoint.load(source.path if layout == "released" else Checkpoint(source.path, config))
        output = network(images[None])
        cameras = output.cameras[0].numpy()
        got = {
            "pose": cameras,
            "extrinsics": rigid_from_quaternion(cameras[:, :3], cameras[:, 3:7])[:, :3],
            "depth": output.depth[0],
            "confidence": output.confidence[0],
            "tokens": output.tokens[0],
            "text": network.text_head(output.tokens)[0],
        }
        for name, value in got.items():
            np.testing.assert_allclose(value, expected[f"{width}.{layout}.{name}"], atol=1e-4, rtol=0, err_msg=name)
        focal = np.array([112, 80]) / 2 / np.tan(cameras[:, [8, 7]] / 2)
        np.testing.assert_allclose(focal, expected[f"{width}.{layout}.intrinsics"][:, [0, 1], [0, 1]], atol=1e-3)
    np.testing.assert_allclose(network.encode(images[:1]).flatten(1, 2), expected[f"{width}.encoder"], atol=1e-4)


@pytest.mark.parametrize("mode", ["full", "causal"])
@torch.no_grad()
def test_the_bundled_model_matches_its_recorded_outputs(mode):
    expected = np.load(shared("starter/expected.npz"))
    output = checkpoint.load()(torch.from_numpy(expected["images"]).permute(0, 3, 1, 2)[None] / 255, mode == "causal")
    for name, value in {
        "pose": output.cameras,
        "depth": output.depth,
        "confidence": output.confidence,
        "tokens": output.tokens,
    }.items():
        np.testing.assert_allclose(value[0], expected[f"{mode}.{name}"], atol=1e-4, rtol=1e-4)


def test_a_released_file_reconstructs_under_its_own_layout(tmp_path, omega):
    path = released_file(tmp_path, 128, text=False)
    assert catalogue.find(path).config.register_rounds == (2, 6, 9, 14, 20)
    import cv2

    cv2.imwrite(str(tmp_path / "one.png"), cv2.VideoCapture(str(CLIP)).read()[1])
    assert omega("reconstruct", tmp_path / "one.png", "--out", tmp_path, "--model", path, "--save", "depth")[0] == 0
    assert np.load(tmp_path / "depth/0.000000.npy").shape[1] > 512


def test_loading_a_model_does_not_import_the_compiler(tiny):
    """Any arithmetic on the meta device would, for 100 MB and two seconds of a first start."""
    program = "import sys; from omega_core.network.model.checkpoint import load; load(sys.argv[1]); print(*sys.modules)"
    modules = run([executable, "-c", program, tiny["mixed"]], capture_output=True, text=True, check=True).stdout.split()
    assert "torch._dynamo" not in modules


def test_input_sizes():
    assert Config().input_size(640, 480) == (592, 448)
    assert PRESETS["small"].input_size(480, 640) == (192, 256)
    assert Config().input_size(3000, 1000) == Config().input_size(2000, 1000)


@pytest.mark.parametrize(
    ("name", "billions"), [("small", 0.05), ("0.2b", 0.2), ("0.5b", 0.5), ("1b", 1.1), ("10b", 13)]
)
def test_presets_have_about_their_published_size(name, billions):
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in Omega(PRESETS[name]).parameters())
    assert 0.6 < count / 1e9 / billions < 1.3


def test_every_parameter_gets_a_gradient(tiny):
    network = checkpoint.load(tiny["mixed"])
    output = network(torch.rand(2, 3, 3, 32, 48))
    (
        output.cameras.sum() + output.depth.sum() + output.confidence.sum() + network.text_head(output.tokens)[0, 0]
    ).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def test_global_attention_cannot_be_causal():
    with pytest.raises(ValueError, match="all-register"):
        Config(causal=True)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("missing", "is not a file"),
        ("truncated", "damaged or incomplete"),
        ("foreign", "not an omega checkpoint"),
        ("newer", "upgrade omega_ros"),
        ("short of a tensor", "does not fit"),
        ("not finite", "not finite"),
    ],
)
def test_a_bad_checkpoint_gets_one_line(tmp_path, tiny, refused, fault, words):
    path, state = tmp_path / "bad.safetensors", load_file(tiny["causal"])
    metadata = {
        "format": "omega-checkpoint",
        "format_version": "1",
        "config": catalogue.find(tiny["causal"]).config.to_json(),
    }
    if fault == "truncated":
        path.write_bytes(tiny["causal"].read_bytes()[:-100])
    elif fault != "missing":
        state["encoder.norm.bias"][0] = np.nan if fault == "not finite" else 0
        if fault == "short of a tensor":
            del state["encoder.norm.bias"]
        save_file(
            state, path, None if fault == "foreign" else metadata | {"format_version": "3" if fault == "newer" else "1"}
        )
    assert words in refused("reconstruct", CLIP, "--out", tmp_path, "--model", path)


def zero_the_middle(path, count):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(count))


def test_zeroed_weights_and_an_edited_configuration_are_refused(tmp_path, tiny, refused):
    path = tmp_path / "bad.safetensors"
    path.write_bytes(tiny["causal"].read_bytes().replace(b'resolution\\": 80', b'resolution\\": 90'))
    assert "does not match its checksum" in refused("reconstruct", CLIP, "--out", tmp_path, "--model", path)
    path.write_bytes(tiny["causal"].read_bytes())
    zero_the_middle(path, 4096)
    assert "does not match its checksum" in refused("reconstruct", CLIP, "--out", tmp_path, "--model", path)


def test_the_bundled_weights_are_checked_and_keep_their_fingerprint(tmp_path, monkeypatch, refused):
    assert Network(Settings(backend="torch")).fingerprint == "2690a537834f66c9"
    monkeypatch.setattr(catalogue, "BUNDLED", Path(shutil.copy(catalogue.BUNDLED, tmp_path)))
    zero_the_middle(catalogue.BUNDLED, 4 << 20)
    assert "does not match its checksum" in refused("reconstruct", CLIP, "--out", tmp_path)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("write", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))])
def test_a_checkpoint_cannot_run_code(tmp_path, refused, write):
    write({"aggregator.camera_token": Payload(tmp_path / "ran")}, tmp_path / "vggt_omega_1b_512.pt")
    assert "not a plain state dict" in refused(
        "reconstruct", CLIP, "--out", tmp_path, "--model", tmp_path / "vggt_omega_1b_512.pt"
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [(403, "GatedRepo", "is gated: ask for access"), (404, "RepoNotFound", "could not download")],
)
def test_a_refusing_hub_gets_one_line(tmp_path, status, code, words):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        command = [
            executable,
            "-m",
            "omega_core",
            "reconstruct",
            CLIP,
            "--out",
            tmp_path,
            "--model",
            "vggt-omega-1b-512",
        ]
        done = run(command, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 1
    assert words in done.stderr
    assert done.stderr.count("\n") == 1
