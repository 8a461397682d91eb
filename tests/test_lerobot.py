"""Registers in a LeRobot dataset."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from omega_core import Frame, LiveRegisters, OmegaError, Reconstructor, RegisterExtractor, Settings
from omega_core.lerobot.feature import DEFAULT_NAME
from tests.files import contents
from tests.test_install import CORE

ROOT = Path(__file__).parents[1]
LENGTHS, FRONT, WRIST, DATA = (
    (9, 7, 8),
    "observation.images.front",
    "observation.images.wrist",
    "data/chunk-000/file-000.parquet",
)
LEROBOT = "lerobot[dataset,accelerate-dep]==0.7.1"


@pytest.fixture(scope="module")
def images(clip):
    return [cv2.resize(frame.image, (128, 96)) for frame in clip[: 4 * sum(LENGTHS) : 4]]


@pytest.fixture
def dataset(tmp_path, images):
    """Three episodes in one lossless video and one table, which holds a second camera's images, mirrored."""
    root, starts = tmp_path / "original", np.cumsum([0, *LENGTHS[:-1]])
    video, episodes = root / f"videos/{FRONT}/chunk-000/file-000.mp4", root / "meta/episodes/chunk-000/file-000.parquet"
    for path in (video, episodes, root / DATA):
        path.parent.mkdir(parents=True)
    with av.open(video, "w") as container:
        stream = container.add_stream("libx264rgb", 10, {"crf": "0", "g": "4"}, width=128, height=96, pix_fmt="rgb24")
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    rows = {
        "episode_index": np.repeat(range(3), LENGTHS),
        "timestamp": np.float32(np.concatenate([np.arange(length) / 10 for length in LENGTHS])),
        WRIST: [{"bytes": cv2.imencode(".png", image[:, ::-1, ::-1])[1].tobytes(), "path": ""} for image in images],
    }
    pq.write_table(pa.table(rows), root / DATA)
    places = {f"{kind}/{name}_index": [0] * 3 for kind in ("data", f"videos/{FRONT}") for name in ("chunk", "file")}
    about = {"episode_index": range(3), "length": LENGTHS, f"videos/{FRONT}/from_timestamp": starts / 10}
    pq.write_table(pa.table(about | places), episodes)
    pattern = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    info = {
        "codebase_version": "v3.0",
        "fps": 10,
        "total_episodes": 3,
        "features": {FRONT: {"dtype": "video"}, WRIST: {"dtype": "image"}},
    }
    paths = {"data_path": f"data/{pattern}.parquet", "video_path": f"videos/{{video_key}}/{pattern}.mp4"}
    (root / "meta/info.json").write_text(json.dumps(info | paths))
    return root


@pytest.fixture
def command(dataset, tiny, tmp_path):
    return (
        "registers",
        dataset,
        "--out",
        tmp_path / "copy",
        "--model",
        tiny["causal"],
        "--window",
        4,
        "--backend",
        "torch",
    )


def stored(folder):
    return np.array(pq.read_table(folder / DATA)[DEFAULT_NAME].to_pylist(), np.float32)


def test_each_episode_gets_the_pipelines_own_registers_and_a_robot_gets_them_again(
    dataset, command, images, tiny, omega, tmp_path
):
    before = contents(dataset)
    assert omega(*command)[0] == 0
    assert contents(dataset) == before
    values, live = stored(tmp_path / "copy"), LiveRegisters(tmp_path / "copy", backend="torch")
    pipeline = Reconstructor(Settings(tiny["causal"], "torch", window=4, window_rule="stamps"))
    live.observe({FRONT: images[0], WRIST: images[0]})
    live.reset()
    for step, (image, row) in enumerate(zip(images[9:16], values[9:16], strict=True)):
        want = pipeline.process(Frame(step * 10**8, image)).prediction.tokens[1:]
        np.testing.assert_array_equal(row.reshape(2, 16, -1)[0], want)
        observation = {FRONT: image, WRIST: image[:, ::-1].copy()}
        if step % 2:
            live.push(observation)
        else:
            np.testing.assert_array_equal(live.observe(observation)[DEFAULT_NAME], row)
    stats = json.loads((tmp_path / "copy/meta/stats.json").read_text())[DEFAULT_NAME]
    np.testing.assert_allclose([stats["mean"], stats["std"]], [values.mean(0), values.std(0)], atol=1e-5)
    with pytest.raises(OmegaError, match="use the same model"):
        LiveRegisters(tmp_path / "copy", model=tiny["mixed"])


