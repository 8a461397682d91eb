"""Compilers that go wrong on purpose, and what the tests of backends share."""

import os
import shutil
import weakref

import cv2
import onnx
import pytest
from filelock import FileLock

from omega_core.frame import View
from omega_core.io.atomic import replacing
from omega_core.network.backend import Plan
from omega_core.network.backends import export, machine
from omega_core.network.backends.onnx_runtime import OnnxRuntime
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


@pytest.fixture
def own_cache(tmp_path, tmp_path_factory, monkeypatch):
    """An empty cache. Filling it is quick, because each stage is exported once for all tests and xdist workers."""
    base, real = tmp_path_factory.getbasetemp(), export.export
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def export_once(network, plan, stage, precision, path):
        weights = sum(parameter.numel() for parameter in network.parameters())
        narrow = precision == "bfloat16"  # int8 is made from the float32 export
        folder = shared / f"export-{weights}-{plan.width}-{plan.height}-{plan.frames}-{stage}-{narrow}-{path.name}"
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
