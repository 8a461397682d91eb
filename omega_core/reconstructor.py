"""The pipeline: frames in; poses, depth and registers out."""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from omega_core import saved_maps, upright
from omega_core.dense.refine import refine_depth, with_metres
from omega_core.errors import OmegaError, first_line
from omega_core.frame import Frame, View
from omega_core.geometry.imu import ImuBuffer
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.hints import DepthHints
from omega_core.io.images import read_mask
from omega_core.map.snapshot import Snapshot
from omega_core.network import Network
from omega_core.network.prediction import Failure, Prediction
from omega_core.network.window import Window
from omega_core.result import Estimate, Result
from omega_core.scheduling import AtOnce
from omega_core.session import Session
from omega_core.sessions import Sessions
from omega_core.settings import Settings
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import FrameDepth, TrackedFrame


@dataclass(frozen=True, eq=False)
class Pending:
    """An answer of the network that the mapper has been given."""

    session: Session
    answer: Prediction | Failure
    depth: Future[FrameDepth | None]
    recovered: bool


class Reconstructor:
    """Call `process` on each frame, or its three steps: `track`, then `infer` on `window()`, then `integrate`.

    Only `prepare`, `window` and `infer` may run on another thread.
    """

    def __init__(
        self, settings: Settings | None = None, network: Network | None = None, epochs: Iterator[int] | None = None
    ) -> None:
        self.settings = settings or Settings()
        self._mask = read_mask(Path(self.settings.mask)) if self.settings.mask else None
        self.network = network or Network(self.settings)
        self.sensors = Sensors(camera_height=self.settings.camera_height)
        self.mapping: Executor = AtOnce()
        """Where the mapper runs. `Worker` gives it a thread."""
        self.needs_network = False
        """Whether leaving the last frame uninferred would change later output."""
        self._ids, self._epochs, self._hints = itertools.count(), epochs or itertools.count(), DepthHints()
        self._near: np.ndarray | None = None
        self.reset()

    # The algorithm

    def track(self, frame: Frame) -> Estimate:
        """Place a frame by its corners, and offer it to the network."""
        session = self.sessions.of(frame)
        view, image = session.offer(next(self._ids), frame, self.needs_network)
        tracked = session.doubted(session.tracker.track(image, session.snapshot))
        if tracked.is_keyframe:
            self.mapping.submit(session.mapper.add_keyframe, tracked)
        session.note(view, tracked)
        needed = session.mapper.needs_depth(tracked, hinted=self._hints.at(frame.stamp) is not None)
        self.needs_network = session.window.judge(session.has_moved_on(tracked), needed)
        return session.estimate(tracked, session.snapshot, fresh=True)

    def _recover(self, session: Session, prediction: Prediction) -> None:
        """Place a frame that could not be followed, with the network's help. There are no poses to hold up."""
        *earlier, view = prediction.window.views
        if self.network.config.trusted_cameras and not session.snapshot.keyframes:
            self.mapping.submit(session.mapper.guess_focal, prediction).result()
        depths = [session.depths.get(each) for each in earlier]
        tracked = session.tracker.recover(
            session.frames[view].image, session.snapshot, prediction, depths, session.near
        )
        session.estimator.recovery = self._settle(session, view, tracked)

    def _map(self, session: Session, frame: TrackedFrame, prediction: Prediction) -> FrameDepth | None:
        """Take a placed frame's depth into the map, and return it refined."""
        mapper, hint = session.mapper, self._hints.at(frame.image.stamp)
        hint = hint if hint is None else session.rectifier.rectify_depth(hint)
        assert prediction.depth is not None
        keyframe = mapper.add_priors(frame, prediction.depth)
        valid = mapper.snapshot.unfixed(session.rectifier.valid_for_network)
        if (depth := refine_depth(mapper.snapshot, frame, prediction, valid)) is None:
            return None
        hint = mapper.update_scale(keyframe, frame, depth, hint)
        depth = with_metres(mapper.snapshot, frame, depth, hint)
        mapper.add_depth(keyframe, frame, depth, prediction.appearance)
        mapper.close_loop(keyframe, frame, depth, prediction.appearance, session.near)
        mapper.evict(in_use=depth.place.keyframe)
        return depth

    # Its schedule

    def process(self, frame: Frame) -> Result:
        """The three steps, in order."""
        return self.complete(self.track(frame))

    def complete(self, estimate: Estimate, depth: bool = True) -> Result:
        """Run the network on the frame that has just been tracked. Its pose stays the one that `track` gave, if any."""
        window = self.window()
        result = self.integrate(self.infer(window, depth)) if window else None
        assert result is not None, "complete() follows track(), with no worker running"
        live = estimate.pose is not None and estimate.epoch == result.estimate.epoch and result.prediction is not None
        return replace(result, estimate=estimate) if live else result

    def window(self) -> Window | None:
        """The newest frame with its context, or None if there has been no frame since the last call."""
        return session.window.take() if (session := self.session) else None

    def prepare(self) -> None:
        """Work ahead on the next window's context, so that its newest frame will not have to wait for that."""
        if (session := self.session) and (context := session.window.upcoming()):
            self.network.prepare(context)

    def infer(self, window: Window, depth: bool = True) -> Prediction:
        """`depth=False` skips the dense head wherever no later output depends on it."""
        depth = depth or window.needs_depth or bool(self._hints)  # a hint may be late
        try:
            return upright.turned_back(self.network.predict(window, depth))
        except OmegaError:
            raise
        except Exception as error:  # each runtime has exception types of its own
            raise OmegaError(f"the network failed: {first_line(error)}") from error

    def integrate(self, prediction: Prediction) -> Result | None:
        """Take in a prediction, however late. None if its window is from before a reset."""
        pending = self.hand_over(prediction)
        return self.collect(pending) if pending else None

    def hand_over(self, answer: Prediction | Failure) -> Pending | None:
        """The first half of `integrate`. It waits for the mapper only to recover."""
        session, view = self.session, answer.window.newest
        if session is None or view not in session.frames:
            return None
        if isinstance(answer, Prediction) and not answer.is_sound():
            answer = Failure(answer.window, "the network's output is not finite")
        session.estimator.network_fault = answer.reason if isinstance(answer, Failure) else ""
        was_placed, depth = session.frames[view].fit is not None, AtOnce().submit(lambda: None)
        if isinstance(answer, Failure) or answer.depth is None:
            return Pending(session, answer, depth, False)
        if not was_placed:
            self._recover(session, answer)
        if (frame := session.frames[view]).fit is None:
            return Pending(session, answer, depth, False)
        return Pending(session, answer, self.mapping.submit(self._map, session, frame, answer), not was_placed)

    def collect(self, pending: Pending) -> Result | None:
        """The second half."""
        session, answer, view = pending.session, pending.answer, pending.answer.window.newest
        refined, snapshot = pending.depth.result(), session.snapshot
        if session is not self.session:
            return None
        frame, camera = session.frames[view], snapshot.camera.resized(*session.rectifier.network_size)
        result = Result(
            session.estimate(frame, snapshot, fresh=pending.recovered),
            camera,
            upright.turned(view.image, -view.turns),
            np.full(camera.size[::-1], np.nan, np.float32),
            None if isinstance(answer, Failure) else answer,
            self.network.fingerprint,
        )
        if refined is not None:
            session.depths[view] = refined
            if session.estimator.follows(frame, snapshot):
                floor = None if session.estimator.degraded_reason(frame, snapshot) else refined.floor
                result = replace(result, depth=refined.sure_in(snapshot), noise=refined.noise, floor=floor)
        for later in session.backlog(view) if pending.recovered else ():
            self._settle(session, later, session.tracker.track(session.frames[later].image, session.snapshot))
        return result

    def _settle(self, session: Session, view: View, tracked: TrackedFrame) -> TrackedFrame:
        if tracked.is_keyframe:
            self.mapping.submit(session.mapper.add_keyframe, tracked).result()
        session.frames[view] = tracked = session.doubted(tracked)
        session.estimator.follow(session.tracker.last, session.snapshot)
        return tracked

    # Maps and metres

    @property
    def session(self) -> Session | None:
        return self.sessions.current

    @property
    def odometry(self) -> PoseBuffer:
        """Add odom_from_camera poses, in metres, to get metric output."""
        return self.sensors.odometry

    @odometry.setter
    def odometry(self, poses: PoseBuffer) -> None:
        self.sensors.odometry = poses

    @property
    def imu(self) -> ImuBuffer:
        """Set its mount and add its samples, to get metres and up."""
        return self.sensors.imu

    @imu.setter
    def imu(self, samples: ImuBuffer) -> None:
        self.sensors.imu = samples

    @property
    def expects_metres(self) -> bool:
        return bool(self.sensors.feel_motion or self._hints or self.settings.camera_height)

    def add_depth_hint(self, stamp: int, depth: np.ndarray) -> None:
        """Metric depth, float32 at any size, registered to the camera's image. Holes are zero or NaN."""
        self._hints.add(stamp, depth)
        self.sensors.hinted = True

    def reset(self, loaded: Snapshot | None = None) -> None:
        """Forget everything, or everything but a map to localise in. The next frame begins a new epoch."""
        if loaded and self.session:
            loaded.require(self.session.rectifier.camera, self.session.calibrated)
        self.loaded, self._near = loaded, None
        self.sessions = Sessions(self._begin)

    def _begin(self, frame: Frame) -> Session:
        session = Session(
            frame, self.settings, self.network.config, self._mask, self.loaded, self._epochs, self.sensors
        )
        session.near, self._near = self._near, None
        return session

    def hint_pose(self, map_from_camera: np.ndarray) -> None:
        """Say roughly where the camera is in the loaded map. The images must still confirm it."""
        if self.loaded is None:
            raise OmegaError("no map has been loaded")
        if self.session:
            self.session.hint(map_from_camera)
        else:
            self._near = map_from_camera

    def maps(self) -> list[Snapshot]:
        """The present map, then the largest of those set aside if that is larger."""
        if self.loaded and self.settings.localise_only:
            return [self.loaded]
        present = self.session.snapshot if self.session else self.loaded
        size = len(present.keyframes) if present else 0
        aside = [each.snapshot for each in self.sessions.set_aside[:1] if len(each.snapshot.keyframes) > size]
        return [snapshot for snapshot in (present, *aside) if snapshot and snapshot.keyframes]

    def save_map(self, path: str | os.PathLike[str]) -> list[Path]:
        return saved_maps.save(self.maps(), self.network, Path(path))

    def load_map(self, path: str | os.PathLike[str]) -> None:
        """Localise in a saved map from the next frame on. If it cannot be read, nothing changes."""
        self.reset(saved_maps.load(Path(path), self.network))
