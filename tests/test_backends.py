import os
import shutil
import subprocess
import sys
from functools import partialmethod

import numpy as np
import pytest
import torch

from omega_core.bench.rows import Timed
from omega_core.network.backend import Plan
from omega_core.network.backends import cache, choice, inductor, lowering, machine, shipped
from omega_core.network.backends.engines import EngineBuilder, NotBuilt, Refused
from omega_core.network.backends.onnx_runtime import OnnxRuntime
from omega_core.network.backends.provider import Provider
from omega_core.network.backends.pytorch import FastTorch, PlainTorch
from omega_core.network.model.catalogue import find
from omega_core.network.model.checkpoint import load, save
from omega_core.network.model.layers import Block
from omega_core.network.predictor import Predictor
from omega_core.settings import Settings
from tests.compilers import (  # noqa: F401
    Miscompiling,
    assert_agrees,
    assert_capturable,
    assert_tensorrt_builds,
    needs_gpu,
    own_cache,
    plan_for,
    windows,
)


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize("kind", ["causal", "mixed"])
@pytest.mark.parametrize("backend", ["torch", "onnxruntime"])
def test_cached_paths_equal_the_whole_window_pass(tiny, clip, kind, backend):
    source = find(tiny[kind])
    settings = Settings(backend=backend, device="cpu", precision="float32")
    opened = choice.open_backend(source, plan_for(source), settings, may_build=True)
    assert opened.name.startswith(backend)
    lengths = assert_agrees(opened, source, clip, 1e-5)
    assert set(lengths) == {1, 2, 3, 4}
    assert kind != "causal" or np.count_nonzero(np.diff(lengths) < 0) >= 3


@pytest.mark.parametrize("backend", ["torch", "onnxruntime"])
def test_the_default_model_at_its_fastest_precision(engines, clip, backend):
    source = find()
    opened = choice.open_backend(source, plan_for(source, 8), Settings(backend=backend, device="cpu"), may_build=False)
    assert opened.name.startswith(backend)
    assert "float32" not in opened.name or backend == "torch"
    assert_agrees(opened, source, clip, 0.02, count=5)


@pytest.mark.parametrize(("width", "height", "frames"), [(80, 144, 3), (112, 64, 2)])
def test_the_shipped_graphs_are_the_network_at_any_size(clip, width, height, frames):
    """If this fails after a change to the network, run `scripts/ship_graphs.py`."""
    source = find()
    assert_agrees(shipped.reference(Plan(source.config, width, height, frames)), source, clip, 1e-5, count=2 * frames)


