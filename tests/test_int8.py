"""8-bit layers: the same sums on every processor, and outliers kept apart."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from omega_core.network.backends import int8
from omega_core.network.backends.check import difference
from omega_core.network.backends.onnx_runtime import OnnxRuntime


def engines(folder, nodes, example, **constants):
    """A graph from `x` to `y` in float32 and in int8, and the kinds of node in the second."""
    x, y = helper.make_tensor_value_info("x", 1, example.shape), helper.make_empty_tensor_value_info("y")
    tensors = [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "stage", [x], [y], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(onnx.shape_inference.infer_shapes(model), source := folder / "stage.onnx")
    compiler, built = OnnxRuntime(1), folder / "int8"
    exact = compiler.load(folder)
    built.mkdir()
    compiler.build(source, "int8", built, [[example]])
    return exact, compiler.load(built), {node.op_type for node in onnx.load(built / source.name).graph.node}


@pytest.mark.parametrize("seed", range(10))
def test_no_pair_of_weights_can_overflow_sixteen_bits(seed):
    rng = np.random.default_rng(seed)
    weights = rng.standard_t(rng.uniform(1, 9), (rng.integers(1, 200), 40)).astype(np.float32) + rng.normal()
    weights[:, 0] = 0
    whole, scale = int8.rounded(weights)
    for signed in (whole.astype(int).clip(min=0), -whole.astype(int).clip(max=0)):
        assert 255 * np.add.reduceat(signed, np.arange(0, len(whole), 2)).max() < 2**15
    assert (np.abs(whole * scale - weights) <= 0.501 * scale).all()


def test_the_largest_inputs_and_weights_do_not_saturate(tmp_path):
    """On x86 without VNNI, plain 8-bit weights give half of this sum."""
    rng = np.random.default_rng(0)
    example, weights = rng.random((32, 64), np.float32), np.ones((64, 16)) * rng.choice([-1, 1], 16)
    exact, narrow, kinds = engines(tmp_path, [helper.make_node("MatMul", ["x", "w"], ["y"])], example, w=weights)
    assert kinds == {"DynamicQuantizeMatMul"}
    np.testing.assert_allclose(narrow(np.ones_like(example))[0], exact(np.ones_like(example))[0], rtol=0.01)


def test_a_norms_outlier_channels_cost_the_others_no_precision(tmp_path):
    rng = np.random.default_rng(0)
    gamma, beta, weights = np.ones(128), np.zeros(128), rng.normal(size=(128, 32))
    gamma[5], weights[5], beta[9] = 30, weights[5] / 30, 50
    nodes = [
        helper.make_node("LayerNormalization", ["x", "gamma", "beta"], ["normed"]),
        helper.make_node("MatMul", ["normed", "w"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["y"]),
    ]
    example, fresh = rng.normal(size=(2, 64, 128)).astype(np.float32)
    exact, narrow, kinds = engines(tmp_path, nodes, example, gamma=gamma, beta=beta, w=weights, bias=np.arange(32))
    assert "MatMul" not in kinds
    got, want = narrow(fresh)[0], exact(fresh)[0]
    assert np.std(got - want) < 0.025 * np.std(want - want.mean(0))


def test_a_layers_bias_and_scale_are_folded_into_it(tmp_path):
    rng = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["sum"]),
        helper.make_node("Mul", ["sum", "gamma"], ["y"]),
    ]
    example, (bias, gamma) = rng.normal(size=(32, 64)).astype(np.float32), 5 * rng.normal(size=(2, 16))
    exact, narrow, kinds = engines(tmp_path, nodes, example, w=rng.normal(size=(64, 16)), bias=bias, gamma=gamma)
    assert not kinds & {"Add", "Mul"}
    assert difference(narrow(example)[0], exact(example)[0]) < 0.015


def test_a_layer_with_too_many_outliers_stays_in_float32(tmp_path):
    rng = np.random.default_rng(0)
    example = rng.normal(size=(4096, 32)).astype(np.float32)
    example[0] *= 100
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    assert engines(tmp_path, nodes, example, w=rng.normal(size=(32, 16)))[2] == {"MatMul"}


@pytest.mark.parametrize("bias", [[], ["bias"]])
def test_a_convolution_holds_far_outside_its_examples_range(tmp_path, bias):
    rng = np.random.default_rng(0)
    example, fresh = rng.normal(size=(2, 1, 5, 24, 31)).astype(np.float32)
    nodes = [helper.make_node("Conv", ["x", "w", *bias], ["y"], pads=[1] * 4)]
    exact, narrow, kinds = engines(tmp_path, nodes, example, w=rng.normal(size=(8, 5, 3, 3)), bias=40 * np.arange(8))
    assert "Conv" not in kinds
    assert difference(narrow(20 * fresh + 9)[0], exact(20 * fresh + 9)[0]) < 0.015
