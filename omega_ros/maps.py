"""The slow topics, `path` and `map`. The map is fused on a thread of its own, from a snapshot."""

import time
from concurrent.futures import Future

from nav_msgs.msg import Path
from sensor_msgs.msg import PointCloud2

from omega_core.dense.fusion import Fusion
from omega_core.geometry.cloud import Cloud
from omega_core.map.snapshot import Snapshot
from omega_core.scheduling import Background
from omega_core.session import Session
from omega_core.tracking.tracked import TrackedFrame
from omega_ros.clouds import cloud_message
from omega_ros.headers import header
from omega_ros.outputs import Outputs
from omega_ros.poses import pose_message

PATH_POSES = 300
REST = 4
"""Fusing rests this many times as long as it worked, so that a large map cannot starve the network."""
NICENESS = 5


class MapOutput:
    def __init__(self, outputs: Outputs, max_voxels: int) -> None:
        self._outputs, self._fusion, self._thread = outputs, Fusion(max_voxels), Background("fusion", NICENESS)
        self._job: tuple[int, Future[PointCloud2]] | None = None
        self._requested: tuple[int, int] | None = None
        self._latched: int | None = None
        self._began = self._rest_until = 0.0

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def poll(self, session: Session | None) -> None:
        """Publish a finished map, and take down one whose epoch has ended."""
        publisher, epoch = self._outputs.publishers["map"], session.estimator.epoch if session else None
        if self._latched not in (None, epoch):
            self._latched = None
            publisher.publish(cloud_message(header(0, self._outputs.frames.map(metric=True)), Cloud.empty()))
        if self._job is not None and self._job[1].done():
            (made_in, job), self._job = self._job, None
            self._rest_until = time.monotonic() + REST * (time.monotonic() - self._began)
            if made_in == epoch and job.exception() is None:
                self._latched = epoch
                publisher.publish(job.result())

    def beat(self, session: Session | None) -> None:
        if session is None or (last := session.tracker.last) is None:
            return
        snapshot = session.snapshot
        session.estimator.follow(last, snapshot)
        self._outputs.send("path", lambda: self._path(snapshot, last))
        wanted, rested = (session.estimator.epoch, snapshot.version), time.monotonic() > self._rest_until
        if self._job is None and rested and wanted != self._requested and self._outputs.is_wanted("map"):
            self._requested, self._began = wanted, time.monotonic()
            self._job = wanted[0], self._thread.submit(self._map, snapshot, last)

    def _map(self, snapshot: Snapshot, last: TrackedFrame) -> PointCloud2:
        cloud = self._fusion.cloud(snapshot, last.segment_in(snapshot))
        return cloud_message(header(last.image.stamp, self._outputs.frames.map(metric=True)), cloud)

    def _path(self, snapshot: Snapshot, last: TrackedFrame) -> Path:
        """This run's keyframes as they lie now, then the newest frame."""
        members, frame = snapshot.members(last.segment_in(snapshot)), self._outputs.frames.map(metric=True)
        stops = [(keyframe.stamp, keyframe.pose) for keyframe in members if 0 <= keyframe.id < last.image.id]
        stops = [*stops[:: len(stops) // PATH_POSES + 1], (last.image.stamp, last.pose_in(snapshot))]
        poses = [pose_message(header(stamp, frame), pose) for stamp, pose in stops]
        return Path(header=header(last.image.stamp, frame), poses=poses)
