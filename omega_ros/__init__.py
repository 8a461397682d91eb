"""The ROS 2 node: it only converts, schedules and publishes."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # lets a run from the source tree find the generated omega_ros.msg
