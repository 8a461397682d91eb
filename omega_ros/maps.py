"""The slow topics: `path`, `map` and `grid`. The last two are made on a thread of their own, from a snapshot."""

import time
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from nav_msgs.msg import Path

from omega_core.dense.fusion import Fusion
from omega_core.dense.grid import occupancy
from omega_core.geometry.cloud import Cloud
from omega_core.map.snapshot import Snapshot
from omega_core.reconstructor import Reconstructor
from omega_core.scheduling import Background
from omega_core.warm_up import warm_up_fusion
from omega_ros.clouds import cloud_message
from omega_ros.headers import header
from omega_ros.navigation import grid_message
from omega_ros.outputs import Outputs
from omega_ros.poses import pose_message

PATH_POSES = 300
REST = 4
"""Fusing rests this many times as long as it worked, so that a large map cannot starve the network."""
NICENESS = 5


@dataclass(frozen=True)
class Shown:
    """The part of a map that is to be published."""

    snapshot: Snapshot
    segment: int
    stamp: int
    origin: Hashable
    """The same for as long as its origin and unit are."""


class MapOutput:
    def __init__(self, outputs: Outputs, reconstructor: Reconstructor) -> None:
        self._outputs, self._reconstructor = outputs, reconstructor
        self._fusion, self._thread = Fusion(reconstructor.settings.max_voxels), Background("fusion", NICENESS)
        self._job: tuple[Hashable, Future[dict[str, Any]]] | None = None
        self._requested: tuple[Snapshot, Hashable, list[str]] | None = None
        self._latched: dict[str, Hashable] = {}
        self._began = self._rest_until = 0.0

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def poll(self) -> None:
        """Publish a finished map, and take down one whose epoch has ended."""
        publishers, shown = self._outputs.publishers, self._shown()
        origin, head = shown and shown.origin, header(0, self._outputs.frames.map(metric=True))
        for topic in [topic for topic, made_in in self._latched.items() if made_in != origin]:
            del self._latched[topic]
            publishers[topic].publish(
                cloud_message(head, Cloud.empty()) if topic == "map" else grid_message(head, None)
            )
        if self._job is not None and self._job[1].done():
            (made_in, job), self._job = self._job, None
            self._rest_until = time.monotonic() + REST * (time.monotonic() - self._began)
            for topic, message in job.result().items() if made_in == origin and job.exception() is None else ():
                self._latched[topic] = origin
                publishers[topic].publish(message)

    def beat(self) -> None:
        self._outputs.send("path", self._path)
        topics = [topic for topic in ("map", "grid") if self._outputs.is_wanted(topic)]
        if topics and self._job is None and (shown := self._shown()):
            wanted, rested = (shown.snapshot, shown.origin, topics), time.monotonic() > self._rest_until
            if wanted != self._requested and (rested or not self._latched):
                self._requested = wanted
                self._job = shown.origin, self._thread.submit(self._messages, shown, topics)

    def _shown(self) -> Shown | None:
        """Where the camera is. Until it is found in a loaded map, the largest part of that."""
        session, loaded, segment = self._reconstructor.session, self._reconstructor.loaded, None
        if session is not None and (last := session.tracker.last) is not None:
            snapshot, segment = session.snapshot, last.segment_in(session.snapshot)
            session.estimator.follow(last, snapshot)
            if loaded is None:
                return Shown(snapshot, segment, last.image.stamp, session.estimator.epoch)
        if loaded is None:
            return None
        if segment is None or segment not in loaded.loaded:
            segment = max(loaded.loaded, key=lambda each: len(loaded.members(each)))
        grown = session is not None and not self._reconstructor.settings.localise_only
        snapshot, stamp = session.snapshot if session and grown else loaded, session.stamps[-1] if session else 0
        return Shown(snapshot, segment, stamp, (loaded, segment, bool(snapshot.segments[segment].scale_source)))

    def _messages(self, shown: Shown, topics: list[str]) -> dict[str, Any]:
        warm_up_fusion()  # compiling is not work to rest from
        self._began = time.monotonic()
        snapshot, segment, messages = shown.snapshot, shown.segment, dict[str, Any]()
        head = header(shown.stamp, self._outputs.frames.map(bool(snapshot.segments[segment].scale_source)))
        cloud, height = self._fusion.cloud(snapshot, segment), self._outputs.robot_height
        if "map" in topics:
            messages["map"] = cloud_message(head, cloud)
        if "grid" in topics and (grid := occupancy(snapshot, segment, cloud.points, self._fusion.voxel, height)):
            messages["grid"] = grid_message(head, grid)
        return messages

    def _path(self) -> Path | None:
        """This run's keyframes as they lie now, then the newest frame."""
        if (session := self._reconstructor.session) is None or (last := session.tracker.last) is None:
            return None
        snapshot = session.snapshot
        if snapshot.is_astray(segment := last.segment_in(snapshot)):
            return None
        frame = self._outputs.frames.map(bool(snapshot.segments[segment].scale_source))
        stops = [(k.stamp, k.pose) for k in snapshot.members(segment) if 0 <= k.id < last.image.id]
        stops = [*stops[:: len(stops) // PATH_POSES + 1], (last.image.stamp, last.pose_in(snapshot))]
        poses = [pose_message(header(stamp, frame), pose) for stamp, pose in stops]
        return Path(header=header(last.image.stamp, frame), poses=poses)
