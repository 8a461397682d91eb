"""The one owner of the map."""

import logging
from dataclasses import replace

import numpy as np

from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import adjustment, depths, eviction, imu_fit, keyframes, loops, scale, wheels
from omega_core.mapping.config import MAPPING
from omega_core.mapping.fixed import FixedParts
from omega_core.mapping.focal import FocalSchedule
from omega_core.mapping.level import LevelCheck, without_faulty_imu
from omega_core.mapping.screening import Screening
from omega_core.network.prediction import Prediction
from omega_core.settings import Settings
from omega_core.stamps import SECOND
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import FrameDepth, TrackedFrame
from omega_core.tracking.verify import Verifier

log = logging.getLogger("omega")

PLAUSIBLE_VIEW = np.radians([15, 140])


class Mapper:
    """One thread at a time may write. Any may read `snapshot`, which a write replaces whole or not at all."""

    def __init__(self, snapshot: Snapshot, usable: np.ndarray, settings: Settings, sensors: Sensors) -> None:
        self._snapshot, self._usable, self._settings = snapshot, usable, settings
        self._sensors, self._scale = sensors, scale.MetricScale(settings.camera_height)
        self._unadjusted: int | None = None
        self._sought, self._fixed, self._focal = 0, FixedParts(), FocalSchedule(snapshot)
        self._level, self._screening = LevelCheck(), Screening()

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    def needs_depth(self, frame: TrackedFrame, hinted: bool) -> bool:
        """Whether the depth of a frame that has just been tracked would change the map."""
        snapshot = self._snapshot
        if frame.fit is None or frame.is_keyframe or keyframes.awaiting_depth(snapshot, frame):
            return True
        keyframe = snapshot.keyframes.get(frame.place_in(snapshot).keyframe)
        return keyframe is not None and bool(self._scale.unread(keyframe, frame, hinted))

    def guess_focal(self, prediction: Prediction) -> None:
        """With no calibration and no keyframe yet, take the network's field of view."""
        snapshot, camera, views = self._snapshot, self._snapshot.camera, prediction.cameras[-1, [8, 7]]
        plausible = ((PLAUSIBLE_VIEW[0] < views) & (views < PLAUSIBLE_VIEW[1])).all()
        if plausible and not (snapshot.calibrated_focal or snapshot.keyframes):
            focal = np.sqrt(np.prod(np.array(camera.size) / 2 / np.tan(views / 2)))
            self._write(replace(snapshot, camera=camera.zoomed(float(focal / camera.fx))))

    def add_keyframe(self, frame: TrackedFrame) -> None:
        usable = self._snapshot.unfixed(self._usable)
        self._write(keyframes.with_keyframe(self._snapshot, frame, usable, self._screening))
        self._write(self._fixed.updated(self._snapshot, frame))
        self._write(self._level.updated(self._snapshot, frame))
        overdue, self._unadjusted = self._unadjusted, frame.image.id
        if overdue is not None:  # the network is slower than keyframes come
            self._adjust(frame.image.id)

    def add_priors(self, frame: TrackedFrame, depth: np.ndarray) -> int | None:
        """If a keyframe awaits this frame's depth, adjust around it with that as a prior, and return its id."""
        if (keyframe := keyframes.awaiting_depth(self._snapshot, frame)) is None:
            return None
        self._write(keyframes.with_priors(self._snapshot, keyframe, frame, depth))
        self._adjust(keyframe.id)
        if self._unadjusted == keyframe.id:
            self._unadjusted = None
        return keyframe.id

    def add_depth(self, grown: int | None, frame: TrackedFrame, depth: FrameDepth, appearance: np.ndarray) -> None:
        """`grown` is the keyframe that awaited this depth, if any. Otherwise it is kept only if it shows a change."""
        snapshot = self._snapshot
        if grown is not None:
            self._write(depths.with_depth(snapshot, snapshot.keyframes[grown], frame, depth, appearance))
        else:
            self._write(depths.with_changes(snapshot, frame, depth))

    def close_loop(
        self, grown: int | None, frame: TrackedFrame, depth: FrameDepth, appearance: np.ndarray, near: np.ndarray | None
    ) -> None:
        """At each keyframe; and while its place in a loaded map is sought, at rest too."""
        snapshot, stamp = self._snapshot, frame.image.stamp
        keyframe = snapshot.keyframes.get(depth.place.keyframe if grown is None else grown)
        if keyframe is None or frame.fit is None or not len(frame.fit.seen):
            return
        due = snapshot.is_astray(keyframe.segment) and abs(stamp - self._sought) > MAPPING.seek_interval * SECOND
        if grown is not None or due:
            self._sought = stamp
            verifier = Verifier(snapshot, snapshot.unfixed(self._usable))
            self._write(loops.closed(verifier, keyframe, frame.image, depth, appearance, near))

    def update_scale(
        self, grown: int | None, frame: TrackedFrame, depth: FrameDepth, hint: np.ndarray | None
    ) -> np.ndarray | None:
        """Returns the hint, unless it is not to be believed."""
        snapshot = self._snapshot
        if keyframe := snapshot.keyframes.get(depth.place.keyframe if grown is None else grown):
            measured = self._scale.measured(snapshot, keyframe, frame, depth, hint)
            if measured is not snapshot or grown is not None:
                self._write(measured)
                imu, level = self._fit_sensors(keyframe.segment), self._sensors.odometry.up is not None
                self._write(without_faulty_imu(self._snapshot, keyframe.segment))
                self._write(self._scale.updated(self._snapshot, keyframe.segment, imu, level))
        if hint is None:
            return None
        snapshot, fault = self._snapshot, scale.hint_miss(self._snapshot, depth, hint)
        if fault or snapshot.trust.hint_fault:
            self._write(replace(snapshot, trust=replace(snapshot.trust, hint_fault=fault, hinted_at=frame.image.stamp)))
        return None if fault or not snapshot.trust.believes("depth_hint") else hint

    def evict(self, in_use: int) -> None:
        """Keep within `max_keyframes` by dropping the oldest tenth, but for the keyframe `in_use`."""
        own = [k for k in self._snapshot.keyframes.values() if not k.frozen]
        passing = self._settings.localise_only and self._snapshot.loaded
        limit = min(MAPPING.passing, self._settings.max_keyframes) if passing else self._settings.max_keyframes
        if len(own) > limit:
            dropped = [keyframe for keyframe in own[: max(limit // 10, len(own) - limit + 1)] if keyframe.id != in_use]
            if not passing:
                log.warning("the map is full (max_keyframes is %d): dropping its %d oldest", limit, len(dropped))
            self._write(eviction.without(self._snapshot, dropped, 0 if passing else self._settings.max_voxels))

    def adjust_all(self) -> None:
        self._write(adjustment.everything(self._snapshot))
        trust = self._snapshot.trust
        for segment in () if trust.odometry_axes or trust.biases[3:].any() else range(len(self._snapshot.segments)):
            self._write(self._scale.corrected(self._snapshot, segment, None))  # no residual has held its scale
        self._write(depths.remeasured(self._snapshot))

    def _sense(self, segment: int, count: int) -> list[Keyframe]:
        """Give a segment's newest keyframes what the wheels and the IMU have measured, and return them."""
        if len(self._sensors.odometry):
            recent = self._snapshot.members(segment)[-MAPPING.polled :]
            self._write(wheels.with_odometry(self._snapshot, recent, self._sensors.odometry))
        if len(self._sensors.imu):
            self._write(imu_fit.with_spans(self._snapshot, self._snapshot.members(segment)[-count:], self._sensors.imu))
        return self._snapshot.members(segment)[-count:]

    def _fit_sensors(self, segment: int) -> imu_fit.ImuFit | None:
        """Check them against the newest keyframes."""
        recent, trust = self._sense(segment, MAPPING.fitted), self._snapshot.trust
        if (axes := wheels.same_axes(recent)) is not None:
            trust = replace(trust, odometry_axes=axes)
        trust = imu_fit.gyro_checked(recent, trust)
        self._write(replace(self._snapshot, trust=trust))
        if not trust.gyro:
            return None
        recent = self._sense(segment, MAPPING.fitted)
        snapshot, fit = imu_fit.aligned(self._snapshot, recent, bool(self._snapshot.segments[segment].scale_source))
        self._write(snapshot)
        return fit

    def _adjust(self, number: int) -> None:
        self._sense(self._snapshot.keyframes[number].segment, MAPPING.awaiting)
        self._write(self._focal.adjusted(self._snapshot, self._snapshot.keyframes[number]))

    def _write(self, snapshot: Snapshot) -> None:
        if snapshot is not self._snapshot:
            self._snapshot = replace(snapshot, version=self._snapshot.version + 1)
