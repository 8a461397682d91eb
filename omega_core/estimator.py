"""From a tracked frame to what users are told: its epoch, state, pose and odometry."""

from collections.abc import Iterator

import numpy as np

from omega_core.map.snapshot import Segment, Snapshot
from omega_core.result import Estimate, State
from omega_core.tracking import honesty, metres, reckoning
from omega_core.tracking.config import TRACKING
from omega_core.tracking.odometer import Odometer
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import TrackedFrame

FOCAL_GUESS = "the focal length is a guess until the camera has moved and turned"
FOCAL_DOUBT = "the images do not fit the calibration: is its focal length right?"


class Estimator:
    def __init__(self, calibrated: bool, epochs: Iterator[int], sensors: Sensors) -> None:
        self._calibrated, self._epochs, self._sensors = calibrated, epochs, sensors
        self.segment: int | None = None
        """The one that the camera is in."""
        self.switches: dict[int, int] = {}
        """By epoch: how many switches of unit its segment had been through."""
        self._contradicted = False
        self.network_fault = ""
        """What was wrong with the network's last answer."""
        self.recovery: TrackedFrame | None = None
        """The last frame that the network was needed for, until one has been followed without it."""
        self.new_epoch()

    def new_epoch(self) -> None:
        self.epoch, self._odometer = next(self._epochs), Odometer()

    def follow(self, last: TrackedFrame | None, snapshot: Snapshot) -> None:
        """Begin an epoch if the last placed frame has another origin or unit, or its calibration has been dropped."""
        if last is not None:
            segment = last.segment_in(snapshot)
            switches = len(snapshot.segments[segment].switches)
            before = self.segment, self.switches.get(self.epoch, switches), self._contradicted
            if self.segment is not None and (segment, switches, snapshot.contradicted) != before:
                self.new_epoch()
            self.segment, self.switches[self.epoch], self._contradicted = segment, switches, snapshot.contradicted

    def follows(self, frame: TrackedFrame, snapshot: Snapshot) -> bool:
        """Whether it has a place in this epoch, if not in a loaded map."""
        return frame.fit is not None and frame.segment_in(snapshot) == self.segment

    def degraded_reason(self, frame: TrackedFrame, snapshot: Snapshot) -> str:
        """Why the pose of a frame that it follows is not to be steered by; empty if it is."""
        remark = self._remark(frame, snapshot)
        return remark.reason * remark.degrades

    def estimate(self, frame: TrackedFrame, snapshot: Snapshot, fresh: bool) -> Estimate:
        """`fresh` says that this is the first word on the frame's pose, so that it advances the odometry."""
        guessed = self._is_guessed(snapshot)
        about = Segment() if self.segment is None else snapshot.segments[self.segment]
        intrinsics = (
            "calibrated" if self._calibrated and not snapshot.contradicted else "guessed" if guessed else "estimated"
        )
        facts, fit = (about.scale_source, about.up_source, intrinsics), frame.fit
        carried = fresh and frame.carried_for and frame.segment_in(snapshot) == self.segment
        if not (carried or self.follows(frame, snapshot)) or snapshot.is_astray(self.segment):
            return Estimate(frame.image.stamp, self.epoch, *self._why_unplaced(frame, snapshot), *facts)
        if fit is None:
            remark = metres.Remark(f"the IMU carries the pose: {self._why_unplaced(frame, snapshot)[1]}", True)
            covariance, evidence = reckoning.covariance(frame.carried_for), (0, np.nan)
        else:
            unit, remark = np.repeat([frame.zoom_in(snapshot), 1.0], 3), self._remark(frame, snapshot)
            covariance, evidence = honesty.covariance(fit) * np.outer(unit, unit), (fit.landmarks, fit.residual)
        motion = self._odometer.advance(frame, snapshot, covariance) if fresh and about.scale_source else None
        verdict = State.DEGRADED if remark.degrades else State.TRACKING, remark.reason
        stamp, pose = frame.image.stamp, frame.pose_in(snapshot)
        return Estimate(stamp, self.epoch, *verdict, *facts, pose, covariance, *evidence, motion)

    def _remark(self, frame: TrackedFrame, snapshot: Snapshot) -> metres.Remark:
        lens = FOCAL_GUESS * self._is_guessed(snapshot) or FOCAL_DOUBT * snapshot.focal_doubted
        if reason := self.network_fault or frame.degraded_reason or lens:
            return metres.Remark(reason, True)
        about = snapshot.segments[frame.segment_in(snapshot)]
        remark = metres.remark(frame.image, about, snapshot.trust, self._sensors)
        if snapshot.contradicted and not remark.degrades:
            found = snapshot.camera.fx / snapshot.calibrated_focal
            return metres.Remark(f"the calibration is wrong: the images show {found:.2f} times its focal length")
        return remark

    def _is_guessed(self, snapshot: Snapshot) -> bool:
        return (snapshot.contradicted or not self._calibrated) and snapshot.focal_noise > TRACKING.focal_guessed

    def _why_unplaced(self, frame: TrackedFrame, snapshot: Snapshot) -> tuple[State, str]:
        if frame.image.frozen:
            return State.LOST, "the picture is frozen: it stays the same while the camera moves"
        if frame.image.blank:
            return State.LOST, "the image is blank: is the lens covered, or the light off?"
        if self.network_fault:
            return State.LOST, self.network_fault
        if self.recovery is None and self.segment is None:
            return State.INITIALISING, "waiting for the network's first depth"
        if self.recovery and self.recovery.fit and not self.recovery.fit.landmarks:
            return State.DEGRADED, "too little to follow: poses come only as often as the network runs"
        if not snapshot.keyframes:
            return State.LOST, "too little texture to start on"
        if snapshot.is_astray(self.segment):
            return State.LOST, "no place in the loaded map is in view"
        return State.LOST, "no known landmarks are in view"
