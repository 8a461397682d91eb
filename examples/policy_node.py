"""python policy_node.py POLICY: drive /cmd_vel from /omega/registers, and stop whenever they cannot be relied on.

An action is a whole twist, as `omega reconstruct --actions` takes from a bag, or just forward speed and turn rate.
"""

import sys
import time
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import Twist, Vector3
from omega_ros.msg import Registers
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from omega_core.io.messages import stamp_of
from omega_ros.registers import to_array
from training.adapters.policy.model import Policy


def twist(action: list[float]) -> Twist:
    x, y, z, roll, pitch, yaw = [action[0], 0.0, 0.0, 0.0, 0.0, action[1]] if len(action) == 2 else action
    return Twist(linear=Vector3(x=x, y=y, z=z), angular=Vector3(x=roll, y=pitch, z=yaw))


class PolicyNode(Node):
    def __init__(self, policy: Policy) -> None:
        super().__init__("omega_policy")
        self.policy, self.max_age, self.acted = policy, self.declare_parameter("max_age", 0.5).value, 0.0
        self.commands = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(Registers, "/omega/registers", self.on_registers, 1)
        self.create_timer(0.1, self.watch, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def on_registers(self, message: Registers) -> None:
        age = (self.get_clock().now().nanoseconds - stamp_of(message)) / 1e9
        if message.fingerprint != self.policy.config.fingerprint:
            self.stop(f"the fingerprint is {message.fingerprint}, not the policy's {self.policy.config.fingerprint}")
        elif abs(age) > self.max_age:
            self.stop(f"the registers are {age:.2f} s old")
        elif not message.complete:
            self.stop("the window is not complete")
        elif not np.isfinite(action := self.policy.act(to_array(message))).all():
            self.stop("the action is not finite")
        else:
            self.acted = time.monotonic()
            self.commands.publish(twist(action.tolist()))

    def watch(self) -> None:
        if time.monotonic() - self.acted > self.max_age:
            self.commands.publish(Twist())

    def stop(self, reason: str) -> None:
        self.commands.publish(Twist())
        self.get_logger().warning(f"stopped: {reason}", throttle_duration_sec=1)


rclpy.init()
rclpy.spin(PolicyNode(Policy.load(Path(sys.argv[1]))))
