"""A network that fails or lags, signals and kills, through the real node and command."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("omega_ros.msg")

from omega_ros.srv import MapFile
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.io import messages
from omega_core.io.messages import stamp_of
from omega_core.network.backends import choice
from omega_core.stamps import SECOND
from omega_ros.headers import time_message
from omega_ros.registers import to_array
from tests import worlds
from tests.rig import matrix
from tests.test_backends import Miscompiling

pytestmark = pytest.mark.usefixtures("engines")


FAULTS = Path(__file__).with_name("faults.py")


def test_a_window_of_nan_and_an_absurd_view_harm_nothing_else(rig):
    frames = [replace(frame, calibration=None) for frame in worlds.drive().frames[:12]]
    rig.up("pose", "pointcloud", "depth/camera_info", "depth/confidence", fault="nonsense")
    rig.hold(frames[0], lambda: rig.received["pose"])
    rig.spin(0.5)
    assert rig.call(Trigger, "reset").success
    rig.received.clear()
    for frame in frames:
        rig.send(frame)
        rig.wait(lambda frame=frame: frame.stamp in map(stamp_of, rig.received["pointcloud"]), "a cloud")
    rig.spin(0.2)
    assert [cloud.width > 0 for cloud in rig.received["pointcloud"]] == [True] * 5 + [False] + [True] * 6
    assert [stamp_of(message) for message in rig.received["registers"]] == [f.stamp for f in frames[:5] + frames[6:]]
    assert all(np.isfinite(to_array(message)).all() for message in rig.received["registers"])
    assert all(np.isfinite(matrix(message)).all() for message in rig.received["pose"])
    assert all(np.isfinite(messages.decode_depth(message)).all() for message in rig.received["depth/confidence"])
    assert all(150 < info.k[0] < 300 for info in rig.received["depth/camera_info"])
    assert "not finite" in rig.logged()


def test_neither_a_network_that_raises_nor_a_damaged_map_ends_the_node(rig):
    frames = worlds.drive().frames
    rig.up("pose", fault="raising")
    rig.step(frames[:3])
    rig.send(frames[3])
    rig.wait(lambda: "the network failed: CUDA error" in rig.last("status").reason, "the fault to be reported")
    assert rig.call(MapFile, "save_map").success
    data = bytearray((rig.folder / "maps/map.omap").read_bytes())
    data[data.rindex(b"PK\x01\x02") + 8] ^= 1  # the last part now claims to be encrypted
    (rig.folder / "maps/flipped.omap").write_bytes(data)
    assert "damaged" in rig.call(MapFile, "load_map", name="flipped").message
    assert not rig.call(MapFile, "save_map", name="n" * 300).success
    rig.step(frames[4:7])
    assert (rig.last("status").state, rig.last("status").epoch, len(rig.received["pose"])) == ("tracking", 0, 7)


def test_poses_go_on_while_a_map_is_being_saved(rig):
    frames = worlds.drive().frames
    rig.up("pose", fault="slow_disk")
    rig.step(frames[:3])
    client = rig.node.create_client(MapFile, "/omega/save_map")
    assert client.wait_for_service(60)
    answer = client.call_async(MapFile.Request())
    rig.wait(lambda: "waiting for the disk" in rig.logged(), "the save to begin")
    rig.step(frames[3:8])
    assert (len(rig.received["pose"]), answer.done()) == (8, False)
    rig.process.send_signal(signal.SIGUSR1)
    rig.wait(answer.done, "the save to end")
    assert answer.result().success


def test_a_slow_network_under_a_fast_clock_builds_no_queue_and_holds_up_nothing(rig):
    clock, frame = rig.node.create_publisher(Clock, "/clock", 10), worlds.drive().frames[0]
    rig.node.create_timer(0.001, lambda: clock.publish(Clock(clock=time_message(rig.now()))))
    rig.up("pose", "/diagnostics", fault="slow", use_sim_time=True)
    rig.hold(frame, lambda: len(rig.received["registers"]) > 1)
    rig.received.clear()
    rig.hold(frame, lambda: len(rig.received["registers"]) == 5)
    taken = [stamp_of(message) for message in rig.received["registers"]]
    assert min(np.diff(taken)) > SECOND // 2  # the newest frame each time, not the next one
    assert len(rig.received["pose"]) > 4 * len(taken)
    assert len(rig.received["/diagnostics"]) >= len(taken) - 1


def test_nothing_from_before_a_reset_is_published_after_it(rig):
    frames, resets = iter(worlds.drive().frames), {}
    rig.up("pose", "pointcloud")
    rig.step([next(frames)])
    for epoch in range(1, 16):
        rig.send(last := next(frames))  # the network is still on it when the reset comes
        rig.wait(lambda last=last: stamp_of(rig.last("status")) == last.stamp, "the frame's status")
        assert rig.call(Trigger, "reset").success
        resets[epoch] = last.stamp
        rig.step([first := next(frames)], settle=0)
        rig.wait(lambda first=first: stamp_of(rig.last("registers")) == first.stamp, "the epoch's first registers")
    epochs = [message.epoch for message in rig.received["registers"]]
    assert (epochs, epochs[-1]) == (sorted(epochs), 15)
    for message in rig.received["registers"]:
        assert message.window[0].sec * SECOND + message.window[0].nanosec > resets.get(message.epoch, 0)
    for topic in ("pose", "pointcloud"):
        assert (np.diff([stamp_of(message) for message in rig.received[topic]]) > 0).all()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_does_not_wait_for_inference(rig, number):
    rig.up(fault="endless")
    rig.hold(worlds.drive().frames[0], lambda: "inferring" in rig.logged())
    rig.process.send_signal(number)
    assert rig.process.wait(20) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_build_exits_cleanly(rig, clip, tiny, number, monkeypatch):
    import psutil

    monkeypatch.setenv("OMEGA_CACHE", str(rig.folder))
    rig.up(model=tiny["causal"])
    rig.hold(clip[0], lambda: rig.received["registers"])
    builders = psutil.Process(rig.process.pid).children()
    rig.play((Frame(rig.now(), frame.image, frame.calibration) for frame in clip[:5]), 30)
    rig.process.send_signal(number)
    assert rig.process.wait(20) == 0
    assert builders
    assert not any(builder.is_running() for builder in builders)


def test_a_signal_while_the_node_itself_builds_engines_exits_cleanly(rig, clip, monkeypatch):
    monkeypatch.setenv("OMEGA_CACHE", str(rig.folder))
    rig.up()
    rig.hold(clip[0], lambda: b"building" in (rig.folder / "node.log").read_bytes())
    rig.process.send_signal(signal.SIGINT)
    assert rig.process.wait(20) == 0
    assert b"Traceback" not in (rig.folder / "node.log").read_bytes()


def test_a_kill_during_save_map_leaves_the_old_map(rig):
    old = rig.folder / "maps/map.omap"
    old.parent.mkdir()
    old.write_bytes(b"the old map")
    rig.up(fault="kill_while_saving")
    rig.step(worlds.drive().frames[:3])
    with pytest.raises(OmegaError, match="gave up"):
        rig.call(MapFile, "save_map")
    assert (rig.process.returncode, old.read_bytes()) == (-signal.SIGKILL, b"the old map")


def test_a_kill_during_an_export_leaves_the_old_files(tmp_path, omega):
    footage, out = worlds.drive().pick(range(8)).save(tmp_path / "drive"), tmp_path / "out"
    arguments = ["reconstruct", footage, "--out", out, "--save", "depth,registers,tracks"]
    assert omega(*arguments)[0] == 0
    old = {path: path.read_bytes() for path in (out / "tracks.npz", out / "registers.omega", *out.glob("depth/*"))}
    killed = subprocess.run([sys.executable, FAULTS, "kill_while_saving", *arguments, "--camera-height", "0.8"])
    assert killed.returncode == -signal.SIGKILL
    assert {path: path.read_bytes() for path in old} == old


def test_a_killed_build_and_a_truncated_engine_are_rebuilt(tiny, tmp_path, omega, monkeypatch):
    monkeypatch.setenv("OMEGA_CACHE", str(tmp_path))
    arguments = ["build-engine", "--model", tiny["causal"], "--precision", "float32", "--device", "cpu"]
    assert subprocess.run([sys.executable, FAULTS, "kill_while_building", *arguments]).returncode == -signal.SIGKILL
    assert omega(*arguments)[2].count("building") == 3
    os.truncate(next(tmp_path.glob("fuse-*/*.data")), 1000)
    status, said, logged = omega(*arguments)
    assert (status, logged.count("building")) == (0, 1)
    assert "building onnxruntime cpu fuse" in logged
    assert "matches PyTorch" in said


def test_an_engine_that_is_finite_but_wrong_is_refused(tiny, tmp_path, omega, monkeypatch):
    monkeypatch.setattr(choice, "compiler", lambda settings: Miscompiling("int8", "float32"))
    footage = worlds.drive().pick(range(2)).save(tmp_path / "drive")
    logged = omega("reconstruct", footage, "--out", tmp_path, "--model", tiny["causal"], "--backend", "onnxruntime")[2]
    assert "falling back to PyTorch: onnxruntime cpu encode in float32 differs from PyTorch by" in logged
    assert json.loads((tmp_path / "report.json").read_text())["backend"].startswith("torch")