def test_a_stopped_run_goes_on_where_it_was(command, omega, refused, tmp_path, monkeypatch):
    assert omega(*command, "--out", tmp_path / "whole", "--cameras", "front")[0] == 0
    calls, process = [], RegisterExtractor.process

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 20:
            signal.raise_signal(signal.SIGTERM)
        return process(*arguments)

    monkeypatch.setattr(RegisterExtractor, "process", counted)
    status, _, said = omega(*command, "--cameras", "front")
    assert (status, "2 of 3 are kept" in said, (tmp_path / "copy/meta/info.json").exists()) == (143, True, False)
    assert "another --out" in refused(*command, "--cameras", "wrist")
    assert [omega(*command, "--cameras", "front")[0] for _ in range(2)] == [0, 0]
    assert len(calls) == 20 + LENGTHS[2]
    assert contents(tmp_path / "copy") == contents(tmp_path / "whole")


def test_what_cannot_be_done_is_named(dataset, command, refused):
    assert f"cameras of {dataset}: {FRONT}, {WRIST}" in refused(*command, "--cameras", "top")
    assert "--feature" in refused(*command, "--feature", FRONT)
    assert "inside the dataset" in refused(*command, "--out", dataset / "more")
    assert "for one camera" in refused(*command, "--intrinsics", "100,100,64,48")
    next(dataset.rglob("*.mp4")).unlink()
    assert "file-000.mp4 is not in it" in refused(*command)
    (dataset / "meta/info.json").write_text('{"codebase_version": "v2.1"}')
    assert "convert it to v3.0" in refused(*command)


@pytest.mark.slow
def test_lerobot_loads_the_copy_and_trains_its_own_policy_which_then_drives(omega, tmp_path):
    """`OMEGA_LEROBOT` may name an environment that has LeRobot and our dependencies. Else one is made: 6 GB."""
    venv = Path(os.environ.get("OMEGA_LEROBOT", tmp_path / "venv"))
    if not venv.exists():
        if not (python := sys.executable if sys.version_info >= (3, 12) else shutil.which("python3.12")):
            pytest.skip("LeRobot needs Python 3.12")
        subprocess.run([python, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", LEROBOT, *CORE], check=True)

    def there(*arguments):
        own = {
            "PYTHONPATH": str(ROOT),
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(tmp_path / "hf"),
            "OMEGA_CACHE": str(tmp_path / "cache"),
        }
        done = subprocess.run(
            [venv / "bin/python", *arguments], env=os.environ | own, capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout + done.stderr

    there(ROOT / "tests/real_lerobot.py", "record", tmp_path)
    assert omega("registers", tmp_path / "original", "--out", tmp_path / "copy", "--backend", "torch")[0] == 0
    inputs = {"observation.state": {"type": "STATE", "shape": [2]}, DEFAULT_NAME: {"type": "ENV", "shape": [24576]}}
    policy = {
        "type": "act",
        "input_features": json.dumps(inputs),
        "push_to_hub": "false",
        "device": "cpu",
        "optimizer_lr": 1e-3,
    }
    policy |= {
        "chunk_size": 4,
        "n_action_steps": 2,
        "dim_model": 64,
        "dim_feedforward": 128,
        "n_encoder_layers": 1,
        "use_vae": "false",
    }
    options = {"dataset.repo_id": "local/copy", "dataset.root": tmp_path / "copy", "dataset.video_backend": "pyav"}
    options |= {
        "output_dir": tmp_path / "run",
        "steps": 100,
        "log_freq": 20,
        "batch_size": 8,
        "num_workers": 0,
        "trackio.enable": "false",
    }
    options |= {f"policy.{name}": value for name, value in policy.items()}
    said = there("-m", "lerobot.scripts.lerobot_train", *(f"--{name}={value}" for name, value in options.items()))
    print("losses:", losses := [float(loss) for loss in re.findall(r" loss:([\d.]+)", said)])
    assert losses[-1] < 0.5 * losses[0]
    there(ROOT / "tests/real_lerobot.py", "check", tmp_path)
