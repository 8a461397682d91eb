"""Turn each message from /omega/registers into an array."""

import rclpy
from omega_ros.msg import Registers

from omega_ros.registers import to_array


def on_registers(message: Registers) -> None:
    tokens = to_array(message)
    print(f"{tokens.shape} tokens from a window of {len(message.window)} frames", flush=True)


rclpy.init()
node = rclpy.create_node("registers_subscriber")
node.create_subscription(Registers, "/omega/registers", on_registers, 1)
rclpy.spin(node)
