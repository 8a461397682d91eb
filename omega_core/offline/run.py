"""The offline scheduler: the three steps in order, and the log of what they gave."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from omega_core.dense.fusion import Fusion
from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.rectify import Rectifier
from omega_core.map.keyframe import Anchored, Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.odd_frames import with_neighbours
from omega_core.reconstructor import Reconstructor
from omega_core.result import Estimate, Result
from omega_core.session import Session
from omega_core.sessions import StaleFrame

log = logging.getLogger("omega")


@dataclass(frozen=True, eq=False)
class Piece:
    """A part of the reconstruction with one origin and one unit."""

    session: Session
    segment: int

    @property
    def snapshot(self) -> Snapshot:
        return self.session.snapshot

    @property
    def keyframes(self) -> list[Keyframe]:
        return self.snapshot.members(self.segment)

    @property
    def size(self) -> int:
        """In keyframes, the dropped ones included."""
        return len(self.keyframes) + sum(len(r.ids) for r in self.snapshot.remnants if r.segment == self.segment)

    @cached_property
    def rectified(self) -> Snapshot:
        """The map for other tools: with any distortion that was estimated taken out of its keyframes."""
        camera = self.snapshot.camera
        keyframes = {k.id: k.undistorted(camera) for k in self.keyframes} if camera.radial else self.snapshot.keyframes
        return replace(self.snapshot, camera=replace(camera, radial=0.0), keyframes=keyframes)

    def holds(self, entry: "Entry") -> bool:
        return entry.session is self.session and entry.final_segment == self.segment

    @cached_property
    def fused(self) -> tuple[Cloud, float]:
        """The cloud, and the size of its voxels."""
        fusion = Fusion(self.session.settings.max_voxels)
        return fusion.cloud(self.snapshot, self.segment), fusion.voxel

    def cloud(self) -> Cloud:
        return self.fused[0]


@dataclass(frozen=True, eq=False)
class Entry:
    estimate: Estimate
    """As it was published live."""
    session: Session
    place: Anchored | None
    segment: int | None
    """At the time. A loop may have joined it to another since."""
    rectifier: Rectifier

    @property
    def origin(self) -> tuple[int, int | None]:
        """The same for frames whose live poses share an origin and a unit."""
        return id(self.session), self.segment

    @property
    def metric_from_live(self) -> np.ndarray:
        """For a frame from before the switch to metres, that switch; otherwise the identity."""
        switches = () if self.segment is None else self.session.snapshot.segments[self.segment].switches
        later = switches[self.session.estimator.switches.get(self.estimate.epoch, len(switches)) :] if switches else ()
        return reduce(np.matmul, reversed(later), np.eye(4))

    @property
    def live_pose(self) -> np.ndarray:
        assert self.estimate.pose is not None
        return tf.rigid_part(self.metric_from_live @ self.estimate.pose)

    @property
    def final_pose(self) -> np.ndarray:
        """As the map has it now."""
        assert self.place is not None
        return self.session.snapshot.pose(self.place)

    @property
    def final_segment(self) -> int | None:
        return self.session.snapshot.segment_of(self.place) if self.place else None

    def learnt(self, lens: Calibration) -> Calibration:
        """This frame's lens, at any size, with what the images have shown about it."""
        camera = self.session.snapshot.camera
        lens = lens.zoomed(camera.fx / self.session.rectifier.camera.fx)
        return replace(lens, distortion=lens.distortion or camera.distortion)


class Run:
    def __init__(self, reconstructor: Reconstructor) -> None:
        self.reconstructor = reconstructor
        self.entries: list[Entry] = []
        self.sessions: list[Session] = []
        self.dropped, self.adjusted = 0, False
        self.pieces: list[Piece] = []
        """Largest first, once the run is finished."""

    def play(
        self, frames: Iterable[Frame], wanted: Callable[[int], bool] = lambda stamp: False, depth: bool = True
    ) -> Iterator[Result]:
        """Place every frame. The network runs on those that need it and, with or without `depth`, on those `wanted`."""
        for frame, oddity in with_neighbours(frames):
            try:
                if oddity:
                    raise StaleFrame(oddity)
                estimate = self.reconstructor.track(frame)
            except StaleFrame as error:
                log.log(logging.DEBUG if self.dropped else logging.WARNING, "dropped a frame: %s", error)
                self.dropped += 1
                continue
            needed = self.reconstructor.needs_network or wanted(frame.stamp)
            result = self.reconstructor.complete(estimate, depth) if needed else None
            self._log(result.estimate if result else estimate)
            if result:
                yield result

    def finish(self) -> list[Piece]:
        """Adjust everything once more. Returns the pieces, largest first."""
        for session in () if self.adjusted else self.sessions:
            session.mapper.adjust_all()
        pieces = [Piece(session, index) for session in self.sessions for index in range(len(session.snapshot.segments))]
        self.pieces = sorted((piece for piece in pieces if piece.size), key=lambda piece: -piece.size)
        return self.pieces

    @property
    def placed(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.place]

    def _log(self, estimate: Estimate) -> None:
        session = self.reconstructor.session
        assert session is not None
        if session not in self.sessions:
            self.sessions.append(session)
        frame = (session.tracker.carried or session.tracker.last) if estimate.pose is not None else None
        place = frame.place_in(session.snapshot) if frame else None
        segment = session.snapshot.segment_of(place) if place else None
        self.entries.append(Entry(replace(estimate, motion=None), session, place, segment, session.rectifier))
