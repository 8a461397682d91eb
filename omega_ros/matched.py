"""A subscription that is as reliable as its publishers."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy


class MatchedSubscription:
    """A reliable subscriber gets nothing from a best-effort camera, and a best-effort one loses most large images."""

    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None], depth: int) -> None:
        self._node, self._kind, self._callback, self._depth = node, kind, callback, depth
        self.topic, self.publishers = topic, 0
        self._subscription: Any = None
        self.refresh()

    def refresh(self) -> None:
        offers = [info.qos_profile.reliability for info in self._node.get_publishers_info_by_topic(self.topic)]
        wanted = (
            ReliabilityPolicy.BEST_EFFORT if ReliabilityPolicy.BEST_EFFORT in offers else ReliabilityPolicy.RELIABLE
        )
        self.publishers = len(offers)
        if self._subscription is None or (offers and self._subscription.qos_profile.reliability != wanted):
            self.close()
            qos = QoSProfile(depth=self._depth, reliability=wanted)
            self._subscription = self._node.create_subscription(self._kind, self.topic, self._callback, qos)

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