def test_a_first_run_of_the_default_model_builds_its_engines_without_pytorch(tmp_path):
    script = """
import sys, numpy
from omega_core import Settings
from omega_core.network import Network
network = Network(Settings(window=2, device="cpu"))
network.predict_images([numpy.zeros((96, 96, 3), numpy.uint8)], depth=True)
print(network.backend_name, "torch" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"OMEGA_CACHE": str(tmp_path)})
    assert said == b"onnxruntime cpu (encode int8, fuse int8, depth int8) False\n"


@pytest.mark.usefixtures("own_cache")
def test_shipped_graphs_that_miss_pytorchs_answers_are_not_used(tmp_path, monkeypatch):
    with np.load(shipped.FILE) as file:
        np.savez(other := tmp_path / "graphs.npz", **dict(file) | {"depth": 1.01 * file["depth"]})
    monkeypatch.setattr(shipped, "FILE", other)
    with pytest.raises(Refused, match="shipped graphs differ from PyTorch"):
        EngineBuilder(source := find(), plan_for(source), OnnxRuntime(1), may_build=False).open(only_float32=True)


@pytest.mark.parametrize("kind", ["causal", "mixed"])
def test_each_frame_is_encoded_once(tiny, clip, kind):
    source = find(tiny[kind])
    counted = Timed(PlainTorch(plan_for(source), load(source)))
    predictor = Predictor(counted)
    lengths = [len(predictor.predict(window, depth=False).cameras) for window in windows(counted.plan, clip, 20)]
    restarts = np.count_nonzero(np.diff(lengths) < 0)
    assert (counted.calls["encode"], counted.calls["fuse"], counted.calls["depth"]) == (20, 20 + 2 * restarts, 0)


def test_a_nan_does_not_stay_in_the_cache(tiny, clip):
    source = find(tiny["causal"])
    backend = PlainTorch(plan_for(source), load(source))
    predictor = Predictor(backend)
    encode = backend.stages["encode"]
    stream = list(windows(backend.plan, clip, 4))
    backend.stages["encode"] = lambda image: [encode(image)[0] * np.nan]
    assert not predictor.predict(stream[0]).is_sound()
    backend.stages["encode"] = encode
    np.testing.assert_array_equal(predictor.predict(stream[3]).depth, Predictor(backend).predict(stream[3]).depth)


@pytest.mark.usefixtures("own_cache")
def test_a_wrong_engine_is_retried_at_a_safer_precision(tiny, clip):
    source, compiler = find(tiny["causal"]), Miscompiling("int8")
    backend = EngineBuilder(source, plan_for(source), compiler, may_build=True).open()
    assert "encode float32" in backend.name
    assert_agrees(backend, source, clip, 1e-5, count=3)
    EngineBuilder(source, plan_for(source), compiler, may_build=False).open()
    assert compiler.builds == 4


@pytest.mark.parametrize("damage", ["truncated", "other weights", "stale"])
@pytest.mark.usefixtures("own_cache")
def test_a_damaged_engine_is_rebuilt_and_never_used(tiny, clip, damage):
    source, compiler = find(tiny["causal"]), OnnxRuntime(1)
    plan = plan_for(source)
    EngineBuilder(source, plan, compiler, may_build=True).open(only_float32=True)
    entry = cache.Entry("depth-float32", source.digest, plan, compiler.name, compiler.identity)
    weights = next(entry.folder.glob("*.data"))
    data = np.fromfile(weights, np.float32)
    (data[:-10] if damage == "truncated" else data[::-1].copy()).tofile(weights)
    if damage == "stale":  # whole, but no longer right
        entry.manifest.write_text(entry._listing())
    with pytest.raises(NotBuilt):
        EngineBuilder(source, plan, compiler, may_build=False).open(only_float32=True)
    assert_agrees(
        EngineBuilder(source, plan, compiler, may_build=True).open(only_float32=True), source, clip, 1e-5, count=2
    )


@pytest.mark.usefixtures("own_cache")
def test_the_cache_is_keyed_on_weights_shapes_and_library(tiny, tmp_path):
    source, compiler, newer = find(tiny["causal"]), OnnxRuntime(1), OnnxRuntime(1)
    EngineBuilder(source, plan_for(source), compiler, may_build=True).open(only_float32=True)
    other = load(source)
    other.encoder.norm.bias.data += 1
    save(other, changed := tmp_path / "changed.safetensors")
    newer.identity += " newer"
    for case in [
        (find(changed), plan_for(source), compiler),
        (source, plan_for(source, 5), compiler),
        (source, plan_for(source), newer),
    ]:
        with pytest.raises(NotBuilt):
            EngineBuilder(*case, may_build=False).open(only_float32=True)


@pytest.mark.usefixtures("own_cache")
def test_pytorch_serves_while_engines_build(tiny):
    """The builder is the real command. All but one of its stages are cached, to save time."""
    source, settings = find(tiny["causal"]), Settings(device="cpu", precision="float32")
    plan = plan_for(source)
    choice.open_backend(source, plan, settings, may_build=True)
    shutil.rmtree(next(cache.root().glob("depth-*/manifest.json")).parent)
    provider = Provider(source, settings, background=True)
    assert provider.run(plan, lambda predictor: predictor.backend.name).startswith("torch")
    assert os.getsid(provider.builder.pid) == os.getsid(0)  # or it would get as much of the cores as the node
    assert provider.builder.wait() == 0
    assert provider.run(plan, lambda predictor: predictor.backend.name).startswith("onnxruntime")


@pytest.mark.skipif(machine.tensorrt() is None, reason="needs TensorRT's bindings")
@pytest.mark.parametrize(
    ("model", "precision"),
    [
        ("causal", "bfloat16"),
        ("mixed", "bfloat16"),
        ("mixed", "float32"),
        ("omega-small", "bfloat16"),
        pytest.param("omega-small", "float32", marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("own_cache")
def test_tensorrt_builds_every_stage(tiny, tmp_path, model, precision):
    assert_tensorrt_builds(find(tiny.get(model, model)), precision, tmp_path)


@pytest.mark.parametrize("kind", ["causal", "mixed"])
def test_narrowed_stages_stay_on_their_device_and_never_wait_for_it(tiny, kind):
    assert_capturable(find(tiny[kind]))


def compiled(source):
    network = lowering.lower(load(source), "float32")
    inductor.compile_blocks(network)
    backend = PlainTorch(plan_for(source), network)
    backend.stages |= {name: inductor.Checked(name, backend.stages[name], "float32") for name in ("encode", "fuse")}
    return backend


@pytest.mark.parametrize("kind", ["causal", pytest.param("mixed", marks=pytest.mark.slow)])
def test_compiled_blocks_equal_the_whole_window_pass(tiny, clip, kind):
    torch.compiler.reset()
    backend = compiled(source := find(tiny[kind]))
    assert_agrees(backend, source, clip, 1e-5, count=9)
    assert [backend.stages[name].refusal for name in ("encode", "fuse")] == ["", ""]


@pytest.mark.parametrize("fault", ["differs from PyTorch", "no compiler"])
def test_blocks_that_compile_wrongly_or_not_at_all_run_uncompiled(tiny, clip, monkeypatch, fault):
    def faulty(graph, inputs):
        if fault == "no compiler":
            raise RuntimeError(fault)
        return lambda *inputs: [output.flip(1) for output in graph(*inputs)]

    torch.compiler.reset()
    monkeypatch.setattr(Block, "compile", partialmethod(Block.compile, backend=faulty))
    backend = compiled(source := find(tiny["mixed"]))
    assert_agrees(backend, source, clip, 1e-5, count=3)
    assert fault in backend.stages["encode"].refusal


@pytest.mark.parametrize("kind", ["causal", "mixed"])
def test_working_ahead_changes_nothing_and_leaves_one_frame_to_do(tiny, clip, kind):
    source = find(tiny[kind])
    counted = Timed(PlainTorch(plan_for(source), load(source)))
    ahead, plain = Predictor(counted), Predictor(counted.inner)
    for window in windows(counted.plan, clip, 12):
        ahead.prepare(window.views[:-1])
        counted.calls.clear()
        np.testing.assert_array_equal(ahead.predict(window).depth, plain.predict(window).depth)
        assert (counted.calls["encode"], counted.calls["fuse"]) == (1, 1)


@needs_gpu
def test_gpu_compiled_blocks_under_cuda_graphs(tiny, clip, monkeypatch):
    monkeypatch.setattr(inductor, "LEAST_WIDTH", 0)
    source = find(tiny["mixed"])
    backend = FastTorch(plan_for(source), load(source), "cuda", "auto", 0)
    assert_agrees(backend, source, clip, 0.05)
    assert [backend.stages[name].stage.refusal for name in ("encode", "fuse")] == ["", ""]


@needs_gpu
@pytest.mark.parametrize("model", ["causal", "mixed", "omega-small"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.005), ("auto", 0.05)])
@pytest.mark.parametrize("backend", ["torch", "tensorrt"])
def test_gpu_backends_equal_the_whole_window_pass(tiny, clip, model, precision, tolerance, backend):
    bindings = machine.tensorrt()
    if backend == "tensorrt" and (
        bindings is None or ("rtx" in bindings.__name__ and torch.cuda.get_device_capability()[0] == 9)
    ):
        pytest.skip("needs a TensorRT that supports this GPU")
    source = find(tiny.get(model, model))
    settings = Settings(backend=backend, device="cuda", precision=precision)
    opened = choice.open_backend(source, plan_for(source), settings, may_build=True)
    assert opened.name.startswith(backend)
    assert_agrees(opened, source, clip, tolerance)
