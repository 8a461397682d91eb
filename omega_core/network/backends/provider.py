"""Keeping a backend that works at hand for the current image size, without making the caller wait for an engine."""

import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from omega_core.errors import OmegaError, first_line
from omega_core.network.backend import Backend, Plan
from omega_core.network.backends import choice, machine
from omega_core.network.backends.engines import NotBuilt
from omega_core.network.model.catalogue import BUNDLED, Checkpoint
from omega_core.network.predictor import Predictor
from omega_core.settings import Settings

log = logging.getLogger("omega")
Outcome = TypeVar("Outcome")

BUILDER = "import os, runpy; os.setpgrp(); os.nice(10); runpy.run_module('omega_core', run_name='__main__')"
"""A process group of its own is out of reach of Ctrl-C, and `close` ends it. A session of its own would be too, but
Linux shares the cores out between sessions, whatever their niceness."""


class Provider:
    """Holds one backend at a time, and steps down a ladder of ever safer ones when that fails.

    With `background`, missing engines are built by another process while PyTorch serves.
    Without it they are built on the spot if their backend was asked for by name, and otherwise left unbuilt.
    The bundled model's on a CPU are always built on the spot.
    """

    def __init__(self, source: Checkpoint, settings: Settings, background: bool = False) -> None:
        self.source, self.settings, self.background = source, settings, background
        compiler = choice.compiler(settings)  # refuses impossible settings now, not at the first frame
        if settings.device == "auto" and (fault := machine.gpu_fault()):
            log.warning("running on the CPU, because %s", fault)
        self._ladder: list[tuple[str, Callable[[Plan], Backend | None]]] = []
        if compiler:
            self._ladder += [(compiler.name, self._open_engines)]
        if choice.device(settings) == "cuda":
            self._ladder += [
                ("torch cuda", lambda plan: choice.open_torch(source, plan, settings)),
                ("torch cuda uncaptured", lambda plan: choice.open_torch(source, plan, settings, captured=False)),
            ]
        self._ladder += [("torch cpu", lambda plan: choice.open_torch(source, plan, replace(settings, device="cpu")))]
        self.name = ""
        """Of the backend that was opened last."""
        self.builder: subprocess.Popen[bytes] | None = None
        self._plan: Plan | None = None
        self._predictor: Predictor | None = None
        self._rung, self._builder_has_run = 0, False

    def run(self, plan: Plan, work: Callable[[Predictor], Outcome]) -> Outcome:
        """If every backend fails, the fault may be the work's own, so the next call starts where this one did."""
        self._follow(plan)
        for rung in range(self._rung, len(self._ladder)):
            try:
                if self._open(rung, plan):
                    assert self._predictor is not None
                    outcome, self._rung = work(self._predictor), rung
                    return outcome
                continue
            except OmegaError:  # a damaged checkpoint, which no other backend would mend
                raise
            except Exception as error:  # each runtime has exception types of its own
                fault = f"{self._ladder[rung][0]} failed: {first_line(error)}"
            self._drop()  # outside the handler, whose traceback holds the backend
            if rung + 1 < len(self._ladder):
                log.warning("%s; falling back to %s", fault, self._ladder[rung + 1][0])
        raise OmegaError(f"no backend could run the network: {fault}")

    def close(self) -> None:
        builder, self.builder = self.builder, None
        if builder is not None:
            builder.kill()
            builder.wait()

    def _follow(self, plan: Plan) -> None:
        """Go back to the top of the ladder for a new plan, or for engines that have just been built."""
        if plan != self._plan:
            self.close()
            self._plan, self._rung, self._builder_has_run = plan, 0, False
            if self._predictor is not None:
                self._drop()
        elif self.builder is not None and self.builder.poll() is not None:
            built, self.builder = self.builder.returncode == 0, None
            if built:
                self._rung = 0
                self._drop()
            else:
                log.warning("the engine build failed, so PyTorch goes on serving")

    def _open(self, rung: int, plan: Plan) -> bool:
        """False for engines that are missing or refused."""
        if self._predictor is None and (backend := self._ladder[rung][1](plan)):
            if backend.name != self.name:
                log.info("backend: %s", backend.name)
            self._predictor, self.name = Predictor(backend), backend.name
        return self._predictor is not None

    def _drop(self) -> None:
        self._predictor = None
        machine.free_memory()

    def _open_engines(self, plan: Plan) -> Backend | None:
        may_build = not self.background and self.settings.backend != "auto"
        try:
            return choice.open_engines(self.source, plan, self.settings, may_build)
        except NotBuilt:
            options = {"input-size": f"{plan.width}x{plan.height}", "window": plan.frames}
        options |= {} if self.source.path == BUNDLED else {"model": self.source.path}
        for name in ("backend", "device", "precision"):
            options |= {} if (value := getattr(self.settings, name)) == "auto" else {name: value}
        arguments = ["build-engine", *(f"--{name}={value}" for name, value in options.items())]
        if self.background and not self._builder_has_run:
            log.info("serving from PyTorch while engines are built")
            command = [sys.executable, "-c", BUILDER, *arguments, "--threads=1"]
            self.builder = subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            self._builder_has_run = True
        else:
            log.info("`omega %s` makes later runs faster", shlex.join(arguments))
        return None
