"""Timing one way of running one network. Each row runs in a process of its own, so that its memory is its own."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from omega_core.bench import baseline
from omega_core.frame import View
from omega_core.network.backend import Array, Backend, Plan
from omega_core.network.backends import check, choice, machine
from omega_core.network.backends.pytorch import PlainTorch
from omega_core.network.model.catalogue import Checkpoint
from omega_core.network.model.checkpoint import load
from omega_core.network.predictor import Predictor
from omega_core.network.window import MotionWindow, Window
from omega_core.settings import Settings

KEYFRAME_EVERY = 3
METHODS = {
    "baseline": "the whole window through plain PyTorch",
    "cached": "the same kernels, with no frame computed twice",
    "kernels": "and folded constants, with packed weights or CUDA graphs, in float32",
    "narrow": "and bfloat16, where the processor has it",
    "engine": "ONNX Runtime or TensorRT, at the fastest precision that passes its check",
}


@dataclass
class Timing:
    backend: str
    seconds: list[float] = field(default_factory=list)
    stage_seconds: dict[str, float] = field(default_factory=dict)
    stage_calls: dict[str, int] = field(default_factory=dict)
    depth: np.ndarray | None = None
    """Of the first window, which is the same in every row."""
    peak_bytes: int = 0


class Timed(Backend):
    def __init__(self, inner: Backend) -> None:
        super().__init__(inner.plan, inner.name)
        self.inner, self.static = inner, inner.static
        self.seconds: dict[str, float] = defaultdict(float)
        self.calls: Counter[str] = Counter()

    def run(self, stage: str, *inputs: Array) -> list[Array]:
        start, outputs = time.perf_counter(), self.inner.run(stage, *inputs)
        self.inner.numpy(outputs[0].reshape(-1)[:1])  # waits for a GPU
        self.seconds[stage] += time.perf_counter() - start
        self.calls[stage] += 1
        return outputs

    def zeros(self, *shape: int) -> Array:
        return self.inner.zeros(*shape)

    def numpy(self, array: Array) -> np.ndarray:
        return self.inner.numpy(array)


def windows(plan: Plan) -> Iterator[Window]:
    """The demo clip in the steady state, from the last frame of a full window on."""
    sliding = MotionWindow(plan.frames, plan.config.causal)
    for index, image in enumerate(check.images(plan, step=1)):
        sliding.push(View(index, index, image))
        sliding.judge(changed=index % KEYFRAME_EVERY == 0)
        if (window := sliding.take()) and index >= KEYFRAME_EVERY * (plan.frames - 1) - 1:
            yield window


def measure(source: Checkpoint, plan: Plan, method: str, settings: Settings, seconds: float) -> Timing:
    backend = None if method == "baseline" else _backend(source, plan, method, settings)
    return time_backend(backend, source, plan, settings, seconds)


def time_backend(backend: Backend | None, source: Checkpoint, plan: Plan, settings: Settings, seconds: float) -> Timing:
    """Whole cycles of the window, restarts included, for about `seconds` and at least one cycle. None: the baseline."""
    timed = Timed(backend) if backend else None
    predictor, stream = timed and Predictor(timed), windows(plan)
    step = (lambda window: predictor.predict(window).depth) if predictor else baseline.whole_window(source, settings)
    timing = Timing(timed.name if timed else "torch plain", depth=step(next(stream)))
    period = KEYFRAME_EVERY * max(plan.frames - 2, 1) if timed and plan.config.causal else 2
    if timed:
        timed.seconds.clear()
        timed.calls.clear()
    while sum(timing.seconds) < seconds:
        for window in islice(stream, period):
            start = time.perf_counter()
            step(window)
            timing.seconds.append(time.perf_counter() - start)
    if timed:
        timing.stage_seconds, timing.stage_calls = dict(timed.seconds), dict(timed.calls)
    on_gpu = choice.device(settings) == "cuda"
    timing.peak_bytes = baseline.gpu_bytes() if on_gpu else machine.peak_memory()
    return timing


def _backend(source: Checkpoint, plan: Plan, method: str, settings: Settings) -> Backend:
    if method == "engine":
        return choice.open_backend(source, plan, settings, may_build=True)
    if method == "cached":
        return PlainTorch(plan, load(source), choice.device(settings))
    precision = "float32" if method == "kernels" else "auto"
    return choice.open_torch(
        source, plan, Settings(device=settings.device, precision=precision, threads=settings.threads)
    )
