"""python policy_node.py POLICY: drive /cmd_vel from /omega/registers, and stop whenever they cannot be relied on.

An action is a whole twist, as `omega registers --actions` takes from a bag, or just forward speed and turn rate.
A policy that was taught with `--state /odom` gets the velocity on `odom`.
"""

import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import Twist, Vector3
from nav_msgs.msg import Odometry
from omega_ros.msg import Registers
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from omega_core.io.actions import named
from omega_core.io.messages import stamp_of
from omega_ros.registers import to_array
from training.adapters.policy.model import Policy


def twist(action: list[float]) -> Twist:
    x, y, z, roll, pitch, yaw = [action[0], 0.0, 0.0, 0.0, 0.0, action[1]] if len(action) == 2 else action
    return Twist(linear=Vector3(x=x, y=y, z=z), angular=Vector3(x=roll, y=pitch, z=yaw))


class PolicyNode(Node):
    def __init__(self, policy: Policy) -> None:
        super().__init__("omega_policy")
        self.policy, self.max_age = policy, self.declare_parameter("max_age", 0.5).value
        self.plan, self.taken = None, 0.0  # a chunk of actions, and when its frame was taken, on a steady clock
        self.patience = 0.0  # the age at which it is given up
        self.odometry = deque(maxlen=200)
        self.commands = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(Registers, "/omega/registers", self.on_registers, 1)
        if policy.config.state:
            self.create_subscription(Odometry, "odom", lambda each: self.odometry.append(each), qos_profile_sensor_data)
        self.create_timer(
            min(policy.config.period or 0.1, 0.1), self.act, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def on_registers(self, message: Registers) -> None:
        age = (self.get_clock().now().nanoseconds - stamp_of(message)) / 1e9
        before = [each for each in self.odometry if 0 <= stamp_of(message) - stamp_of(each) <= self.max_age * 1e9]
        state = list(named(before[-1]).values()) if before else []
        if message.fingerprint != self.policy.config.fingerprint:
            self.stop(f"the fingerprint is {message.fingerprint}, not the policy's {self.policy.config.fingerprint}")
        elif abs(age) > self.max_age:
            self.stop(f"the registers are {age:.2f} s old")
        elif not message.complete:
            self.stop("the window is not complete")
        elif len(state) != self.policy.config.state:
            self.stop(f"odom has given no state of {self.policy.config.state} numbers for the frame")
        elif not np.isfinite(plan := self.policy.plan(to_array(message), state)).all():
            self.stop("the action is not finite")
        else:
            self.plan, self.taken = plan, time.monotonic() - max(age, 0)
            self.patience = max(age, 0) + self.max_age
            self.act()

    def act(self) -> None:
        """The chunk's action for now, which makes up for the time that the registers took."""
        age = time.monotonic() - self.taken
        if self.plan is None or age > self.patience:
            self.commands.publish(Twist())
        else:
            step = min(int(age / (self.policy.config.period or np.inf)), len(self.plan) - 1)
            self.commands.publish(twist(self.plan[step].tolist()))

    def stop(self, reason: str) -> None:
        self.plan = None
        self.act()
        self.get_logger().warning(f"stopped: {reason}", throttle_duration_sec=1)


rclpy.init()
rclpy.spin(PolicyNode(Policy.load(Path(sys.argv[1]))))
