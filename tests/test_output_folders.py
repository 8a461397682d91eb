"""A command replaces only what an earlier run wrote, and neither a fault nor a signal loses a result."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import cv2
import pytest

from omega_core.errors import OmegaError
from omega_core.io.owned import LEDGER, OwnedFolder
from omega_core.io.registers import read_registers
from omega_core.io.tables import read_trajectory
from omega_core.offline import outputs
from omega_core.reconstructor import Reconstructor
from tests.bags import write_bag
from tests.files import contents, write_video

EVERYTHING = "--save", "depth,registers,colmap,tracks,map"
ALWAYS = {LEDGER, "cloud.ply", "report.html", "report.json", "trajectory.txt", "trajectory_final.txt"}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def sequence(tmp_path_factory, clip):
    folder = tmp_path_factory.mktemp("sequence")
    for index, frame in enumerate(clip[:18:3]):
        cv2.imwrite(str(folder / f"{index}.png"), cv2.resize(frame.image, (256, 192), interpolation=cv2.INTER_AREA))
    put(folder / "rgb.txt", "".join(f"1.{index} {index}.png\n" for index in range(6)))
    return folder


@pytest.fixture(scope="module")
def command(sequence, tiny):
    def arguments(out, *options, footage=sequence):
        return ["reconstruct", footage, "--out", out, "--model", tiny["causal"], "--backend", "torch", *options]

    return arguments


@pytest.fixture(scope="module")
def first_result(tmp_path_factory, command):
    from omega_core.cli.main import main

    folder = tmp_path_factory.mktemp("result")
    assert main(list(map(str, command(folder, *EVERYTHING)))) == 0
    assert {"depth", "colmap", "map.omap", "tracks.npz", "registers.omega"} < {path.name for path in folder.iterdir()}
    return folder


@pytest.fixture(params=["with a ledger", "of release 0.1.0"])
def out(request, first_result, tmp_path):
    """Holds a good result."""
    folder = shutil.copytree(first_result, tmp_path / "out")
    if request.param != "with a ledger":
        (folder / LEDGER).unlink(missing_ok=True)
    return folder


@pytest.mark.parametrize("name", ["depth/1.png", "colmap/database.db", "cloud_2.ply", "report.json", "map.omap"])
def test_other_files_under_our_names_are_refused_at_once(tmp_path, command, refused, name):
    put(tmp_path / name)
    assert f"{name} is in the way" in refused(*command(tmp_path, *EVERYTHING))
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("name", ["depth/mine.npy", "colmap/sparse/0/cameras.bin", "cloud.ply", "depth/1.000000.npy"])
def test_a_file_added_to_a_result_or_edited_is_the_users(out, command, refused, name):
    put(out / name)
    before = contents(out)
    assert f"{name} is in the way" in refused(*command(out, *EVERYTHING))
    assert contents(out) == before


def test_a_good_run_leaves_nothing_stale_and_everything_of_the_users(out, command, omega):
    assert omega(*command(out, *EVERYTHING))[0] == 0
    mine = {"actions.txt", "depth/mine.npy", "mesh.ply", "cloud_cleaned.ply"}
    for name in mine:
        put(out / name)
    assert omega(*command(out))[0] == 0
    assert set(contents(out)) == ALWAYS | mine
    assert not (out / "colmap").exists()


def test_a_map_saved_later_into_a_folder_with_no_ledger_stays(first_result, tmp_path, command, omega):
    out = shutil.copytree(first_result, tmp_path / "out", ignore=shutil.ignore_patterns(LEDGER))
    os.utime(out / "map.omap", (0, (out / "report.json").stat().st_mtime + 3600))
    assert omega(*command(out))[0] == 0
    assert set(contents(out)) == ALWAYS | {"map.omap"}


def test_a_run_does_not_replace_its_own_input(out, command, refused):
    assert "part of the result" in refused(*command(out, footage=out / "colmap/images"))


def test_a_failed_run_leaves_the_result(out, tmp_path, command, refused, clip):
    before = contents(out)
    assert "principal point" in refused(*command(out, *EVERYTHING, "--intrinsics", "5,5,3,2"))
    assert contents(out) == before
    cv2.imwrite(str(tmp_path / "dark.png"), 0 * clip[0].image)
    assert "no frame could be placed" in refused(*command(out, *EVERYTHING, footage=tmp_path / "dark.png"))
    assert all(contents(out)[name] == before[name] for name in before if name != LEDGER)


def test_a_failed_export_loses_neither_result(out, command, refused, monkeypatch):
    def fail(piece, path):
        raise OmegaError("no tracks")

    before = (out / "tracks.npz").read_bytes()
    monkeypatch.setitem(outputs.EXPORTS, "tracks", ("tracks.npz", fail))
    assert "no tracks" in refused(*command(out, "--save", "tracks"))
    assert (out / "tracks.npz").read_bytes() == before
    assert len(read_trajectory(out / "incomplete-1/trajectory.txt")[0]) == 6


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_its_frame_and_loses_neither_result(tmp_path, command, omega, monkeypatch, number):
    track = Reconstructor.track

    def signalled(reconstructor, frame):
        if frame.stamp == 1_200_000_000:
            signal.raise_signal(number), signal.raise_signal(number)
        return track(reconstructor, frame)

    with monkeypatch.context() as patch:
        patch.setattr(Reconstructor, "track", signalled)
        for folder in (tmp_path, tmp_path / "incomplete-1", tmp_path / "incomplete-2"):
            status, said, _ = omega(*command(tmp_path, "--save", "registers"))
            assert status == 128 + number
            assert said.startswith("placed 3 of 6 frames")
            assert said.endswith(f"3 not reached): see {folder / 'report.html'}\n")
            assert len(read_registers(folder / "registers.omega").records) == 3
    assert omega(*command(tmp_path))[0] == 0
    assert {path.name for path in tmp_path.iterdir()} == ALWAYS


def test_what_appears_during_a_run_is_kept_and_so_is_the_run(tmp_path):
    put(tmp_path / ".omega-scratch-of-a-killed-run/lock", "")
    with OwnedFolder(tmp_path, ["cloud.ply"]) as folder, OwnedFolder(tmp_path, []) as other:
        put(folder.scratch / "cloud.ply", "ours")
        put(tmp_path / "cloud.ply")
        folder.commit()
        assert other.scratch.exists()
    assert contents(tmp_path) | {LEDGER: b""} == {"cloud.ply": b"mine", "new-1/cloud.ply": b"ours", LEDGER: b""}


def test_nothing_behind_a_link_is_removed(out, tmp_path, command, omega, refused):
    (out / "depth").symlink_to((out / "depth").rename(tmp_path / "moved"))
    assert "depth is in the way" in refused(*command(out, "--save", "depth"))
    assert omega(*command(out))[0] == 0
    assert len(contents(tmp_path / "moved")) == 6


def test_the_demo_refuses_too(tmp_path, refused):
    pytest.importorskip("omega_ros.msg")
    put(tmp_path / "report.html")
    assert "in the way" in refused("demo", "--out", tmp_path)


def test_a_calibration_that_may_be_for_another_size_is_named_in_the_report(tmp_path, command, omega):
    status, _, warned = omega(*command(tmp_path, "--intrinsics", "200,200,96,96"))
    (warning,) = json.loads((tmp_path / "report.json").read_text())["warnings"]
    assert (status, warning in warned, "about 192x192, not 256x192" in warning) == (0, True, True)


def test_the_closing_line_accounts_for_every_frame(tmp_path, sequence, command, omega):
    folder = shutil.copytree(sequence, tmp_path / "sequence")
    put(folder / "rgb.txt", (folder / "rgb.txt").read_text() + "1.5 5.png\n1.6 broken.png\n1.7 dark.png\n")
    put(folder / "broken.png")
    cv2.imwrite(str(folder / "dark.png"), 0 * cv2.imread(str(folder / "0.png")))
    status, said, _ = omega(*command(tmp_path, footage=folder))
    account = json.loads((tmp_path / "report.json").read_text())["input_frames"]
    assert (status, sum(account.values()), account["tracking"] + account["degraded"]) == (0, 9, 6)
    assert said.startswith("placed 6 of 9 frames")
    assert "1 lost, 1 dropped for their stamps or calibration, 1 unreadable or missing)" in said


@pytest.mark.parametrize("kind", ["photographs", "bag", "video"])
def test_unreadable_frames_are_counted_in_every_kind_of_input(tmp_path, sequence, command, omega, clip, kind):
    if kind == "photographs":
        footage = shutil.copytree(sequence, tmp_path / kind, ignore=shutil.ignore_patterns("rgb.txt"))
        put(footage / "1.png")
        os.truncate(footage / "2.png", 2000)
    elif kind == "bag":
        footage = write_bag(tmp_path / kind, [*clip[:4], *(replace(f, image=f.image[:9]) for f in clip[4:6])])
    else:
        footage = write_video(tmp_path / "cut.mkv", 6)
        os.truncate(footage, footage.stat().st_size - 80)
    status, said, _ = omega(*command(tmp_path / "out", footage=footage))
    seen = len(json.loads((tmp_path / "out/report.json").read_text())["frames"])
    assert (status, 0 < seen < 6) == (kind == "video", True)
    assert " of 6 frames" in said
    assert f" {6 - seen} unreadable or missing)" in said


SMALL_DISKS = """
import json, subprocess, sys
from omega_core.cli.main import main
for disk, arguments in json.loads(sys.argv[1]):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32k", "tmpfs", disk], check=True)
    print(main(arguments))
"""


def test_a_full_disk_is_called_that(tmp_path, command, sequence, tiny):
    """NumPy, Python and safetensors each report it in their own way."""
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", tmp_path]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    train = "train", "self-supervised", "--model", tiny["causal"], "--data", sequence, "--steps=1", "--frames=2"
    runs = [
        command(tmp_path, "--save", "depth"),
        command(tmp_path),
        [*train, "--validation-steps=1", "--out", tmp_path],
    ]
    plan = json.dumps([[tmp_path, arguments] for arguments in runs], default=str)
    done = subprocess.run(["unshare", "-rm", sys.executable, "-c", SMALL_DISKS, plan], capture_output=True, text=True)
    assert done.stdout.split() == ["1"] * 3, done.stderr
    assert done.stderr.count(f"omega: the disk is full: there is no room for {tmp_path}\n") == 3, done.stderr
    assert "Traceback" not in done.stderr
