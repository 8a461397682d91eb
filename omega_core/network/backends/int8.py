"""A stage's layers in 8 bits for ONNX Runtime, with the same sums on every processor.

Activations are quantised afresh on each call, so no picture can be out of range. Examples decide only which channels
are outliers, to be shrunk while their weights grow, and which layers have too many of them and stay in float32.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper

from omega_core.network.backends.compiler import Engine, Example
from omega_core.network.backends.onnx_graph import Graph

CONTRIB = "com.microsoft"
SHORTEST_SIDE = 16
"""Products of fewer tokens or channels are the ends of heads, where rounding would show and nothing is gained."""
FEWEST_PIXELS = 512
"""A convolution of a smaller map is as quick in float32."""
MOST_NOISE = 0.04
"""Of rounding a linear layer's input, as a share of its output's spread."""
LARGEST_PAIR = 127
"""Without VNNI, x86 adds the products of two neighbouring weights in 16 bits, which hold 128 x 255. Rounding adds 1."""


@dataclass(frozen=True, eq=False)
class Channels:
    """What each channel of a layer's input did over the examples."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    """The mean of its square."""


def quantise(source: Path, target: Path, examples: Sequence[Example], load: Callable[[Path], Engine]) -> None:
    """Leaves a scratch file beside `source`."""
    seen, shapes = _observe(source, examples, load)
    model = onnx.load(source)
    graph = Graph(model.graph)
    for layer in _layers(graph, "MatMul"):
        if min(math.prod(shapes[layer.input[0]][:-1]), *graph.constants[layer.input[1]].dims) >= SHORTEST_SIDE:
            _quantise_linear(graph, layer, seen[layer.output[0]])
    for layer in _layers(graph, "Conv"):
        size, kernel = shapes[layer.input[0]][2:], graph.constants[layer.input[1]].dims[2:]
        if kernel == [3, 3] and size == shapes[layer.output[0]][2:] and math.prod(size) >= FEWEST_PIXELS:
            _quantise_convolution(graph, layer, *shapes[layer.input[0]][1:])
    for value, last in graph.gelus():  # by tanh, which is quicker, and off by far less than the rounding after it
        graph.replace(last, "FastGelu", value, domain=CONTRIB)
    graph.finish()
    model.opset_import.append(helper.make_opsetid(CONTRIB, 1))
    onnx.save(model, target, save_as_external_data=True, location=f"{target.name}.data")


def rounded(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(inputs, outputs) as int8, and each output's scale. It has about half the error of 7-bit weights."""
    pairs = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    scale = np.maximum(np.abs(weights).max(0) / 127, np.abs(pairs).max(0) / LARGEST_PAIR).clip(1e-20)
    return np.round(weights / scale).astype(np.int8), scale


def _layers(graph: Graph, kind: str) -> list[NodeProto]:
    return [node for node in graph.nodes if node.op_type == kind and node.input[1] in graph.constants]


def _quantise_linear(graph: Graph, layer: NodeProto, seen: Channels) -> None:
    source, weights, norm = layer.input[0], graph.array(layer.input[1]), graph.norm_before(layer)
    addition = graph.vector_after(layer, "Add")
    scaling = graph.vector_after(addition or layer, "Mul")
    factors = graph.array(scaling.input[1]) if scaling else np.float32(1)
    weights = weights * factors
    # A norm shifts and shrinks channels for nothing. Elsewhere that costs a pass, which only true outliers are worth.
    shift = seen.mean * (norm is not None)
    reach = np.maximum(seen.high - shift, shift - seen.low)
    excess = np.maximum(reach / (np.quantile(reach, 0.5 if norm else 0.98) + 1e-20), 1).astype(np.float32)
    shrink = excess**0.75 if norm else excess if excess.max() > 1.5 else np.ones_like(excess)
    step = (((seen.high - shift) / shrink).max() - ((seen.low - shift) / shrink).min()) / 255
    gain = np.square(weights).sum(1)
    if step**2 / 12 * (shrink**2 @ gain) > MOST_NOISE**2 * ((seen.square - seen.mean**2) @ gain):
        return
    if norm:
        gamma, beta = map(graph.array, norm.input[1:])
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in norm.attribute}
        graph.replace(norm, norm.op_type, norm.input[0], gamma / shrink, (beta - shift) / shrink, **settings)
    elif shrink.max() > 1:
        (source,) = graph.add(layer, "Mul", source, 1 / shrink)
    bias = shift @ weights + (factors * graph.array(addition.input[1]) if addition else 0)
    for folded in filter(None, (addition, scaling)):
        graph.replace(folded, "Identity", folded.input[0])
    graph.replace(layer, "DynamicQuantizeMatMul", source, *rounded(weights * shrink[:, None]), "", bias, domain=CONTRIB)


