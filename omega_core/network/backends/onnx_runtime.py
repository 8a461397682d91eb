"""The stages in ONNX Runtime on a CPU."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import onnxruntime

from omega_core.network.backend import Array, Backend, Plan
from omega_core.network.backends import machine
from omega_core.network.backends.compiler import Compiler, Engine, Example

onnxruntime.disable_telemetry_events()  # for a caller who loaded it before `omega_core`


class Sessions(Backend):
    def __init__(self, plan: Plan, name: str, engines: dict[str, Engine]) -> None:
        super().__init__(plan, name)
        self.engines = engines

    def run(self, stage: str, *inputs: Array) -> list[Array]:
        return self.engines[stage](*inputs)


class OnnxRuntime(Compiler):
    name, builds_shipped = "onnxruntime cpu", True

    def __init__(self, threads: int) -> None:
        self.identity, self.threads = f"{onnxruntime.__version__} {machine.cpu_field('model name')}", threads

    def precisions(self, stage: str) -> tuple[str, ...]:
        return ("float32",) if stage == "text" else ("int8", "float32")

    def build(self, onnx: Path, precision: str, folder: Path, examples: Sequence[Example]) -> None:
        if precision == "float32":
            shutil.copytree(onnx.parent, folder, dirs_exist_ok=True)
            return
        from omega_core.network.backends.int8 import quantise

        quantise(onnx, folder / onnx.name, examples, self.open)

    def load(self, folder: Path) -> Engine:
        return self.open(next(folder.glob("*.onnx")))

    def open(self, onnx: Path | bytes) -> Engine:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self.threads, 4
        # Its threads share the cores with tracking and mapping. Spinning between layers costs a third of the clouds.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        names = [tensor.name for tensor in session.get_inputs()]
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))

    def backend(self, plan: Plan, name: str, engines: dict[str, Engine]) -> Backend:
        return Sessions(plan, name, engines)
