"""What `omega doctor --verify` does with one backend. Each of these calls runs in a process of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from omega_core.bench import rows
from omega_core.network.backend import Backend, Plan
from omega_core.network.backends import check, choice, machine
from omega_core.network.backends.engines import EngineBuilder
from omega_core.network.model.catalogue import Checkpoint
from omega_core.network.model.checkpoint import load
from omega_core.network.predictor import Predictor
from omega_core.network.window import Window
from omega_core.settings import Settings


@dataclass(frozen=True)
class Candidate:
    device: str
    backend: str
    """`baseline`, `torch`, `torch uncaptured`, `onnxruntime` or `tensorrt`."""
    precision: str = "float32"

    @property
    def has_engines(self) -> bool:
        return self.backend in ("onnxruntime", "tensorrt")

    @property
    def settings(self) -> Settings:
        return Settings(
            backend=self.backend if self.has_engines else "torch",
            device=self.device,
            precision="float32" if self.precision == "float32" else "auto",
        )


class Answer(NamedTuple):
    """For a window's newest frame, but the cameras are those of all."""

    depth: np.ndarray
    tokens: np.ndarray
    cameras: np.ndarray


class Errors(NamedTuple):
    """The worst over the windows."""

    depth: float
    """The mean, as a share of the depth."""
    tokens: float
    """As a share of their spread."""
    cameras: float


@dataclass(frozen=True)
class Measured:
    timing: rows.Timing
    errors: Errors | None
    """None for a baseline, which is only timed."""
    host_bytes: int


def candidates() -> list[Candidate]:
    """Every way in which this machine could run the network, with each device's baseline first."""
    found = []
    for device in ("cuda", "cpu") if machine.gpu() else ("cpu",):
        precisions = ["float32", "bfloat16"] if machine.has_bfloat16(device) else ["float32"]
        found += [Candidate(device, "baseline", precisions[-1] if device == "cuda" else "float32")]
        found += [Candidate(device, "torch uncaptured", precisions[-1])] * (device == "cuda")
        found += [Candidate(device, "torch", precision) for precision in precisions]
        if machine.torch_can_compile() and device == "cuda" and machine.tensorrt():
            found += [Candidate(device, "tensorrt", precision) for precision in precisions]
        if machine.torch_can_compile() and device == "cpu" and machine.library("onnxruntime"):
            found += [Candidate(device, "onnxruntime", precision) for precision in ("float32", "int8")]
    return found


def _windows(plan: Plan) -> Iterator[Window]:
    """One that is filling, a full one, and one that has moved on from it, in frames that no engine was built with."""
    views = Window.of(islice(check.images(plan, first=5), plan.frames + 1)).views
    yield from (Window(views[:2]), Window(views[:-1]), Window(views[-min(3, plan.frames) :]))


@torch.no_grad()
def reference(source: Checkpoint, plan: Plan) -> list[Answer]:
    """The plain whole-window pass, in float32 on the CPU."""
    network, answers = load(source), []
    for window in _windows(plan):
        images = torch.from_numpy(np.stack([view.image for view in window.views])).permute(0, 3, 1, 2) / 255
        output = network(images[None], plan.config.causal)
        answers.append(Answer(output.depth[0, -1].numpy(), output.tokens[0, -1].numpy(), output.cameras[0].numpy()))
    return answers


def build(source: Checkpoint, plan: Plan, candidate: Candidate) -> None:
    """Apart from `measure`, so that building counts towards neither its time nor its memory."""
    _open(source, plan, candidate)


def measure(source: Checkpoint, plan: Plan, candidate: Candidate, wanted: list[Answer], seconds: float) -> Measured:
    backend = None if candidate.backend == "baseline" else _open(source, plan, candidate)
    errors = _errors(Predictor(backend), wanted) if backend else None
    timing = rows.time_backend(backend, source, plan, candidate.settings, seconds)
    return Measured(timing, errors, machine.peak_memory())


def _open(source: Checkpoint, plan: Plan, candidate: Candidate) -> Backend:
    """With no falling back to another backend."""
    if compiler := choice.compiler(candidate.settings):
        return EngineBuilder(source, plan, compiler, may_build=True).open(candidate.precision == "float32")
    return choice.open_torch(source, plan, candidate.settings, captured=candidate.backend == "torch")


def _errors(predictor: Predictor, wanted: list[Answer]) -> Errors:
    errors = []
    for window, want in zip(_windows(predictor.plan), wanted, strict=True):
        got = predictor.predict(window)
        assert got.depth is not None
        spreads = check.difference(got.tokens, want.tokens), check.difference(got.cameras, want.cameras)
        errors.append((np.abs(got.depth / want.depth - 1).mean(), *spreads))
    return Errors(*np.max(errors, 0).tolist())