def _quantise_convolution(graph: Graph, layer: NodeProto, channels: int, height: int, width: int) -> None:
    """As a product with each pixel's neighbours. The library's own needs fixed ranges, which real pictures overrun."""
    pixels, add = height * width, partial(graph.add, layer)
    places = np.pad(np.arange(pixels, dtype=np.int32).reshape(height, width), 1, constant_values=pixels)
    neighbours = np.lib.stride_tricks.sliding_window_view(places, (3, 3)).ravel()
    x, scale, zero = add("DynamicQuantizeLinear", *add("Transpose", layer.input[0], perm=[0, 2, 3, 1]), outputs=3)
    (x,) = add("Pad", *add("Reshape", x, [pixels, channels]), [0, 0, 1, 0], zero)
    (x,) = add("Reshape", *add("Gather", x, neighbours), [1, height, width, 9 * channels])
    weights, scales = rounded(graph.array(layer.input[1]).transpose(2, 3, 1, 0).reshape(9 * channels, -1))
    (x,) = add("MatMulIntegerToFloat", x, weights, scale, scales, zero, "", *layer.input[2:], domain=CONTRIB)
    graph.replace(layer, "Transpose", x, perm=[0, 3, 1, 2])


def _observe(
    source: Path, examples: Sequence[Example], load: Callable[[Path], Engine]
) -> tuple[dict[str, Channels], dict[str, list[int]]]:
    """Each linear layer's input, by its output's name; and the shapes of what goes into and out of any layer.

    The graph sums the inputs up: a large model's would fill memory.
    """
    model = onnx.load(source, load_external_data=False)
    graph, outputs = Graph(model.graph), model.graph.output
    layers, own = _layers(graph, "MatMul"), len(outputs)
    ends = [name for layer in (*layers, *_layers(graph, "Conv")) for name in (layer.input[0], layer.output[0])]
    outputs.extend(helper.make_empty_tensor_value_info(*graph.add(None, "Shape", name)) for name in ends)
    for layer in layers:
        (rows,) = graph.add(layer, "Reshape", layer.input[0], [-1, graph.constants[layer.input[1]].dims[0]])
        for kind, values in (
            ("Min", rows),
            ("Max", rows),
            ("Mean", rows),
            ("Mean", *graph.add(layer, "Mul", rows, rows)),
        ):
            outputs.append(helper.make_empty_tensor_value_info(*graph.add(layer, f"Reduce{kind}", values, [0])))
    graph.finish()
    onnx.save(model, probe := source.with_name("probe.onnx"))
    engine = load(probe)
    answers = [engine(*example)[own:] for example in examples]
    summaries = map(np.concatenate, zip(*(answer[len(ends) :] for answer in answers), strict=True))
    seen = {
        layer.output[0]: Channels(*(over(next(summaries), 0) for over in (np.min, np.max, np.mean, np.mean)))
        for layer in layers
    }
    return seen, {name: shape.tolist() for name, shape in zip(ends, answers[0], strict=False)}
