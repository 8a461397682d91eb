"""The bundled model's stages as they were exported ahead of time, for any size and window and without their weights.

With them ONNX Runtime's engines take seconds to build, and no PyTorch. `scripts/ship_graphs.py` writes the file.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors import safe_open

from omega_core.network.backend import Array, Backend, Plan
from omega_core.network.backends import check
from omega_core.network.backends.compiler import Engine
from omega_core.network.backends.onnx_runtime import OnnxRuntime, Sessions
from omega_core.network.model.catalogue import BUNDLED
from omega_core.network.predictor import Predictor
from omega_core.network.window import Window

FILE = BUNDLED.with_suffix(".graphs.npz")
"""Each stage's graph, and a window of small images with PyTorch's answers for it."""
ANSWERS = ("cameras", "tokens", "depth", "confidence")
TOLERANCE = 1e-3
"""Of those answers' spread."""


def export(plan: Plan, stage: str, path: Path) -> None:
    """Write one stage as `path`, with its weights in a file beside it."""
    model, shapes, data = _graph(stage), [shape for shape, _ in plan.inputs()[stage]], Path(f"{path}.data")
    graph = model.graph
    for given, shape in zip(graph.input, shapes, strict=False):
        for side, length in zip(given.type.tensor_type.shape.dim, shape, strict=True):
            side.dim_value = length
    with data.open("wb") as file:
        for name in (given.name for given in graph.input[len(shapes) :]):
            tensor = numpy_helper.from_array(_weight(name), name)
            onnx.external_data_helper.set_external_data(tensor, data.name, file.tell(), len(tensor.raw_data))
            file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
            graph.initializer.append(tensor)
    del graph.input[len(shapes) :]
    onnx.save(model, path)


def reference(plan: Plan) -> Backend:
    """The graphs in float32, once they have given PyTorch's answers on this machine."""
    engines: dict[str, Engine] = {}
    for stage, inputs in plan.inputs().items():
        model = _graph(stage)
        weights = [_weight(given.name) for given in model.graph.input[len(inputs) :]]
        engines[stage] = partial(_with_weights, OnnxRuntime(threads=1).open(model.SerializeToString()), weights)
    with np.load(FILE) as file:
        height, width = (images := file["images"]).shape[1:3]
        small = Sessions(replace(plan, width=width, height=height, frames=len(images)), "", engines)
        got = Predictor(small).predict(Window.of(images))
        error = max(check.difference(getattr(got, name), file[name]) for name in ANSWERS)
    if not error <= TOLERANCE:
        raise RuntimeError(f"the shipped graphs differ from PyTorch by {error:.1%}")
    return Sessions(plan, "shipped graphs", engines)


def _with_weights(engine: Engine, weights: list[np.ndarray], *inputs: Array) -> list[Array]:
    return engine(*inputs, *weights)


def _graph(stage: str) -> onnx.ModelProto:
    """Its inputs are the stage's own, then its weights."""
    with np.load(FILE) as file:
        return onnx.load_from_string(file[f"{stage}.onnx"].tobytes())


def _weight(name: str) -> np.ndarray:
    """By its name in the checkpoint, with `.T` for its transpose. One at a time, so that little is in memory."""
    stored = name.removesuffix(".T")
    with safe_open(BUNDLED, "numpy") as file:
        value = file.get_tensor(stored).astype(np.float32)
        if f"{stored}.scale" in file.keys():  # noqa: SIM118
            value *= file.get_tensor(f"{stored}.scale")
    return value if stored == name else np.ascontiguousarray(value.T)
