"""Files as people keep them give the same frames and numbers as clean ones."""

import os
import shutil
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from omega_core.demo import CLIP
from omega_core.errors import OmegaError
from omega_core.io import tables
from omega_core.io.calibration import parse_intrinsics
from omega_core.io.exif import lens_of
from omega_core.io.sources import open_footage
from tests.charts import CHART, COLOURS
from tests.files import SAVED, frames, keep_as_people_do, write_phone_video, write_video


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("separator", [" ", ",", ", ", "\t", ";"])
@pytest.mark.parametrize("heading", ["# stamp", "stamp"])
def test_tum_tables(tmp_path, saved, separator, heading):
    def write(*rows):
        (tmp_path / "table.txt").write_bytes(SAVED[saved]("".join(separator.join(row) + "\n" for row in rows)).encode())
        return tmp_path / "table.txt"

    listing = tables.read_listing(
        write([heading, "file"], ["1305031102.211214", "rgb/b 1.png"], ["1305031102.175304", "rgb/a.png"])
    )
    assert listing == [(1305031102175304000, tmp_path / "rgb/a.png"), (1305031102211214000, tmp_path / "rgb/b 1.png")]
    stamps, poses = tables.read_trajectory(write([heading, "x"], ["1.5", "1", "2", "3", "0", "0", "1", "0"]))
    assert tables.pose_line(int(stamps[0]), poses[0]).split()[:4] == ["1.500000", "1.0000000", "2.0000000", "3.0000000"]


@pytest.mark.parametrize(
    ("line", "words"),
    [("1 2 3", "line 2: expected 8"), ("1 0 0 0 0 0 0 0", "quaternion"), ("1e18 0 0 0 0 0 0 1", "not in seconds")],
)
def test_a_bad_trajectory_names_its_line(tmp_path, line, words):
    (tmp_path / "poses.txt").write_text(f"0 0 0 0 0 0 0 1\n{line}\n")
    with pytest.raises(OmegaError, match=words):
        tables.read_trajectory(tmp_path / "poses.txt")


@pytest.mark.parametrize(
    ("line", "words"), [("1,5;0,25;-0,5", "decimal point"), ("1,5 0,25", "decimal point"), ("#DIV/0!,2", "#DIV/0!")]
)
def test_what_a_spreadsheet_leaves_is_not_misread(tmp_path, line, words):
    (tmp_path / "actions.txt").write_text(f"# stamp\n{line}\n")
    with pytest.raises(OmegaError, match=f"line 2: .*{words}"):
        tables.read_series(tmp_path / "actions.txt")


def test_an_empty_list_of_depth_hints_is_refused(tmp_path, refused):
    (tmp_path / "depth.txt").touch()
    assert "lists no images" in refused("reconstruct", CLIP, "--out", tmp_path, "--depth-hint", tmp_path / "depth.txt")


def test_photos_as_people_keep_them(tmp_path, clip):
    clean = [frame.image for frame in clip[::30]]
    keep_as_people_do(tmp_path, clean)
    clean[4] = cv2.cvtColor(clean[4], cv2.COLOR_RGB2GRAY)[..., None]
    for frame, want in zip(frames(tmp_path), clean, strict=True):
        assert np.abs(frame.image.astype(int) - want).mean() < 1.5


def test_one_portrait_image_does_not_crop_the_others(tmp_path, clip):
    for name in "ac":
        Image.fromarray(clip[0].image).save(tmp_path / f"{name}.png")
    Image.fromarray(np.pad(clip[0].image[:, 80:-80], ((80, 80), (0, 0), (0, 0)))).save(tmp_path / "b.png")
    landscape, portrait, _ = (frame.image for frame in frames(tmp_path))
    np.testing.assert_array_equal(landscape, clip[0].image)
    np.testing.assert_array_equal(portrait[:, 80:-80], landscape[:, 80:-80])


def test_files_named_by_time_sort_as_numbers(tmp_path):
    for shade, name in enumerate(["9.5", "10.25", "10.3"]):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((64, 64), shade, np.uint8))
    assert [frame.image.max() for frame in frames(tmp_path)] == [0, 1, 2]


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_phone_video_is_turned_upright(tmp_path, clip, degrees):
    video = write_phone_video(tmp_path / "phone.mp4", [clip[0].image], degrees)
    assert np.abs(frames(video)[0].image.astype(int) - clip[0].image).mean() < 4


