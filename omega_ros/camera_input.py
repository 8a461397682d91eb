"""The camera's topics, turned into frames."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io import messages
from omega_core.io.levels import Levels
from omega_core.io.video import PacketDecoder
from omega_ros import transport
from omega_ros.complaints import Complaints
from omega_ros.matched import MatchedSubscription

QUEUE = 4
"""Frames. It rides out a recovery, and bounds the delay on a machine that is too slow."""
VIDEO_QUEUE = 30
"""Packets. One that is dropped costs every frame up to the next key frame."""
SILENCE, INFO_PATIENCE = 2.5, 0.5


class CameraInput:
    def __init__(self, node: Node, on_frame: Callable[[Frame, str], None], complain: Complaints) -> None:
        """`on_frame` gets each frame and its frame id. If it raises `OmegaError`, the frame counts as dropped."""
        self._node, self._on_frame, self._complain = node, on_frame, complain
        self.dropped, self._fault = 0, ""
        self._heard = self._accepted = time.monotonic()
        self._first: float | None = None
        self._info: CameraInfo | None = None
        self._lens: Calibration | None = None
        self._levels = Levels()
        self._video: PacketDecoder | None = None
        self._held: tuple[Frame, str] | None = None
        self._arrivals: deque[bool] = deque(maxlen=100)  # true for an image, false for a calibration
        topic, info = node.resolve_topic_name("image"), node.resolve_topic_name("camera_info")
        if info == node.resolve_topic_name("camera_info", only_expand=True):
            info = messages.sibling_camera_info(topic)
        self._images = MatchedSubscription(node, _message_type(topic), topic, self._on_image, QUEUE)
        self._infos = MatchedSubscription(node, CameraInfo, info, self._on_info, 1, latched=True)
        self.subscriptions = [self._infos, self._images]

    def trouble(self) -> str:
        """Why no frames are coming, or nothing if they are."""
        now, topic = time.monotonic(), self._images.topic
        if now - self._accepted < SILENCE:
            return ""
        if now - self._heard < SILENCE:
            return f"every image on {topic} is dropped: {self._fault}"
        known = self._node.get_topic_names_and_types()
        others = [name for name, kinds in known if set(kinds) & set(messages.IMAGE_TYPES) and self._is_offered(name)]
        listed = ", ".join(others) or "none"
        return f"no images on {topic}, which has {self._images.publishers} publisher(s); image topics: {listed}"

    def _is_offered(self, topic: str) -> bool:
        own = self._node.get_name(), self._node.get_namespace()
        return any(
            (info.node_name, info.node_namespace) != own for info in self._node.get_publishers_info_by_topic(topic)
        )

    def _on_info(self, message: CameraInfo) -> None:
        self._info, held, self._held = message, self._held, None
        if held is not None:
            self._take(*held)
        self._arrivals.append(False)
        if len(self._arrivals) == self._arrivals.maxlen and 0 < sum(self._arrivals) < 0.4 * len(self._arrivals):
            self._complain(
                f"{self._images.topic} brings far fewer images than calibrations: if the camera is best-effort, DDS is "
                f"losing them; run `{transport.CURE}` and restart this node (docs/troubleshooting.md)",
                once=True,
            )

    def _on_image(self, message: Any) -> None:
        self._heard = time.monotonic()
        self._first = self._first or self._heard
        self._arrivals.append(True)
        early = self._info is None and self._heard - self._first < INFO_PATIENCE
        if early:
            self._infos.refresh()  # a latched one comes only when it is asked for
        # A calibration that is on its way would begin a new epoch, so the first frames wait for it.
        waits = early and self._node.count_publishers(self._infos.topic)
        for frame in self._decoded(message):
            self._held = (frame, message.header.frame_id) if waits else None
            if not waits:
                self._take(frame, message.header.frame_id)

    def _decoded(self, message: Any) -> list[Frame]:
        stamp = messages.stamp_of(message)
        if stamp == 0:
            self._complain("images have no stamps: using the time of receipt", once=True)
            stamp = self._node.get_clock().now().nanoseconds
        if codec := messages.video_codec(message):
            if self._video is None:
                self._video = PacketDecoder(codec)
                self._images.deepen(VIDEO_QUEUE)
            if not (frames := self._video.decode(stamp, bytes(message.data))):
                self._fault = f"no {codec} key frame has come since the start, or since a packet was lost"
            return frames
        try:
            return [Frame(stamp, messages.decode_image(message, self._levels))]
        except OmegaError as error:
            self._drop(error)
            return []

    def _take(self, frame: Frame, frame_id: str) -> None:
        try:
            self._on_frame(replace(frame, calibration=self._calibration(*frame.size)), frame_id)
            self._accepted = time.monotonic()
        except OmegaError as error:
            self._drop(error)

    def _drop(self, error: OmegaError) -> None:
        self.dropped, self._fault = self.dropped + 1, str(error)
        self._complain(f"dropped a frame ({self.dropped} so far): {error}")

    def _calibration(self, width: int, height: int) -> Calibration | None:
        """Where the newest is of no use, the last one that was still holds for images of its size."""
        try:
            if self._info is None:
                raise OmegaError("nothing has come")
            calibration = messages.decode_calibration(self._info, self._images.topic)
            if calibration is None:
                raise OmegaError("neither K nor P is valid")
            self._lens = calibration.fitted(width, height)
            if doubt := self._lens.doubt:
                self._complain(doubt, once=True)
        except OmegaError as error:
            self._lens = self._lens if self._lens and self._lens.size == (width, height) else None
            instead = "keeping the last calibration" if self._lens else "estimating the intrinsics"
            self._complain(f"{instead}, with no use for {self._infos.topic}: {error}", once=True)
        return self._lens


def _message_type(topic: str) -> type:
    """By the name of its transport."""
    if not topic.endswith("/ffmpeg"):
        return Image if messages.base_topic(topic) == topic else CompressedImage
    try:
        from ffmpeg_image_transport_msgs.msg import FFMPEGPacket
    except ImportError as error:
        raise OmegaError(f"{topic} needs the ROS package ffmpeg_image_transport_msgs") from error
    return FFMPEGPacket
