"""The node's parameters: the pipeline's settings and a few of its own. `config/omega.yaml` explains each."""

from dataclasses import asdict, dataclass
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from omega_core.errors import OmegaError
from omega_core.settings import Settings


@dataclass(frozen=True)
class NodeSettings(Settings):
    odom_frame: str = ""
    map_folder: str = "~/.ros/omega_maps"
    map_file: str = ""
    map_frame: str = ""
    publish_map_to_odom: bool = False
    autostart: bool = True


class Parameters:
    def __init__(self, node: Node) -> None:
        self._node, self.locked = node, False
        for name, default in asdict(NodeSettings()).items():  # typed here, so that 1 serves for 1.0
            node.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True))
        self.settings()
        node.add_on_set_parameters_callback(self._validate)

    def settings(self, **changes: Any) -> NodeSettings:
        values = {}
        for name, default in asdict(NodeSettings()).items():
            value, kind = changes.get(name, self._node.get_parameter(name).value), type(default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise OmegaError(f"{name} must be of type {kind.__name__}, not {value!r}")
            values[name] = kind(value)
        return NodeSettings(**values)

    def _validate(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters}
        try:
            if self.settings(**changes) != self.settings() and self.locked:
                raise OmegaError(
                    "parameters change only while the node is unconfigured: deactivate it and clean up first"
                )
        except OmegaError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)