def test_video_stamps_are_presentation_times():
    assert [frame.stamp for frame in frames(CLIP)[:3]] == [0, 33_333_000, 66_667_000]


@pytest.mark.parametrize("suffix", ["avi", "asf", "mp4", "mkv", "ts", "flv", "h264"])
def test_b_frames_come_in_order_from_every_container(tmp_path, suffix):
    got = frames(write_video(tmp_path / f"video.{suffix}"))
    assert [round(frame.image[4:12, 4:12].mean() / 6) for frame in got] == list(range(40))
    np.testing.assert_allclose(np.diff([frame.stamp for frame in got]), 1e9 / 30, atol=1.1e6)


@pytest.mark.parametrize("share", [0.7, 0.9, 0.99])
@pytest.mark.parametrize(("suffix", "options"), [("mp4", {"movflags": "faststart"}), ("mkv", {}), ("avi", {})])
def test_a_cut_video_gives_what_it_has_and_says_what_it_lacks(tmp_path, suffix, options, share):
    path, got = write_video(tmp_path / f"video.{suffix}", **options), []
    with av.open(path) as container:
        end = max(packet.pos + packet.size for packet in container.demux() if packet.size)
    os.truncate(path, int(share * end))
    footage = open_footage(path)
    with pytest.raises(OmegaError, match=r"(cut short|damaged) after frame"):
        got.extend(footage.frames)
    assert 0 < len(got) < 40
    assert (footage.tally.total, footage.tally.unreadable) == (40, 40 - len(got))


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("longer sound.mkv", {"sound": 3}, 40),
        ("live.mkv", {"live": "1"}, 40),
        ("skipped frames.avi", {"ticks": [*range(10), *range(20, 30)], "codec": "mpeg4"}, 20),
        ("varying rate.mp4", {"ticks": [*range(10), *range(20, 90, 7)]}, 20),
        ("trimmed by an edit list.mp4", {"ticks": range(-15, 25)}, 25),
        ("fragmented.mp4", {"movflags": "frag_keyframe+empty_moov"}, 40),
    ],
)
def test_a_whole_video_is_not_taken_for_a_cut_one(tmp_path, name, options, count):
    footage = open_footage(write_video(tmp_path / name, **options))
    stamps = [frame.stamp for frame in footage.frames]
    assert (len(stamps), footage.tally.total, footage.tally.unreadable) == (count, count, 0)
    assert min(np.diff(stamps)) > 0


@pytest.mark.parametrize(
    ("name", "size", "words"),
    [("cut.jpg", (640, 480), "damaged"), ("vast.png", (12000, 12000), "limits"), ("long.png", (40000, 64), "limits")],
)
def test_a_lone_bad_image_gets_one_line(tmp_path, refused, name, size, words):
    Image.new("1" if name.endswith("png") else "RGB", size).save(tmp_path / name)
    if name == "cut.jpg":
        os.truncate(tmp_path / name, 2000)
    assert words in refused("reconstruct", tmp_path / name, "--out", tmp_path / "out")


def test_an_image_outside_the_limits_does_not_crop_the_others(tmp_path):
    for name, size in {"a.png": (128, 96), "b.png": (40000, 64)}.items():
        Image.new("L", size).save(tmp_path / name)
    assert [frame.image.shape for frame in frames(tmp_path)] == [(96, 128, 3)]


@pytest.mark.slow
def test_24_photographs_of_108_megapixels_fit_in_4_gb(tmp_path, clip):
    for number, frame in enumerate(clip[:96:4]):
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), cv2.resize(frame.image, (12000, 9000)))
    command = [sys.executable, "-m", "omega_core", "reconstruct", str(tmp_path), "--out", str(tmp_path / "out")]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    print(f"peak memory: {usage.ru_maxrss * 1024 / 1e9:.2f} GB")
    assert status == 0
    assert usage.ru_maxrss * 1024 < 4e9


