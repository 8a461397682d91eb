"""Comparing an engine with PyTorch, one stage at a time, on frames of the demo clip."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from omega_core.demo import CLIP
from omega_core.io.sources import open_footage
from omega_core.network.backend import Array, Backend, Plan
from omega_core.network.predictor import Predictor
from omega_core.network.window import Window

TOLERANCE = {"float32": 0.01, "bfloat16": 0.05, "int8": 0.05}
"""Error allowed, as a share of the output's spread. GPUs run float32 products as TF32."""


class Recorder(Backend):
    """Passes calls on, and saves each stage's last inputs and outputs. It pads windows as an engine needs them."""

    def __init__(self, plain: Backend) -> None:
        super().__init__(plain.plan, plain.name)
        self.plain = plain
        self.calls: dict[str, dict[str, np.ndarray]] = {}

    def run(self, stage: str, *inputs: Array) -> list[Array]:
        padded = stage == "text" or (stage == "fuse" and not self.plan.config.causal)
        given = (inputs[0][: inputs[1][0]], inputs[1]) if padded else inputs
        outputs = [self.plain.numpy(output) for output in self.plain.run(stage, *given)]
        sides = {"in": inputs, "out": outputs}
        self.calls[stage] = {f"{side}{i}": np.array(x) for side, arrays in sides.items() for i, x in enumerate(arrays)}
        return outputs


def images(plan: Plan, first: int = 0, step: int = 10) -> Iterator[np.ndarray]:
    """Frames of the demo clip at the network's size, over and over."""
    frames = islice(open_footage(CLIP).frames, first, None, step)
    return cycle(cv2.resize(frame.image, (plan.width, plan.height), interpolation=cv2.INTER_AREA) for frame in frames)


def record(plain: Backend, folder: Path) -> None:
    """Save the float32 answers for a window that is still filling and for a full one."""
    plan, recorder = plain.plan, Recorder(plain)
    views, predictor = Window.of(islice(images(plan), plan.frames)).views, Predictor(recorder)
    for count in {2, plan.frames}:
        predictor.predict(Window(views[:count]))
        for stage, arrays in recorder.calls.items():
            np.savez(folder / f"{stage}-{count}.npz", **arrays)  # type: ignore[arg-type]


def cases(stage: str, recorded: Path) -> Iterator[tuple[list[np.ndarray], list[np.ndarray]]]:
    """Inputs, and the outputs wanted for them."""
    for path in sorted(recorded.glob(f"{stage}-*.npz")):
        with np.load(path) as case:
            inputs, wanted = ([case[name] for name in case if name.startswith(side)] for side in ("in", "out"))
        yield inputs, wanted


def error(backend: Backend, stage: str, recorded: Path) -> float:
    """The worst error over the stage's outputs and recorded cases; infinite for anything malformed."""
    errors = []
    for inputs, wanted in cases(stage, recorded):
        outputs = backend.run(stage, *inputs)
        errors += [difference(backend.numpy(got)[: len(want)], want) for got, want in zip(outputs, wanted, strict=True)]
    return max(errors, default=np.inf)


def difference(got: np.ndarray, want: np.ndarray) -> float:
    """As a share of the wanted values' spread."""
    if got.shape != want.shape or not np.isfinite(got).all():
        return np.inf
    return float(np.linalg.norm(got - want) / np.linalg.norm(want - want.mean()))


def describe(plan: Plan) -> str:
    return f"{plan.width}x{plan.height}, window of {plan.frames}"
