"""The lifecycle node. Transitions are quick: weights are loaded, and engines built, on the worker."""

import itertools
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from omega_core.errors import OmegaError
from omega_core.network import Network
from omega_core.network.backends import machine
from omega_core.reconstructor import Reconstructor
from omega_ros.parameters import Parameters
from omega_ros.running import Running
from omega_ros.services import Services, map_file


class OmegaNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("reconstruct", namespace="omega", **options)
        self.parameters = Parameters(self)
        self.reconstructor: Reconstructor | None = None
        self._running: Running | None = None
        self._own_services: Services | None = None
        self._epochs, self._epoch = itertools.count(), 0  # they go on through cleanup, as subscribers do

    def start(self) -> None:
        """Configure and activate, unless `autostart` is off. Raises `OmegaError` if the model cannot be used."""
        if self.parameters.settings().autostart:
            self._prepare()
            for trigger in (self.trigger_configure, self.trigger_activate):
                if trigger() != TransitionCallbackReturn.SUCCESS:
                    raise OmegaError("the node could not start; see the error above")

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._configure)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._activate)

    def on_deactivate(self, state: LifecycleState | None = None) -> TransitionCallbackReturn:
        running, self._running = self._running, None
        if running is not None:
            self._epoch = running.epoch
            running.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState | None = None) -> TransitionCallbackReturn:
        self.on_deactivate()
        if self._own_services is not None:
            self._own_services.close()
        if self.reconstructor is not None:
            self.reconstructor.network.close()
        self.reconstructor, self._own_services, self.parameters.locked = None, None, False
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def _attempt(self, transition: Callable[[], None]) -> TransitionCallbackReturn:
        try:
            transition()
        except Exception as error:  # rclpy would swallow it without a word
            self.get_logger().error(str(error) if isinstance(error, OmegaError) else traceback.format_exc())
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        reconstructor = self.reconstructor or self._prepare()
        self._own_services = Services(self, reconstructor, self.parameters.settings().map_folder)
        self.parameters.locked = True

    def _activate(self) -> None:
        assert self.reconstructor is not None
        self._running = Running(self, self.reconstructor, self.parameters.settings(), self._epoch)

    def _prepare(self) -> Reconstructor:
        settings = self.parameters.settings()
        settings = replace(settings, threads=settings.threads or max(1, machine.cores() - 1))
        reconstructor = Reconstructor(settings, Network(settings, background=True), self._epochs)
        try:
            if settings.map_file:
                reconstructor.load_map(map_file(settings.map_folder, settings.map_file))
        except OmegaError:
            reconstructor.network.close()
            raise
        self.reconstructor = reconstructor
        return reconstructor
