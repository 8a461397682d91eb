"""Bags as recorders, power cuts and copying leave them."""

import os
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io.bags import PACKET_FIELDS, Bag
from omega_core.io.footage import Tally
from omega_core.io.messages import PACKET_TYPE
from omega_core.io.sources import open_footage
from omega_core.io.video import decode_packets
from tests.bags import encoded, write_bag
from tests.files import frames

LENS = Calibration(200, 200, 127.5, 95.5, size=(256, 192))
NOISE = np.random.default_rng(0).integers(0, 255, (30, 192, 256, 3), np.uint8)
FRAMES = [Frame(index * 10**8, image, LENS) for index, image in enumerate(NOISE)]


def assert_begins_the_recording(got, least=30):
    assert len(got) >= least
    for frame, want in zip(got, FRAMES, strict=False):
        assert (frame.stamp, frame.calibration) == (want.stamp + 5 * 10**9, LENS)
        np.testing.assert_array_equal(frame.image, want.image)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bag", {}),
        ("bag", {"mcap": True, "topics": ["/cam/image_raw/compressed"]}),
        ("bag", {"zstd": "FILE"}),
        ("bag", {"zstd": "MESSAGE", "mcap": True}),
        ("bag", {"topics": ["/depthai/rgb/image", "/depthai/depth/image"], "info": "/depthai/rgb/camera_info"}),
        ("old.bag", {}),
        ("old.bag", {"topics": ["cam/image_raw"]}),
        ("old.bag", {"topics": ["image_raw"], "info": "camera_info"}),
    ],
)
def test_a_bag_needs_no_metadata(tmp_path, name, options):
    assert_begins_the_recording(frames(bag := write_bag(tmp_path / name, FRAMES[:3], **options)), 3)
    if bag.is_dir():
        text = (bag / "metadata.yaml").read_text()
        (bag / "metadata.yaml").write_text(text.replace("identifier: sqlite3", "identifier: ''"))
        assert_begins_the_recording(frames(bag := bag.rename(tmp_path / "x.bag")), 3)
        (bag / "metadata.yaml").unlink()
        assert_begins_the_recording(frames(bag), 3)


def test_a_stray_file_is_no_part_of_a_finished_bag_and_a_missing_one_is_named(tmp_path):
    bag = write_bag(tmp_path / "bag", FRAMES[:3])
    shutil.copy(bag / "bag.db3", bag / "copy.db3")
    assert len(frames(bag)) == 3
    (bag / "metadata.yaml").write_text("rosbag2_bagfile_information: {relative_file_paths: [bag.db3, bag_1.db3]}")
    with pytest.raises(OmegaError, match=r"after frame 3 \(bag_1\.db3 is missing"):
        frames(bag)


def test_a_bag_with_two_cameras_asks_which(tmp_path):
    bag = write_bag(tmp_path / "bag", FRAMES[:2], ["/cam/left", "/cam/right"])
    with pytest.raises(OmegaError, match="--topic: /cam/left, /cam/right"):
        frames(bag)
    assert len(frames(bag, topic="cam/right")) == 2


