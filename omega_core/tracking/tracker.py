"""Placing each frame in the map: by following the last one, or by recovering when that fails."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry import verticals
from omega_core.geometry.floor import find_floor
from omega_core.map.keyframe import Anchored, Keyframe, separation
from omega_core.map.landmarks import SIGHTING
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.network.prediction import Prediction
from omega_core.stamps import SECOND
from omega_core.tracking import corners, gap, honesty, matching, recovery
from omega_core.tracking.config import TRACKING
from omega_core.tracking.coverage import nearest_keyframe
from omega_core.tracking.image import Image
from omega_core.tracking.reckoning import Reckoning
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import FrameDepth, PoseFit, TrackedFrame
from omega_core.tracking.verify import Verifier, best_of


class Tracker:
    def __init__(self, usable: np.ndarray, trusted: bool, sensors: Sensors) -> None:
        """`trusted` says that the network's cameras may go out where the images cannot verify them."""
        self._usable, self._trusted = usable, trusted
        self._sensors, self._reckoning = sensors, Reckoning(sensors)
        self.carried: TrackedFrame | None = None
        """The newest frame, if only the IMU has placed it."""
        self.last: TrackedFrame | None = None
        """The newest placed frame."""
        self._before: TrackedFrame | None = None
        self._reference: TrackedFrame | None = None
        """The last frame that was verified in full."""
        self._seen = np.empty(0, SIGHTING)
        """Its landmarks."""
        self._proposed: TrackedFrame | None = None
        """A keyframe that the mapper has yet to add."""
        self._recent: deque[TrackedFrame] = deque(maxlen=3)
        """Verified frames, about half of `look_back` apart."""
        self._glances = self._probation = 0
        self._failures: list[int] = []
        self._leap: gap.Leap | None = None
        """One across a gap, until older landmarks have confirmed it."""

    def afresh(self) -> "Tracker":
        """One that does not know where the camera is."""
        return Tracker(self._usable, self._trusted, self._sensors)

    def track(self, image: Image, snapshot: Snapshot) -> TrackedFrame:
        """Place a frame from the last one, with no help from the network."""
        frame = None if image.blank or self.last is None else self._follow(image, snapshot)
        self.carried = None if frame else self._reckoning.carried(image, snapshot)
        return frame or self.carried or TrackedFrame(image)

    def _follow(self, image: Image, snapshot: Snapshot) -> TrackedFrame | None:
        assert self.last is not None
        verifier, segment, fit = self._verifier(snapshot), self.last.segment_in(snapshot), None
        seeds = self._seeds(image, snapshot)
        if glanced := self._glance(image, seeds[0], verifier):
            return glanced
        for seed in seeds:
            fit = best_of(fit, self._verify(image, seed, verifier))
            if fit is not None and fit.landmarks > TRACKING.good_seed * len(self._seen):
                break
        return self._accept(image, fit, segment, snapshot) if fit and self._holds(image, fit) else None

    def recover(
        self,
        image: Image,
        snapshot: Snapshot,
        prediction: Prediction,
        earlier: Sequence[FrameDepth | None],
        near: np.ndarray | None = None,
    ) -> TrackedFrame:
        """Place a frame that could not be followed. `earlier` is for each frame before it in the network's window."""
        depth, verifier = prediction.depth, self._verifier(snapshot)
        assert depth is not None
        if image.blank or (self.last is not None and self.last.image.id > image.id):
            return TrackedFrame(image)
        if not snapshot.keyframes:
            return self._begin_upright(image, depth, snapshot)
        network = recovery.from_network(snapshot, prediction, earlier)
        nearby = network and self.last and network.segment == self.last.segment_in(snapshot)
        followed = self._verify(image, network.pose, verifier) if network and nearby else None
        if network and followed and self._holds(image, followed):
            return self._accept(image, followed, network.segment, snapshot)
        guesses = [network] if network and self._trusted and network.agreement > TRACKING.convincing_overlap else []
        features = matching.describe(image.grey, verifier.usable)
        for keyframe in self._candidates(snapshot, prediction, near):
            guess, fit = recovery.from_matches(verifier, keyframe, image, features, depth)
            if fit is not None:
                return self._accept(image, fit, keyframe.segment, snapshot, continuous=False)
            guesses += [guess] if guess else []
        if self.last is None:  # in a loaded map, but nowhere that it knows: there are still obstacles to see
            return self._begin_upright(image, depth, snapshot)
        if network and followed:
            return self._accept(image, followed, network.segment, snapshot)
        if guess := next((guess for guess in guesses if snapshot.members(guess.segment)), None):
            return self._accept(image, guess.unverified(depth), guess.segment, snapshot, depth_scale=guess.scale)
        return self._give_up(image, network, depth, snapshot)

    def _holds(self, image: Image, fit: PoseFit) -> bool:
        return not gap.is_a_leap(self.last, image, fit, gap.needed(len(self._seen)))

    def _verifier(self, snapshot: Snapshot) -> Verifier:
        """Catch up with what the mapper has done: a new keyframe's landmarks are followed, and dropped ones are not."""
        last = (self.last.image.stamp, self.last.pose_in(snapshot)) if self.last else None
        verifier, proposed, reference = (
            Verifier(snapshot, snapshot.unfixed(self._usable), last),
            self._proposed,
            self._reference,
        )
        self._seen = snapshot.landmarks.surviving(self._seen)
        if proposed and reference and (keyframe := snapshot.keyframes.get(proposed.image.id)):
            self._proposed = None
            if reference is proposed:
                self._seen = keyframe.seen
            elif keyframe.segment == reference.segment_in(snapshot):
                ids = keyframe.seen["id"]
                new = keyframe.seen[(snapshot.landmarks[ids]["host"] == keyframe.id) & ~np.isin(ids, self._seen["id"])]
                carried = verifier.flow(reference.image, reference.pose_in(snapshot), proposed.image.grey, new)
                self._seen = np.concatenate([self._seen, carried])
        return verifier

    def _seeds(self, image: Image, snapshot: Snapshot) -> list[np.ndarray]:
        """What the wheels and the IMU expect, then what the images alone do."""
        last, seeds = self.last, list(self._plain_seeds(image.stamp, snapshot))
        assert last is not None
        if self.carried and (carried := self._reckoning.carried(image, snapshot)):
            return [carried.pose_in(snapshot), *seeds]
        if not self._sensors.feel_motion or image.repeats:
            return seeds
        metric, shown = bool(snapshot.segments[last.segment_in(snapshot)].scale_source), last.image.first_shown
        expected = self._sensors.expected((shown, seeds[-1]), seeds[0], image.stamp, snapshot.trust, metric)
        return seeds if expected is None else [expected, *seeds]

    def _plain_seeds(self, stamp: int, snapshot: Snapshot) -> Iterator[np.ndarray]:
        """Constant velocity, then standing still."""
        last, before = self.last, self._before
        assert last is not None
        pose = last.pose_in(snapshot)
        if before is not None and before.image.stamp < last.image.stamp < stamp:
            ahead = (stamp - last.image.stamp) / (last.image.stamp - before.image.stamp)
            if ahead < TRACKING.longest_coast:
                yield pose @ tf.from_step(ahead * tf.to_step(tf.invert(before.pose_in(snapshot)) @ pose))
        yield pose

    def _verify(self, image: Image, seed: np.ndarray, verifier: Verifier) -> PoseFit | None:
        """Twice if the seed was far off, since the flow from there finds few landmarks, and those roughly."""
        assert self._reference is not None
        earlier = self._reference.image.grey, self._seen, self._reference.segment_in(verifier.snapshot)
        fit = verifier.verify(image, seed, *earlier)
        if fit is None or separation(tf.invert(seed) @ fit.pose, fit.scene_depth) < TRACKING.far_seed:
            return fit
        return best_of(fit, verifier.verify(image, fit.pose, *earlier))

    def _glance(self, image: Image, seed: np.ndarray, verifier: Verifier) -> TrackedFrame | None:
        """Close to the last frame that was verified in full, a few frames need only the flow from it."""
        reference, snapshot = self._reference, verifier.snapshot
        assert reference is not None
        keyframe = snapshot.keyframes.get(reference.place_in(snapshot).keyframe)
        if keyframe is None or self._glances >= TRACKING.glances or reference.degraded_reason:
            return None
        if reference.separation_in(snapshot, seed) >= TRACKING.glance_reach:
            return None
        fit = verifier.glance(image, seed, reference.image.grey, self._seen)
        if fit is None or honesty.degraded_reason(fit):
            return None
        self._before, self.last = self.last, TrackedFrame(image, fit, keyframe.hold(fit.pose))
        self._failures, self._glances = [], self._glances + 1
        self._reckoning.note(self.last)
        return self.last

    def _candidates(self, snapshot: Snapshot, prediction: Prediction, near: np.ndarray | None) -> list[Keyframe]:
        """Where the camera last was, and the places that look most like this one."""
        last = snapshot.keyframes.get(self.last.place_in(snapshot).keyframe) if self.last else None
        alike = islice(recovery.alike(snapshot.keyframes.values(), prediction.appearance, near), TRACKING.candidates)
        return list(dict.fromkeys(([last] if last and last.dense else []) + [keyframe for keyframe, _ in alike]))

    def _accept(
        self,
        image: Image,
        fit: PoseFit,
        segment: int,
        snapshot: Snapshot,
        continuous: bool = True,
        depth_scale: float | None = None,
    ) -> TrackedFrame:
        keyframe, covered = nearest_keyframe(snapshot, fit, segment)
        awaited = self._proposed is not None and self._proposed.separation_in(snapshot, fit.pose) < 1
        reason = self._judge(honesty.degraded_reason(fit))
        wanted = not (covered or awaited) or self._is_eager(image, fit, segment, snapshot)
        wanted = wanted and not (image.repeats and continuous and fit.landmarks)  # its stamp may not be its picture's
        earlier = self._earlier(image.stamp, snapshot) if wanted and continuous else None
        frame = TrackedFrame(image, fit, keyframe.hold(fit.pose), reason, wanted, None, depth_scale, earlier=earlier)
        frame = replace(frame, breaks_path=self._breaks_path(frame, snapshot, recognised=not continuous))
        return self._take(frame, continuous and self.last is not None and self.last.segment_in(snapshot) == segment)

    def _breaks_path(self, frame: TrackedFrame, snapshot: Snapshot, recognised: bool) -> bool:
        """True for the first sound frame after a leap that nothing has confirmed."""
        assert frame.fit is not None
        metric = snapshot.segments[frame.segment_in(snapshot)].scale_source
        vouched = self.carried or (metric and len(self._sensors.odometry)) or (self._trusted and frame.depth_scale)
        needed = gap.needed(0 if recognised else len(self._seen))
        if self._leap is None and not vouched and gap.is_a_leap(self.last, frame.image, frame.fit, needed):
            self._leap = gap.Leap(snapshot.landmarks.next_id, needed)
        if self._leap is not None and self._leap.is_confirmed(frame.fit):
            self._leap = None
        if self._leap is None or frame.degraded_reason:
            return False
        self._leap = None
        return True

    def _earlier(self, stamp: int, snapshot: Snapshot) -> tuple[Image, Anchored] | None:
        if not self._recent:
            return None
        frame = min(self._recent, key=lambda each: abs(stamp - each.image.stamp - TRACKING.look_back * SECOND))
        return (frame.image, frame.place_in(snapshot)) if frame.fit and frame.fit.landmarks else None

    def _is_eager(self, image: Image, fit: PoseFit, segment: int, snapshot: Snapshot) -> bool:
        """The IMU shows the scale only over several keyframes, so the first ones come closer together."""
        if not len(self._sensors.imu) or self._proposed:
            return False
        (seconds, step, most), members = TRACKING.eager, snapshot.members(segment)
        moved = separation(tf.invert(members[-1].pose) @ fit.pose, fit.scene_depth) > step
        return bool(moved and len(members) < most and image.stamp - members[-1].stamp >= seconds * SECOND)

    def _take(self, frame: TrackedFrame, continuous: bool) -> TrackedFrame:
        assert frame.fit is not None
        self._before, self.last = self.last if continuous else None, frame
        self._reference, self._seen, self._glances, self._failures = frame, frame.fit.seen, 0, []
        self._proposed = frame if frame.is_keyframe else self._proposed
        if not self._recent or frame.image.stamp - self._recent[-1].image.stamp > TRACKING.look_back * SECOND / 2:
            self._recent.append(frame)
        self.carried = None
        self._reckoning.note(frame)
        return frame

    def _judge(self, reason: str) -> str:
        on_probation = self._probation > 0
        self._probation = TRACKING.probation if reason else max(self._probation - 1, 0)
        return reason or "the last poses were doubtful" * on_probation

    def _begin_upright(self, image: Image, depth: np.ndarray, snapshot: Snapshot) -> TrackedFrame:
        """Begin the map at the first camera, levelled by its mount, an IMU at rest, or a floor in view."""
        pose, source, up = tf.BODY_FROM_OPTICAL, "camera", None
        if image.floor:
            source, up = "mount", image.floor.up
        elif (up := self._sensors.up(image.stamp)) is not None:
            source = "imu"
        elif floor := find_floor(snapshot.camera, depth):
            up = verticals.up_by_edges(snapshot.camera, image.grey, floor.up)
            source = source if up is None else "floor"
        pose = pose if up is None else tf.levelling(pose[:3, :3] @ up) @ pose
        return self._begin(image, recovery.Guess(pose, 1.0, 0, 1.0), depth, Segment(up_source=source))

    def _begin(self, image: Image, guess: recovery.Guess, depth: np.ndarray, segment: Segment) -> TrackedFrame:
        """Begin a segment at this frame, whose pose is then exact by definition."""
        fit, found = guess.unverified(depth), len(corners.detect(image.grey, self._usable, np.empty((0, 2))))
        if found >= TRACKING.fewest_corners:
            fit = replace(fit, covariance=fit.covariance * 1e-4, residual=0.0, landmarks=found)
        elif not self._trusted:
            return TrackedFrame(image)
        self._probation, self._leap, again = 0, None, self.last is not None and fit.landmarks
        reason = self._judge("tracking began again, in a new epoch" if again else honesty.degraded_reason(fit))
        return self._take(TrackedFrame(image, fit, None, reason, True, segment, guess.scale), continuous=False)

    def _give_up(
        self, image: Image, guess: recovery.Guess | None, depth: np.ndarray, snapshot: Snapshot
    ) -> TrackedFrame:
        """After a long loss, begin again near where the camera probably is."""
        self._failures, last = [*self._failures[: TRACKING.attempts - 1], image.stamp], self.last
        patient = (
            len(self._failures) < TRACKING.attempts or image.stamp - self._failures[0] < TRACKING.patience * SECOND
        )
        if patient or self.carried or last is None or last.fit is None:
            return TrackedFrame(image)
        scale = last.fit.scene_depth * last.zoom_in(snapshot) / float(np.median(depth))
        return self._begin(image, guess or recovery.Guess(last.pose_in(snapshot), scale, 0, 0), depth, Segment())