def test_a_phones_heic_is_read_whole_and_upright(tmp_path):
    """The file is the colour chart at 256x192: stored on its side in tiles, as an iPhone does, with a 26 mm lens."""
    for name in ("IMG_1.HEIC", "IMG_2.HEIC"):
        shutil.copy(Path(__file__).with_name("pictures") / "tiled.heic", tmp_path / name)
    got = frames(tmp_path) + frames(tmp_path / "IMG_1.HEIC")
    assert [frame.size for frame in got] == [(256, 192)] * 3
    np.testing.assert_allclose(got[-1].image[48::96, 64::128].astype(int), COLOURS, atol=6)
    assert lens_of(tmp_path / "IMG_1.HEIC")[1] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(("lens", "width"), [(None, 192), ("150,150,96,48", 192), ("100,150,64,48", 128)])
def test_a_videos_pixels_are_made_square_unless_the_calibration_is_for_the_stored_ones(tmp_path, lens, width):
    with av.open(tmp_path / "wide.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, width=128, height=96)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(CHART, "rgb24")), *stream.encode()])
    assert frames(tmp_path / "wide.mp4", calibration=lens and parse_intrinsics(lens))[0].size == (width, 96)


@pytest.mark.parametrize(
    ("names", "kind"), [(("{}.jpg", "{}.png"), np.uint16), (("frame-{}.color.png", "frame-{}.depth.png"), np.uint8)]
)
def test_depth_files_beside_colour_ones_are_left_out(tmp_path, names, kind):
    for index in range(3):
        cv2.imwrite(str(tmp_path / names[0].format(index)), CHART)
        cv2.imwrite(str(tmp_path / names[1].format(index)), np.ones((96, 128), kind))
    footage = open_footage(tmp_path)
    assert [path.name for _, path in footage.files] == [names[0].format(index) for index in range(3)]
    assert (footage.tally.total, footage.tally.warnings[0][:14]) == (3, "3 depth images")


def test_sixteen_bit_frames_in_a_folder_keep_one_brightness(tmp_path):
    for index, brightest in enumerate([1000, 1030, 4000]):
        image = np.full((96, 128), 400, np.uint16)
        image[0, 0] = brightest
        cv2.imwrite(str(tmp_path / f"{index}.png"), image)
    assert [frame.image[9, 9, 0] for frame in frames(tmp_path)] == [100] * 3


LAYOUTS = {
    "euroc": (
        ("mav0/cam0/data", "mav0/cam1/data"),
        "../data.csv",
        "#timestamp [ns],filename\r\n1403638518077829376,0.png\r\n1403638518127829504,1.png\r\n",
        [1403638518077829376, 1403638518127829504],
    ),
    "kitti raw": (
        ("image_02/data", "image_00/data"),
        "../timestamps.txt",
        "2011-09-26 13:04:32.345808896\n2011-09-26 13:04:32.449188864\n",
        [1317042272345808896, 1317042272449188864],
    ),
    "kitti odometry": (("image_0", "image_1"), "../times.txt", "0.000000e+00\n1.037359e-01\n", [0, 103735900]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_data_set_is_read_from_any_of_its_folders_with_its_stamps(tmp_path, layout):
    cameras, table, text, stamps = LAYOUTS[layout]
    for shade, camera in enumerate(cameras):
        (tmp_path / camera).mkdir(parents=True)
        (tmp_path / camera / table).write_text(text)
        for index in range(2):
            cv2.imwrite(str(tmp_path / camera / f"{index}.png"), np.full((64, 64), shade, np.uint8))
    for folder in (cameras[0], *Path(cameras[0]).parents):
        assert [(frame.stamp, frame.image.max()) for frame in frames(tmp_path / folder)] == [(at, 0) for at in stamps]
    assert frames(tmp_path, topic=Path(cameras[1].removesuffix("/data")).name)[0].image.max() == 1
    with pytest.raises(OmegaError, match="choose a camera"):
        frames(tmp_path, topic="cam9")
    with pytest.raises(OmegaError, match="holds one camera"):
        frames(tmp_path / cameras[0], topic="cam9")


@pytest.mark.parametrize("row", ["abc rgb/a.png", "nan rgb/a.png", "#NAME? rgb/1.png", "######,rgb/1.png", "1.5"])
def test_no_row_of_a_list_is_dropped_without_a_word(tmp_path, row):
    (tmp_path / "rgb.txt").write_text(f"### colour images ###\n# 0.5 rgb/0.png\n{row}\n2 rgb/2.png\n")
    with pytest.raises(OmegaError, match="line 3"):
        tables.read_listing(tmp_path / "rgb.txt")