def test_a_calibration_under_another_name_is_pointed_out(tmp_path):
    bag = write_bag(tmp_path / "bag", FRAMES[:2], info="/cam/color/camera_info")
    footage = open_footage(bag)
    assert [frame.calibration for frame in footage.frames] == [None, None]
    assert "no /cam/camera_info, only /cam/color/camera_info" in footage.tally.warnings[0]
    assert not open_footage(bag, LENS).tally.warnings


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("name", "mcap"), [("bag", False), ("bag", True), ("old.bag", False)])
def test_frames_are_recovered_after_a_power_loss(tmp_path, name, mcap, zeros):
    bag = write_bag(tmp_path / name, FRAMES, mcap=mcap)
    if bag.is_dir():
        (bag / "metadata.yaml").unlink()
    (file,) = bag.iterdir() if bag.is_dir() else [bag := bag.rename(tmp_path / "old.bag.active")]
    size = file.stat().st_size
    os.truncate(file, int(0.82 * size) // 4096 * 4096)
    os.truncate(file, size if zeros else file.stat().st_size)
    footage = open_footage(bag)
    got = list(footage.frames)
    assert_begins_the_recording(got, 16 if mcap else 22)  # an MCAP's last chunk is lost
    assert f"{len(got)} frames were recovered" in footage.tally.warnings[0]


def test_messages_still_in_the_journal_are_read_and_the_bag_is_untouched(tmp_path):
    bag = write_bag(tmp_path / "bag", FRAMES[:6])
    (bag / "metadata.yaml").unlink()
    database = sqlite3.connect(bag / "bag.db3", isolation_level=None)
    last = database.execute("SELECT * FROM messages WHERE id > 4").fetchall()
    database.executescript("DELETE FROM messages WHERE id > 4; PRAGMA journal_mode = WAL")
    database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", last)
    left = shutil.copytree(bag, tmp_path / "left")
    database.close()
    before = {file: file.read_bytes() for file in left.iterdir()}
    assert_begins_the_recording(frames(left), 6)
    assert {file: file.read_bytes() for file in left.iterdir()} == before


@pytest.mark.parametrize("options", [{}, {"mcap": True}, {"mcap": True, "zstd": "FILE"}])
def test_a_partial_copy_gives_what_it_has_and_fails(tmp_path, options):
    bag, got = write_bag(tmp_path / "bag", FRAMES, **options), []
    os.truncate(file := next(bag.glob("bag.*")), int(0.8 * file.stat().st_size))
    with pytest.raises(OmegaError, match="cut short or damaged after frame"):
        got.extend(open_footage(bag).frames)
    assert_begins_the_recording(got, 16)


def test_service_events_and_foreign_channels_are_in_nobodys_way(tmp_path):
    source = write_bag(tmp_path / "bag", FRAMES[:3], mcap=True) / "bag.mcap"
    with source.open("rb") as old, (tmp_path / "mixed.mcap").open("wb") as new:
        (writer := Writer(new)).start("ros2")
        for topic, kind, encoding, definition in [
            ("/reset/_service_event", "std_srvs/srv/Trigger_Event", "ros2msg", b"---\nbool success\nstring message"),
            ("/odd", "odd/msg/Odd", "unknown", b""),
        ]:
            writer.add_message(
                writer.register_channel(topic, "cdr", writer.register_schema(kind, encoding, definition)), 1, b"?", 1
            )
        for schema, channel, message in make_reader(old).iter_messages():
            own = writer.register_channel(channel.topic, "cdr", writer.register_schema(schema.name, "ros2msg", b""))
            writer.add_message(own, message.log_time, message.data, message.log_time)
        writer.finish()
    assert_begins_the_recording(frames(tmp_path / "mixed.mcap"), 3)


def test_a_compressed_bag_is_unpacked_once(tmp_path, monkeypatch):
    bag, made = write_bag(tmp_path / "bag", FRAMES[:3], zstd="FILE"), []
    real = zstandard.ZstdDecompressor
    monkeypatch.setattr(zstandard, "ZstdDecompressor", lambda: made.append(1) or real())
    assert (len(frames(bag)), Bag(bag).camera_frame(None), len(made)) == (3, "camera", 1)


def test_a_calibration_that_is_given_stands_in_for_a_bad_camera_info(tmp_path):
    bag = write_bag(tmp_path / "bag", [replace(frame, calibration=replace(LENS, cx=60, cy=45)) for frame in FRAMES[:2]])
    with pytest.raises(OmegaError, match="give --camera or --intrinsics: principal point"):
        frames(bag)
    assert_begins_the_recording(frames(bag, calibration=LENS), 2)


@pytest.mark.parametrize(
    ("kind", "encoder", "name"),
    [
        ("sensor_msgs/msg/CompressedImage", "libx264", "h264"),
        (PACKET_TYPE, "libx264", "libx264"),
        (PACKET_TYPE, "libx265", "hevc;yuv420p;bgr8;bgr8"),
    ],
)
def test_video_packets_give_each_frame_its_own_stamp(tmp_path, kind, encoder, name):
    """With B-frames, in a recording that began between two key frames."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(PACKET_FIELDS, PACKET_TYPE))
    with rosbag2.Writer(tmp_path / "bag", version=8) as bag:
        connection = bag.add_connection("/cam/image_raw/ffmpeg", kind, typestore=store)
        for order, packet in enumerate(encoded(numbered(30), encoder, "keyint=10:bframes=2")[3:]):
            header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](1, packet.pts), "")
            fields = (128, 96, name, packet.pts, 0, False) if kind == PACKET_TYPE else (name,)
            message = store.types[kind](header, *fields, np.frombuffer(bytes(packet), np.uint8))
            bag.write(connection, order, store.serialize_cdr(message, kind))
    footage = open_footage(tmp_path / "bag")
    got = [(frame.stamp - 10**9, round(frame.image[4:12, 4:12].mean() / 8)) for frame in footage.frames]
    assert (got, footage.tally.unreadable) == ([(index, index) for index in range(10, 30)], 7)


def numbered(count):
    """A pattern that slides, with each picture's number in its corner."""
    pattern = NOISE[0, :12, :30].repeat(8, 0).repeat(8, 1)
    images = [pattern[:, index : index + 128].copy() for index in range(count)]
    for index, image in enumerate(images):
        image[:16, :16] = 8 * (index % 32)
    return images


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("h264", "bframes=0:cabac=0:8x8dct=0:weightp=0"),
        ("h264", "bframes=0:slices=3:cqm4=" + ",".join(map(str, range(10, 26)))),
        ("h264", "bframes=3:b-adapt=0"),
        ("hevc", "bframes=0"),
    ],
)
def test_no_picture_is_smeared_by_a_lost_packet(codec, options):
    packets = encoded(numbered(90), "libx264" if codec == "h264" else "libx265", f"keyint=40:{options}")

    def decoded(lost):
        kept = ((packet.pts, bytes(packet)) for order, packet in enumerate(packets) if order not in lost)
        return {frame.stamp: frame.image.tobytes() for frame in decode_packets(codec, kept, Tally(None))}

    assert len(whole := decoded(())) == 90
    for lost in [(5,), (17, 18, 19), (40,), (39, 40, 41)]:
        got = decoded(lost)
        assert [stamp for stamp in got if got[stamp] != whole[stamp]] == []
        assert {packet.pts for packet in packets[: lost[0]] + packets[80:]} <= set(got)
