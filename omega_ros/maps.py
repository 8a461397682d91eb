"""The slow topics, `path` and `map`. The map is fused on a thread of its own, from a snapshot."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from nav_msgs.msg import Path

from omega_core.geometry.cloud import Cloud
from omega_core.mapping import fusion
from omega_core.session import Session
from omega_ros.clouds import cloud_message
from omega_ros.headers import header
from omega_ros.outputs import Outputs
from omega_ros.poses import pose_message

PATH_POSES = 300
REST = 4
"""Fusing rests this many times as long as it worked, so that a large map cannot starve tracking."""


class MapOutput:
    def __init__(self, outputs: Outputs, max_voxels: int) -> None:
        self._outputs = outputs
        self._fusion = fusion.Fusion(max_voxels)
        self._pool = ThreadPoolExecutor(1, "omega-map")
        self._job: tuple[int, int, Future[Cloud]] | None = None
        self._requested: object = None
        self._latched: int | None = None
        self._began = self._rest_until = 0.0

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def poll(self, session: Session | None) -> None:
        """Publish a finished map, and take down one whose epoch has ended."""
        publisher, frame, epoch = self._outputs.publishers["map"], self._outputs.frames.map, session and session.epoch
        if self._latched not in (None, epoch):
            self._latched = None
            publisher.publish(cloud_message(header(0, frame), Cloud.empty()))
        if self._job is not None and self._job[2].done():
            (made_in, stamp, job), self._job = self._job, None
            self._rest_until = time.monotonic() + REST * (time.monotonic() - self._began)
            if made_in == epoch:
                self._latched = epoch
                publisher.publish(cloud_message(header(stamp, frame), job.result()))

    def beat(self, session: Session | None) -> None:
        last = session.tracker.last if session else None
        if session is None or last is None:
            return
        atlas, stamp = session.atlas, last.stamp
        self._outputs.send("path", lambda: self._path(session))
        if self._job is None and time.monotonic() > self._rest_until and self._outputs.is_wanted("map"):
            scans = fusion.snapshot(atlas, session.tracker.segment)
            version = (session.epoch, atlas.corrections)
            if self._requested != (version, len(scans)):
                self._requested, self._began = (version, len(scans)), time.monotonic()
                self._job = session.epoch, stamp, self._pool.submit(self._fusion.cloud, atlas.camera, scans, version)

    def _path(self, session: Session) -> Path:
        """This run's keyframes as they lie now, then the newest frame."""
        last, frame = session.tracker.last, self._outputs.frames.map
        assert last is not None and last.place is not None and last.keyframe is not None
        members = (session.atlas.keyframes[index] for index in session.atlas.members(last.keyframe.segment))
        stops = [(k.stamp, k.anchor.pose) for k in members if not k.frozen and k.stamp < last.stamp]
        stops = [*stops[:: len(stops) // PATH_POSES + 1], (last.stamp, last.place.pose)]
        poses = [pose_message(header(stamp, frame), pose) for stamp, pose in stops]
        return Path(header=header(last.stamp, frame), poses=poses)
