"""One camera's unbroken run: its view, its window, its tracker and its map."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from omega_core import upright
from omega_core.estimator import Estimator
from omega_core.frame import Frame, View
from omega_core.geometry.rectify import Rectifier
from omega_core.map.snapshot import Snapshot
from omega_core.mapping.mapper import Mapper
from omega_core.mapping.scale import SENSED_UP
from omega_core.network.model.config import Config
from omega_core.network.window import new_window
from omega_core.odd_frames import same_camera
from omega_core.result import Estimate
from omega_core.settings import Settings
from omega_core.tracking.agreement import Agreement
from omega_core.tracking.config import TRACKING
from omega_core.tracking.flicker import Flicker
from omega_core.tracking.freezing import Freezing
from omega_core.tracking.image import Image
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import FrameDepth, TrackedFrame
from omega_core.tracking.tracker import Tracker

PATCH_MARGIN = np.ones((15, 15), np.uint8)


class Session:
    def __init__(
        self,
        first: Frame,
        settings: Settings,
        config: Config,
        mask: np.ndarray | None,
        loaded: Snapshot | None,
        epochs: Iterator[int],
        sensors: Sensors | None = None,
    ) -> None:
        sensors = sensors or Sensors()
        self.settings, self._config, self._first = settings, config, first
        self.rectifier = Rectifier(first.size, first.calibration, config, mask)
        self.calibrated = calibrated = first.calibration is not None
        if loaded:
            loaded.require(self.rectifier.camera, calibrated)
        snapshot = loaded or Snapshot(self.rectifier.camera, math.inf, self.rectifier.camera.fx * calibrated)
        valid = self.rectifier.valid.view(np.uint8)
        usable = cv2.erode(valid, PATCH_MARGIN, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0
        self.tracker = Tracker(usable, config.trusted_cameras, sensors)
        self.mapper = Mapper(replace(snapshot, revisits=settings.loop_closure), usable, settings, sensors)
        self._agreement, self._freezing, self._flicker = Agreement(sensors), Freezing(sensors), Flicker()
        self.estimator, self.window = Estimator(calibrated, epochs, sensors), new_window(settings, config.causal)
        self.stamps: deque[int] = deque(maxlen=2)
        """Of the last frames."""
        self.frames: WeakKeyDictionary[View, TrackedFrame] = WeakKeyDictionary()
        self.depths: WeakKeyDictionary[View, FrameDepth] = WeakKeyDictionary()
        self._unplaced: deque[View] = deque(maxlen=30)
        self._unmapped: list[int] = []
        """The ids of keyframes that the mapper has yet to add."""
        self._mark: TrackedFrame | None = None
        self.near: np.ndarray | None = None
        """Roughly where the user has said that the camera is, in the loaded map."""
        self._hinted_at = self._turns = 0

    @property
    def snapshot(self) -> Snapshot:
        return self.mapper.snapshot

    def takes(self, frame: Frame) -> bool:
        """Whether it is from this camera, perhaps with its focus elsewhere."""
        return same_camera(frame, self._first)

    def rewind(self) -> None:
        """Forget the last frame's stamp, which was wrong."""
        self.stamps.pop()
        self.window = new_window(self.settings, self._config.causal)

    def offer(self, number: int, frame: Frame, needs_depth: bool) -> tuple[View, Image]:
        """Rectify a frame, and let the network start on it."""
        if frame.calibration is not None:
            self.rectifier = self.rectifier.refocused(frame.calibration)
        steady = self._flicker.removed(frame.image, frame.stamp)
        rgb = shown = self.rectifier.rectify(steady)
        floor, height = frame.floor, self.settings.camera_height
        floor = floor._replace(height=height) if floor and height else floor
        if self.settings.window_rule == "motion":  # a policy's registers must not depend on what is known of up
            self._turn(upright.quarter_turns(floor.up if floor else self._up(), self._turns))
        elif steady is not frame.image:  # nor on which frames showed flicker
            shown = self.rectifier.rectify(frame.image)
        view = View(number, frame.stamp, upright.turned(self.rectifier.for_network(shown), self._turns), self._turns)
        self.window.push(view, needs_depth)
        self.stamps.append(frame.stamp)
        image = Image.of(number, frame.stamp, rgb, self.rectifier.valid, floor)
        return view, self._freezing.checked(image, self.tracker.last, self.snapshot.trust)

    def doubted(self, frame: TrackedFrame) -> TrackedFrame:
        """Degraded if the other sensors contradict it, or if the map has not kept up with the camera."""
        reason = self._freezing.doubt(frame.image) or self._agreement.disagreement(frame, self.snapshot)
        newest = next(reversed(self.snapshot.keyframes), -1)
        self._unmapped = [number for number in self._unmapped if number > newest]
        if len(self._unmapped) >= TRACKING.backlog:
            reason = reason or f"mapping is {len(self._unmapped)} keyframes behind: the processor is overloaded"
        self._unmapped += [frame.image.id] * frame.is_keyframe
        if self._agreement.broke_the_path(frame.image.stamp) or frame.breaks_path:
            self.estimator.new_epoch()
        return replace(frame, degraded_reason=reason) if reason else frame

    def _up(self) -> np.ndarray | None:
        """In the last placed camera's axes, if a sensor has given it."""
        last, snapshot = self.tracker.last, self.snapshot
        if last is None or snapshot.segments[last.segment_in(snapshot)].up_source not in SENSED_UP:
            return None
        return last.pose_in(snapshot)[2, :3]

    def _turn(self, turns: int) -> None:
        if turns != self._turns:
            self._turns, self.window = turns, new_window(self.settings, self._config.causal)

    def hint(self, map_from_camera: np.ndarray) -> None:
        """Seek the camera's place in the loaded map around here, unless it is already known to be."""
        last, snapshot = self.tracker.last, self.snapshot
        self.near, self._hinted_at = map_from_camera, max(snapshot.keyframes, default=0)
        found = last is not None and last.segment_in(snapshot) in snapshot.loaded
        if found and last and last.separation_in(snapshot, map_from_camera) > TRACKING.hint_reach:
            self.tracker = self.tracker.afresh()
            self.depths.clear()

    def _drop_hint(self) -> None:
        """Once the camera has been found, or has moved away."""
        last, snapshot = self.tracker.last, self.snapshot
        moved = sum(number > self._hinted_at for number in snapshot.keyframes) > TRACKING.hint_life
        if moved or (last is not None and last.segment_in(snapshot) in snapshot.loaded):
            self.near = None

    def note(self, view: View, frame: TrackedFrame) -> None:
        """Keep what tracking gave for as long as the network may answer for that view."""
        self.frames[view] = frame
        if self.near is not None:
            self._drop_hint()
        if frame.fit is None:
            self._unplaced.append(view)
        else:
            self._unplaced.clear()
            self.estimator.recovery = None

    def backlog(self, recovered: View) -> list[View]:
        """A few of the frames that came while the network was busy with this one, ending in the newest."""
        later = [view for view in self._unplaced if view.id > recovered.id]
        self._unplaced.clear()
        return later[:: -max(1, math.ceil(len(later) / TRACKING.catch_up))][::-1]

    def has_moved_on(self, frame: TrackedFrame) -> bool:
        """Whether the view is new enough to stay in the window: by the pose if there is one, else by the picture."""
        mark, snapshot = self._mark, self.snapshot
        if frame.image.blank:
            return False
        if mark is None or frame.is_keyframe:
            moved = True
        elif frame.fit and mark.fit:
            moved = frame.separation_in(snapshot, mark.pose_in(snapshot)) >= 1
        else:
            moved = frame.image.differs_from(mark.image)
        self._mark = frame if moved else mark
        return moved

    def estimate(self, frame: TrackedFrame, snapshot: Snapshot, fresh: bool) -> Estimate:
        self.estimator.follow(self.tracker.last, snapshot)
        return self.estimator.estimate(frame, snapshot, fresh)
