"""What exists while the node is active: frames go to the pipeline, and what it gives goes out."""

import time
from dataclasses import replace

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.odd_frames import LiveStamps
from omega_core.reconstructor import Reconstructor
from omega_core.result import Estimate
from omega_core.worker import Worker
from omega_ros import localiser
from omega_ros.camera_input import CameraInput
from omega_ros.complaints import Complaints
from omega_ros.frames import Frames
from omega_ros.maps import MapOutput
from omega_ros.outputs import Outputs
from omega_ros.parameters import NodeSettings
from omega_ros.scale_input import ScaleInput
from omega_ros.status import Reporter


class Running:
    def __init__(self, node: Node, reconstructor: Reconstructor, settings: NodeSettings, epoch: int) -> None:
        """`epoch` is reported until a frame comes."""
        self._node = node
        self._reconstructor = reconstructor
        self._map_to_odom = settings.publish_map_to_odom
        self._complain = Complaints()
        frames = Frames(node.get_namespace(), settings.map_frame, settings.publish_map_to_odom)
        if settings.odom_frame in (frames.map(metric=True), frames.odom):
            raise OmegaError(f"odom_frame '{settings.odom_frame}' is this node's own output")
        self._outputs = Outputs(node, frames, settings.robot_height)
        self._reporter = Reporter(node, self._outputs)
        self._reporter.status.epoch, self._stamps = epoch, LiveStamps()
        self._map = MapOutput(self._outputs, reconstructor)
        self._ready = node.create_guard_condition(self._on_results)
        self._worker = Worker(reconstructor, self._ready.trigger)
        self._camera = CameraInput(node, self._on_frame, self._complain)
        self._scale = ScaleInput(node, reconstructor, frames, settings.odom_frame, self._complain)
        self._localiser = localiser.Localiser(
            node, reconstructor, self._scale.kinematics, self._outputs, self._complain
        )
        self._subscriptions = [*self._camera.subscriptions, *self._scale.subscriptions]
        wall = Clock(clock_type=ClockType.STEADY_TIME)  # these go on when simulated time stops
        self._timers = [node.create_timer(0.2, self._poll, clock=wall), node.create_timer(1.0, self._beat, clock=wall)]
        if settings.publish_map_to_odom:
            self._timers.append(node.create_timer(localiser.PERIOD, self._localiser.send, clock=wall))

    @property
    def epoch(self) -> int:
        return self._reporter.status.epoch

    def close(self) -> None:
        self._worker.stop()
        for timer in self._timers:
            self._node.destroy_timer(timer)
        for subscription in self._subscriptions:
            subscription.close()
        self._scale.close()
        self._localiser.close()
        self._map.close()
        self._outputs.close()
        self._node.destroy_guard_condition(self._ready)

    def _on_frame(self, frame: Frame, frame_id: str) -> None:
        self._on_results()  # the executor would let a finished result wait for this frame
        if self._reconstructor.session is None:
            self._stamps = LiveStamps()
        if oddity := self._stamps.oddity(frame, time.monotonic()):
            raise OmegaError(oddity)
        self._outputs.frames.image = self._scale.optical(frame_id)
        estimate = self._reconstructor.track(
            replace(frame, floor=self._scale.kinematics.floor(self._outputs.frames.image))
        )
        self._worker.wake(self._outputs.wants_depth())
        self._publish(estimate)

    def _on_results(self) -> None:
        for result in self._worker.results():
            self._reporter.note_depth(result.estimate.stamp, self._reconstructor.network.backend_name)
            if result.prediction is None:
                self._complain(result.estimate.reason)
            self._publish(result.estimate, late=True, is_news=result.prediction is None)
            self._outputs.send_result(result)

    def _publish(self, estimate: Estimate, late: bool = False, is_news: bool = False) -> None:
        if placed := self._outputs.send_pose(estimate):
            if self._map_to_odom:
                self._localiser.note(estimate)
            self._reporter.poses.tick()
        self._reporter.status.dropped = self._camera.dropped
        if placed or is_news or not late:
            self._reporter.report(estimate, late)

    def _poll(self) -> None:
        self._on_results()  # in case the executor missed a trigger, as it may under a fast /clock
        for subscription in self._subscriptions:
            subscription.refresh()
        self._map.poll()

    def _beat(self) -> None:
        trouble = self._camera.trouble()
        for complaint in filter(None, (trouble, self._scale.trouble())):
            self._complain(complaint)
        self._reporter.status.dropped = self._camera.dropped
        self._reporter.beat(trouble)
        self._map.beat()
