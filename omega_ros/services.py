"""`reset`, `save_map` and `load_map`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from omega_core.errors import OmegaError
from omega_core.reconstructor import Reconstructor
from omega_ros.srv import MapFile


def map_path(folder: str, name: str) -> Path:
    """Where a map of this name lives. Neither `..`, an absolute path nor a link leads out of the folder."""
    root = Path(folder).expanduser().resolve()
    path = (root / f"{(name or 'map').removesuffix('.omap')}.omap").resolve()
    if not path.is_relative_to(root):
        raise OmegaError(f"'{name}' is outside map_folder ({root})")
    return path


def create_services(node: Node, reconstructor: Reconstructor, folder: str) -> list[Any]:
    def reset(request: Trigger.Request) -> str:
        reconstructor.reset()
        return "the next frame begins a new epoch"

    def save(request: MapFile.Request) -> str:
        reconstructor.save_map(path := map_path(folder, request.name))
        return f"saved {path}"

    def load(request: MapFile.Request) -> str:
        reconstructor.load_map(path := map_path(folder, request.name))
        return f"loaded {path}"

    services = [(Trigger, "reset", reset), (MapFile, "save_map", save), (MapFile, "load_map", load)]
    return [node.create_service(kind, name, partial(_answer, action)) for kind, name, action in services]


def _answer(action: Callable[[Any], str], request: Any, response: Any) -> Any:
    try:
        response.message, response.success = action(request), True
    except (OmegaError, OSError) as error:
        response.message = str(error)
    return response
