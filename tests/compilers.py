"""Compilers that go wrong on purpose, and what the tests of backends share."""

import os
import shutil
import weakref

import cv2
import numpy as np
import onnx
import pytest
import torch
from filelock import FileLock

from omega_core.frame import View
from omega_core.io.atomic import replacing
from omega_core.network.backend import Plan
from omega_core.network.backends import export, machine
from omega_core.network.backends.onnx_runtime import OnnxRuntime
from omega_core.network.backends.pytorch import FastTorch
from omega_core.network.backends.tensor_rt import TensorRt
from omega_core.network.model.checkpoint import load
from omega_core.network.predictor import Predictor
from omega_core.network.window import MotionWindow

needs_gpu = pytest.mark.skipif(not machine.gpu(), reason="needs a CUDA device")


def plan_for(source, frames=4):
    return Plan(source.config, *source.config.input_size(640, 480), frames)


def windows(plan, clip, count):
    sliding = MotionWindow(plan.frames, plan.config.causal)
    for index in range(count):
        sliding.push(View(index, index, cv2.resize(clip[5 * index].image, (plan.width, plan.height))))
        sliding.judge(changed=index % 2 == 0)
        yield sliding.take()


@torch.no_grad()
def assert_agrees(backend, source, clip, tolerance, count=20):
    """With the plain whole-window pass, at every fill level and over restarts. Gives the windows' lengths."""
    plain, predictor, lengths = load(source), Predictor(backend), []
    for window in windows(backend.plan, clip, count):
        got = predictor.predict(window)
        images = torch.from_numpy(np.stack([view.image for view in window.views])).permute(0, 3, 1, 2)[None] / 255
        want = plain(images, source.config.causal)
        pairs = [
            (got.cameras, want.cameras[0]),
            (got.tokens, want.tokens[0, -1]),
            (got.depth, want.depth[0, -1]),
            (got.confidence, want.confidence[0, -1]),
        ]
        pairs += [(got.embedding, plain.text_head(want.tokens)[0])] if plain.text_head else []
        for ours, theirs in pairs:
            assert np.linalg.norm(ours - theirs.numpy()) < tolerance * np.linalg.norm(theirs)
        lengths.append(len(window.views))
    return lengths


def assert_tensorrt_builds(source, precision, tmp_path):
    compiler = TensorRt(machine.tensorrt())
    for stage, inputs in plan_for(source).inputs().items():
        export.export(load(source), plan_for(source), stage, precision, tmp_path / "stage.onnx")
        graph = onnx.load(tmp_path / "stage.onnx", load_external_data=False)
        assert [(entry.domain, entry.version) for entry in graph.opset_import] == [("", 18)]
        assert not {"ConvTranspose", "Attention", "Sin", "Cos", "If"} & {node.op_type for node in graph.graph.node}
        assert [tuple(d.dim_value for d in tensor.type.tensor_type.shape.dim) for tensor in graph.graph.input] == [
            s for s, _ in inputs
        ]
        assert {tensor.type.tensor_type.elem_type for tensor in graph.graph.output} == {onnx.TensorProto.FLOAT}
        compiler.build(tmp_path / "stage.onnx", precision, tmp_path, [])
        assert (tmp_path / "stage.engine").stat().st_size > (tmp_path / "stage.onnx.data").stat().st_size / 2


def assert_capturable(source):
    """On the meta device a stray CPU tensor or a look at a value raises, as either would under a CUDA graph."""
    backend = FastTorch(plan_for(source), load(source), "meta", "bfloat16", 0)
    for stage, inputs in backend.plan.inputs().items():
        outputs = backend.run(stage, *(torch.empty(s, dtype=getattr(torch, name), device="meta") for s, name in inputs))
        assert {(output.device.type, output.dtype) for output in outputs} == {("meta", torch.float32)}


@pytest.fixture
def own_cache(tmp_path, tmp_path_factory, monkeypatch):
    """An empty cache. Filling it is quick, because each stage is exported once for all tests and xdist workers."""
    base, real = tmp_path_factory.getbasetemp(), export.export
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def export_once(network, plan, stage, precision, path):
        weights = sum(parameter.numel() for parameter in network.parameters())
        narrow = precision == "bfloat16"  # int8 is made from the float32 export
        shapes = f"{weights}-{plan.config.causal}-{plan.width}-{plan.height}-{plan.frames}"
        folder = shared / f"export-{shapes}-{stage}-{narrow}-{path.name}"
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with replacing(folder) as scratch:
                    scratch.mkdir()
                    real(network, plan, stage, precision, scratch / path.name)
        shutil.copytree(folder, path.parent, dirs_exist_ok=True)

    monkeypatch.setattr(export, "export", export_once)
    monkeypatch.setenv("OMEGA_CACHE", str(tmp_path / "cache"))


class Miscompiling(OnnxRuntime):
    """Silently gets the encoder's attention wrong at these precisions: its output is finite and plausible."""

    def __init__(self, *wrong):
        super().__init__(1)
        self.wrong, self.identity, self.builds = wrong, f"miscompiles {wrong}", 0

    def precisions(self, stage):
        return super().precisions(stage) if stage == "encode" else ("float32",)

    def build(self, path, precision, folder, examples):
        self.builds += 1
        model = onnx.load(path)
        if precision in self.wrong and model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8:
            for node in model.graph.node:
                node.op_type = "Hardmax" if node.op_type == "Softmax" else node.op_type
            onnx.save(model, path)
        super().build(path, "float32", folder, examples)  # int8 is too coarse for random weights, and would hide it


class Failing(Miscompiling):
    """Raises at whichever of `build int8`, `load` and `run` are in `faults` at the time."""

    def __init__(self, *faults):
        super().__init__()
        self.faults, self.loaded = set(faults), weakref.WeakSet()

    def attempt(self, step):
        if step in self.faults:
            raise RuntimeError(f"out of memory in {step}")

    def build(self, path, precision, folder, examples):
        self.attempt(f"build {precision}")
        super().build(path, precision, folder, examples)

    def load(self, folder):
        self.attempt("load")
        engine = super().load(folder)

        def run(*inputs):
            self.attempt("run")
            return engine(*inputs)

        self.loaded.add(run)
        return run
