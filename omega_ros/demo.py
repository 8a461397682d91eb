"""`omega demo`: play the embedded clip to the real node, subscribe, and leave a report and a cloud."""

import argparse
from pathlib import Path
from typing import Any

from omega_core.cli import stopping
from omega_core.cli.options import progress
from omega_core.demo import CLIP, RATE, read_clip
from omega_core.frame import Frame
from omega_core.io import messages
from omega_core.io.footage import Footage, Tally
from omega_core.io.owned import OwnedFolder
from omega_core.io.ply import write_ply
from omega_core.offline.report import Gallery, frame_summary, write_report
from omega_core.offline.unlisted import written_by_a_run
from omega_core.settings import DEFAULT_MODEL
from omega_core.stamps import SECOND
from omega_ros.clouds import cloud_from_message
from omega_ros.harness import Harness
from omega_ros.registers import to_array


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("omega_demo"), metavar="DIR")


def run(args: argparse.Namespace) -> None:
    with OwnedFolder(args.out, ["cloud.ply", "report.html"], written_by_a_run) as out:
        got, start = _play(clip := read_clip())
        stopping.defer()
        _report(out.scratch, got, start, len(clip))
        folder = out.commit()
    print(f"open {folder / 'report.html'} and {folder / 'cloud.ply'}")


def _play(clip: list[Frame]) -> tuple[dict[str, list[Any]], int]:
    """The messages on each topic since the clip began, and when that was."""
    with Harness() as harness:
        got = harness.received
        harness.start()
        harness.listen("pose", "status", "pointcloud", "registers", "depth/image", "depth/color", "map")
        harness.wait_until_ready()
        harness.hold(clip[0], lambda: got["pose"])  # while the network loads
        start = harness.now()
        frames = (Frame(start + frame.stamp, frame.image, frame.calibration) for frame in clip)
        harness.play(progress(Footage(frames, Tally(len(clip)))), RATE)
        harness.spin(1)
        near_the_end = start + clip[-1].stamp - SECOND
        harness.wait(lambda: got["map"] and messages.stamp_of(got["map"][-1]) > near_the_end, "the whole map")
    return {topic: [m for m in received if messages.stamp_of(m) >= start] for topic, received in got.items()}, start


def _report(folder: Path, got: dict[str, list[Any]], start: int, played: int) -> None:
    cloud, last, gallery = cloud_from_message(got["map"][-1]), got["status"][-1], Gallery()
    colours = {messages.stamp_of(message): message for message in got["depth/color"]}
    for message in got["depth/image"]:
        if (stamp := messages.stamp_of(message)) in colours:
            gallery.add(stamp - start, messages.decode_image(colours[stamp]), messages.decode_depth(message))
    track = {
        messages.stamp_of(m) - start: messages.decode_pose(m.pose.position, m.pose.orientation) for m in got["pose"]
    }
    statuses = {messages.stamp_of(m) - start: m for m in got["status"] if m.state != m.STALE}
    missed = played - len(statuses)
    summary = {
        "input": CLIP.name,
        "model": DEFAULT_MODEL,
        "placed": len(track),
        "points": len(cloud.points),
        "warnings": [f"The node had no time for {missed} more frames."] if missed > 0 else [],
    }
    summary |= {name: getattr(last, name) for name in ("backend", "intrinsics", "scale_source")}
    summary["frames"] = [frame_summary(stamp, m.state, m.reason, m.epoch, m.metric) for stamp, m in statuses.items()]
    write_ply(folder / "cloud.ply", cloud)
    write_report(folder / "report.html", summary, gallery, cloud, track)
    seconds = max(statuses) / SECOND
    for topic in ("pose", "depth/image", "pointcloud", "registers"):
        print(f"/omega/{topic:12} {len(got[topic]):4} messages, {len(got[topic]) / seconds:4.1f} Hz")
    print(f"registers are {to_array(got['registers'][-1]).shape}; the map has {len(cloud.points):,} points")
