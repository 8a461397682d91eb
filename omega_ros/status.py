"""`status` and `/diagnostics`."""

import logging
import math
import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from omega_core.result import Estimate
from omega_core.stamps import SECOND
from omega_ros.headers import header
from omega_ros.msg import Status
from omega_ros.outputs import Outputs

log = logging.getLogger("omega")
LEVELS = {
    Status.TRACKING: DiagnosticStatus.OK,
    Status.LOST: DiagnosticStatus.ERROR,
    Status.STALE: DiagnosticStatus.STALE,
}


class Rate:
    SPAN = 2.0

    def __init__(self) -> None:
        self._ticks: deque[float] = deque(maxlen=1000)

    def tick(self) -> None:
        self._ticks.append(time.monotonic())

    def hertz(self) -> float:
        while self._ticks and self._ticks[0] < time.monotonic() - self.SPAN:
            self._ticks.popleft()
        return len(self._ticks) / self.SPAN


class Reporter:
    def __init__(self, node: Node, outputs: Outputs) -> None:
        self._node, self._outputs = node, outputs
        self.status = Status(state=Status.INITIALISING, reason="waiting for images", residual=-1.0)
        self.poses, self._depths, self._stamp = Rate(), Rate(), 0

    def note_depth(self, stamp: int, backend: str) -> None:
        self._depths.tick()
        self.status.age = (self._node.get_clock().now().nanoseconds - stamp) / SECOND
        self.status.backend = backend

    def report(self, estimate: Estimate, late: bool = False) -> None:
        """A `late` estimate is for a frame that has been reported before, and is sent only if the state changes."""
        status = self.status
        if late and (status.state, status.epoch) == (estimate.state.value, estimate.epoch):
            return
        if estimate.metric and not status.metric:
            log.info("output is in metres from now on (from %s)", estimate.scale_source)
        self._stamp = max(self._stamp, estimate.stamp) if late else estimate.stamp
        status.header = header(self._stamp, self._outputs.frames.map(estimate.metric))
        status.state = estimate.state.value
        status.residual = -1.0 if math.isnan(estimate.residual) else estimate.residual
        for name in ("reason", "epoch", "metric", "scale_source", "up_source", "intrinsics", "landmarks"):
            setattr(status, name, getattr(estimate, name))
        self._send()

    def beat(self, trouble: str) -> None:
        """Call once a second, with the reason why no frames come, if there is one."""
        status = self.status
        if trouble:
            status.state, status.reason = Status.STALE, trouble
        if trouble or not self._stamp:
            self._send()
        self._outputs.send("/diagnostics", self._diagnostics)

    def _send(self) -> None:
        self.status.pose_rate, self.status.depth_rate = self.poses.hertz(), self._depths.hertz()
        self._outputs.send("status", lambda: self.status)

    def _diagnostics(self) -> DiagnosticArray:
        status = self.status
        names = [name for name in Status.get_fields_and_field_types() if name not in ("header", "reason")]
        entry = DiagnosticStatus(
            level=LEVELS.get(status.state, DiagnosticStatus.WARN),
            name=self._node.get_fully_qualified_name(),
            message=": ".join(filter(None, (status.state, status.reason))),
            hardware_id=self._outputs.frames.image,
            values=[KeyValue(key=name, value=str(getattr(status, name))) for name in names],
        )
        return DiagnosticArray(header=header(self._node.get_clock().now().nanoseconds, ""), status=[entry])
