"""Damaged and inflated files are read or refused in one line, within caps on memory and processor time.

To add a reader, add a row to `READERS`. `OMEGA_FUZZ_ROUNDS` makes the search longer.
"""

import os
import re
import resource
import shutil
import signal
import zlib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import torch

from omega_core.errors import OmegaError
from omega_core.io import tables
from omega_core.io.calibration import read_calibration
from omega_core.io.images import read_image
from omega_core.io.registers import RegisterWriter, read_registers
from omega_core.map import file as map_file
from omega_core.network.model import checkpoint
from omega_core.settings import Settings
from tests.files import ECHOED, YAML
from tests.test_calibrations import FORMS
from training.adapters.policy.model import Policy, PolicyConfig

ROUNDS = int(os.environ.get("OMEGA_FUZZ_ROUNDS", "60"))
MOST_BYTES, MOST_SECONDS = 1 << 30, 30
"""For one file, on top of what the process already has."""
FORMAT_1 = Path(__file__).parent / "data/format-1"
NUMBERS = b"0 -1 1.5 99999 999999999 1000000000000 1e999 1e-99999999999999999999 .inf nan null true [] {}".split()
NUMBERS += [b"9" * 400, b"[" * 1500]


@dataclass
class Reader:
    name: str
    """Of the file."""
    write: Callable[[Path], object]
    read: Callable[[Path], object]
    checksummed: bool = False
    """Whether every change of a byte must be refused."""


def text(content):
    return lambda path: path.write_text(content)


def of_format_1(path):
    shutil.copyfile(FORMAT_1 / path.name, path)


def write_registers(path):
    with path.open("wb") as file:
        writer = RegisterWriter(file, Settings())
        for stamp in range(3):
            writer.add(np.full((17, 4), stamp, np.float32), [stamp], True, 0, "own")


def write_checkpoint(path):
    checkpoint.save(checkpoint.load(FORMAT_1 / "tiny.safetensors"), path)


def write_policy(path):
    torch.manual_seed(0)
    Policy(PolicyConfig("own", 8, 2, 16, 1)).save(path)


def write_policy_1(path):
    write_policy(path)
    path.write_bytes(path.read_bytes().replace(b'version":"2"', b'version":"1"').replace(b"sha256", b"unused"))


def write_map(path):
    map_file.save(*map_file.load(FORMAT_1 / path.name), path)


def write_image(path):
    cv2.imwrite(str(path), np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1))


READERS = {
    "registers": Reader("registers.omega", write_registers, read_registers, checksummed=True),
    "registers 1": Reader("registers.omega", of_format_1, read_registers),
    "checkpoint": Reader("tiny.safetensors", write_checkpoint, checkpoint.load, checksummed=True),
    "checkpoint 1": Reader("tiny.safetensors", of_format_1, checkpoint.load),
    "policy": Reader("policy", write_policy, Policy.load, checksummed=True),
    "policy 1": Reader("policy", write_policy_1, Policy.load),
    "map": Reader("map.omap", write_map, map_file.load),
    "map 1": Reader("map.omap", of_format_1, map_file.load),
    "listing": Reader("rgb.txt", text("# stamp file\n1.5 rgb/a.png\n1.6 rgb/b.png\n"), tables.read_listing),
    "trajectory": Reader("poses.txt", text("1.5 1 2 3 0 0 0 1\n2 1 2 4 0 0 1 0\n"), tables.read_trajectory),
    "intrinsics": Reader("intrinsics.txt", text("517.3 516.5 318.6 255.3 640 480\n"), read_calibration),
    "calibration": Reader("camera.yaml", text(YAML), read_calibration),
    "camera info": Reader("camera.yaml", text("binning_x: 1\nroi:\n  width: 0\n" + ECHOED), read_calibration),
    **{form: Reader("camera", text(FORMS[form][0]), read_calibration) for form in ("kalibr", "orb-slam 3", "ost")},
    "heic": Reader(
        "tiled.heic", lambda path: shutil.copy(Path(__file__).with_name("pictures") / path.name, path), read_image
    ),
    **{suffix: Reader(f"image.{suffix}", write_image, read_image) for suffix in ("jpg", "png", "tif", "bmp", "ppm")},
}


def somewhere(data, rng):
    """Mostly near either end, where formats describe themselves."""
    offset = int(len(data) ** rng.random()) - 1
    return [offset, len(data) - 1 - offset, int(rng.integers(len(data)))][rng.integers(3)]


def flipped(data, rng):
    at = somewhere(data, rng)
    return data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]


def overwritten(data, rng):
    at, count = somewhere(data, rng), 1 << int(rng.integers(8))
    patch = [bytes(count), b"\xff" * count, b"\x7f" * count, rng.bytes(count)][rng.integers(4)]
    return (data[:at] + patch + data[at + count :])[: len(data)]


def cut(data, rng):
    return data[: somewhere(data, rng)]


def inflated(data, rng):
    """One of the first numbers written in the file, with a safetensors header's length kept right."""
    numbers = list(re.finditer(rb"(?<=[ (\[:,\n])\d+(\.\d+)?|^\d+", data))[:40]
    if not numbers:
        return overwritten(data, rng)
    start, end = numbers[rng.integers(len(numbers))].span()
    changed = data[:start] + NUMBERS[rng.integers(len(NUMBERS))] + data[end:]
    if data[8:10] == b'{"':
        return (int.from_bytes(data[:8], "little") + len(changed) - len(data)).to_bytes(8, "little") + changed[8:]
    return changed


class TookTooLong(BaseException):
    """No reader catches this."""


@contextmanager
def capped():
    def give_up(*_):
        raise TookTooLong

    limits, handler = resource.getrlimit(resource.RLIMIT_DATA), signal.signal(signal.SIGPROF, give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + MOST_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)


def is_refused(reader, path):
    try:
        with capped():
            reader.read(path)
    except OmegaError as error:
        assert "\n" not in str(error)
        assert not isinstance(error.__cause__, MemoryError)
        return True
    return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, name):
    """After a failure, the file at fault is the one left in `tmp_path`."""
    reader, rng = READERS[name], np.random.default_rng(zlib.crc32(name.encode()))
    reader.write(path := tmp_path / reader.name)
    reader.read(path)
    sound, refusals = path.read_bytes(), 0
    os.truncate(path, 8 << 30)  # a hole, which takes no room
    assert is_refused(reader, path) or not reader.checksummed
    for index in range(ROUNDS):
        damage = (flipped, inflated, overwritten, inflated, cut)[index % 5]
        path.unlink()
        path.write_bytes(data := damage(sound, rng))
        refusals += (refused := is_refused(reader, path))
        assert refused or not reader.checksummed or sound.startswith(data)
    assert refusals > 0
