"""Export the bundled model's stages for any size and window, without weights: `python scripts/ship_graphs.py`.

Run it after a change to the network's definition, and raise `cache.LAYOUT_VERSION`.
"""

from itertools import islice
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnxscript import opset18 as op

from omega_core.network.backend import Plan
from omega_core.network.backends import check, export, shipped, stages
from omega_core.network.backends.pytorch import PlainTorch
from omega_core.network.model.checkpoint import load
from omega_core.network.model.omega import Omega
from omega_core.network.predictor import Predictor
from omega_core.network.window import Window


def attention(q: Any, k: Any, v: Any, attn_mask: Any = None) -> Any:
    """The exporter's own reshapes the keys twice where sizes are free, and looks for rows that see nothing."""
    scores = op.Mul(op.MatMul(q, op.Transpose(k, perm=[0, 1, 3, 2])), op.Constant(value_float=q.shape[-1] ** -0.5))
    if attn_mask is not None:
        scores = op.Where(attn_mask, scores, op.Constant(value_float=-np.inf))
    return op.MatMul(op.Softmax(scores, axis=-1), v)


def weightless(network: Omega, stage: str) -> bytes:
    free, patch = torch.export.Dim.DYNAMIC, network.config.patch
    sides = [patch * torch.export.Dim(name, min=3, max=64) for name in ("rows", "columns")]
    shapes = {
        "encode": [dict(enumerate(sides))],
        "fuse": [{1: free, 2: free}, {0: free}, {}],
        "depth": [{1: free, 2: free}],
    }
    plan = Plan(network.config, *network.config.input_size(640, 480), 8)
    own = {torch.ops.aten.scaled_dot_product_attention.default: attention}
    model = export.traced(stages.cut(network, padded=True)[stage], plan.inputs()[stage], shapes[stage], own).model
    graph, stored = model.graph, {f"network.{name}" for name in network.state_dict()}
    for name in sorted(stored & set(graph.initializers)):
        weight, name = graph.initializers.pop(name), name.removeprefix("network.")
        readers = weight.consumers()
        if len(weight.shape) == 2 and [node.op_type for node in readers] == ["Transpose"]:
            readers[0].outputs[0].replace_all_uses_with(weight)
            graph.remove(readers[0], safe=True)
            weight.shape, name = onnxscript.ir.Shape(weight.shape[::-1]), f"{name}.T"
        weight.name, weight.const_value = name, None
        graph.inputs.extend([weight] if readers else [])
    onnxscript.optimizer.optimize(model)
    return bare(onnxscript.ir.to_proto(model))


def bare(model: onnx.ModelProto) -> bytes:
    """Without the exporter's notes, which name files, or any shape but those of the inputs."""
    graph = model.graph
    del graph.value_info[:]
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    model.ir_version = 8
    return model.SerializeToString()


def main() -> None:
    network = load().requires_grad_(False)
    small = Plan(network.config, 80, 48, 2)
    images = np.array(list(islice(check.images(small), small.frames)))
    seen = Predictor(PlainTorch(small, network)).predict(Window.of(images))
    graphs = {f"{stage}.onnx": np.frombuffer(weightless(network, stage), np.uint8) for stage in small.inputs()}
    np.savez_compressed(
        shipped.FILE, images=images, **graphs, **{name: getattr(seen, name) for name in shipped.ANSWERS}
    )


if __name__ == "__main__":
    main()
