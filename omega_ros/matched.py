"""A subscription that is as reliable as its publishers."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class MatchedSubscription:
    """A reliable subscriber gets nothing from a best-effort camera, and a best-effort one loses most large images."""

    def __init__(
        self, node: Node, kind: type, topic: str, callback: Callable[[Any], None], depth: int, latched: bool = False
    ) -> None:
        """With `latched`, it also asks for what was sent before it began, if every publisher keeps that."""
        self._node, self._kind, self._callback, self._depth, self._latched = node, kind, callback, depth, latched
        self.topic, self.publishers = topic, 0
        self._subscription: Any = None
        self._policies: dict[str, Any] = {}
        self.refresh()

    def refresh(self) -> None:
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]
        lossy = any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers)
        kept = self._latched and {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        policies = {
            "reliability": ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE,
            "durability": DurabilityPolicy.TRANSIENT_LOCAL if kept else DurabilityPolicy.VOLATILE,
        }
        self.publishers = len(offers)
        if self._subscription is None or (offers and policies != self._policies):
            self.close()
            qos, self._policies = QoSProfile(depth=self._depth, **policies), policies
            self._subscription = self._node.create_subscription(self._kind, self.topic, self._on_message, qos)

    def deepen(self, depth: int) -> None:
        self.close()
        self._depth, self._subscription = depth, None
        self.refresh()

    def _on_message(self, message: Any) -> None:
        self._callback(message)

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)


class SensorSubscription(MatchedSubscription):
    """Takes all that is waiting. The executor gives each topic one message in turn, so that on a busy machine a sensor
    that is faster than the camera would fall ever further behind it."""

    def _on_message(self, message: Any) -> None:
        self._callback(message)
        for _ in range(self._depth):
            with self._subscription.handle:
                taken = self._subscription.handle.take_message(self._kind, False)
            if taken is None:
                break
            self._callback(taken[0])
