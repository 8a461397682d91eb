import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are shared out by running tests side by side
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"

SHARED = Path(os.environ.get("OMEGA_DATA", Path(__file__).parents[2] / "shared"))


def shared(name):
    """Real footage is not in the repository."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs {name} under OMEGA_DATA")
    return SHARED / name


UNIT = ("adjustment", "bags", "calibrations", "decoding", "geometry", "inputs", "scores", "window")
"""The test files that need no network, no node and no rendering."""


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in UNIT:
            item.add_marker("unit")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One for all the workers of a run, so that each engine is built and each scene is rendered once."""
    base = tmp_path_factory.getbasetemp()
    default = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    return Path(os.environ.setdefault("OMEGA_CACHE", str(default)))


@pytest.fixture(scope="session")
def engines(cache):
    """The default model's engines, built once by the real command."""
    subprocess.run([sys.executable, "-m", "omega_core", "build-engine"], check=True)


@pytest.fixture(scope="session")
def clip():
    from omega_core.demo import read_clip

    return read_clip()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Small random checkpoints: `causal`, and `mixed` with global attention, DINOv3's encoder and a text head."""
    import torch

    from omega_core.network.model import checkpoint
    from omega_core.network.model.config import PRESETS
    from omega_core.network.model.omega import Omega

    sizes = {"width": 32, "heads": 2, "encoder_blocks": 1, "rounds": 2, "camera_heads": 2, "dense_channels": 16}
    causal = replace(
        PRESETS["small"], **sizes, register_rounds=(0, 1), tap_rounds=(0, 0, 1, 1), tap_channels=(8,) * 4, resolution=80
    )
    mixed = replace(causal, causal=False, register_rounds=(0,), encoder="dinov3", text_blocks=1, text_width=24)
    paths = {}
    for name, config in {"causal": causal, "mixed": mixed}.items():
        torch.manual_seed(0)
        network = Omega(config)
        torch.nn.init.normal_(network.camera_head.branch[2].weight, std=0.05)
        torch.nn.init.normal_(network.dense_head.depth.weight, std=0.3)
        paths[name] = tmp_path_factory.mktemp("tiny") / f"{name}.safetensors"
        checkpoint.save(network, paths[name])
    return paths


@pytest.fixture
def omega(capsys):
    """Runs the command in this process, and gives its exit status, output and errors."""
    from omega_core.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(omega):
    """Runs the command, which must fail with one line. Gives that line."""

    def run(*arguments):
        status, _, errors = omega(*arguments)
        lines = [line for line in errors.splitlines() if line.startswith("omega: ")]
        assert status == 1
        assert len(lines) == 1
        assert errors.endswith(lines[0] + "\n")
        return lines[0]

    return run


@pytest.fixture
def rig(tmp_path, request):
    """Its parameter is the camera's QoS."""
    from tests.rig import Rig

    with Rig(getattr(request, "param", 10)) as rig:
        rig.folder = tmp_path
        yield rig
    assert "Traceback" not in (rig.logged() if hasattr(rig, "log") else "")
