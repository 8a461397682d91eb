"""`reset`, `save_map` and `load_map`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from omega_core import saved_maps
from omega_core.errors import OmegaError, first_line
from omega_core.reconstructor import Reconstructor
from omega_core.scheduling import Background
from omega_ros.srv import MapFile

NICENESS = 3


def map_path(folder: str, name: str) -> Path:
    """Where a map of this name lives. Neither `..`, an absolute path nor a link leads out of the folder."""
    root = Path(folder).expanduser().resolve()
    path = (root / f"{(name or 'map').removesuffix('.omap')}.omap").resolve()
    if not path.is_relative_to(root):
        raise OmegaError(f"'{name}' is outside map_folder ({root})")
    return path


def map_file(folder: str, name: str) -> Path:
    """For the parameter, which the node's owner sets: a name in the folder, or any absolute path."""
    path = Path(name).expanduser()
    return path if path.is_absolute() else map_path(folder, name)


class Services:
    """Files are read and written on a thread, so that poses go on meanwhile. A call that fails changes nothing."""

    def __init__(self, node: Node, reconstructor: Reconstructor, folder: str) -> None:
        self._node, self._reconstructor, self._folder = node, reconstructor, folder
        self._thread, self._wake = Background("map file", NICENESS), node.create_guard_condition(lambda: None)
        group = MutuallyExclusiveCallbackGroup()  # a call that is waiting keeps its group to itself
        actions = (Trigger, "reset", self._reset), (MapFile, "save_map", self._save), (MapFile, "load_map", self._load)
        self._services = [
            node.create_service(kind, name, _answering(action), callback_group=group) for kind, name, action in actions
        ]

    def close(self) -> None:
        self._thread.shutdown()
        for service in self._services:
            self._node.destroy_service(service)
        self._node.destroy_guard_condition(self._wake)

    async def _reset(self, request: Trigger.Request) -> str:
        self._reconstructor.reset()
        return "the next frame begins a new epoch"

    async def _save(self, request: MapFile.Request) -> str:
        maps, path = self._reconstructor.maps(), map_path(self._folder, request.name)
        first, *others = await self._in_background(saved_maps.save, maps, self._reconstructor.network, path)
        return f"saved {first}" + "".join(f", and a larger map that was set aside as {other}" for other in others)

    async def _load(self, request: MapFile.Request) -> str:
        path = map_path(self._folder, request.name)
        self._reconstructor.reset(await self._in_background(saved_maps.load, path, self._reconstructor.network))
        return f"loaded {path}"

    async def _in_background(self, work: Callable[..., Any], *arguments: Any) -> Any:
        finished, job = Future(executor=self._node.executor), self._thread.submit(work, *arguments)

        def finish(_: object) -> None:
            finished.set_result(True)
            self._wake.trigger()

        job.add_done_callback(finish)
        await finished
        return job.result()


def _answering(action: Callable[[Any], Awaitable[str]]) -> Callable[[Any, Any], Awaitable[Any]]:
    async def answer(request: Any, response: Any) -> Any:
        try:
            response.message, response.success = await action(request), True
        except Exception as error:  # whatever it is, it must not end the node
            response.message = first_line(error)
        return response

    return answer
