"""The stages as TensorRT engines (10.3 to 11, or TensorRT for RTX), with PyTorch holding the device memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from omega_core.network.backend import Array, Backend, Plan
from omega_core.network.backends import machine
from omega_core.network.backends.compiler import Compiler, Engine, Example
from omega_core.network.backends.pytorch import OnDevice


class Engines(OnDevice):
    def __init__(self, plan: Plan, name: str, engines: dict[str, Engine]) -> None:
        super().__init__(plan, name, "cuda")
        self.engines = engines

    def run(self, stage: str, *inputs: Array) -> list[Array]:
        return self.engines[stage](*(self.tensor(array).contiguous() for array in inputs))


class TensorRt(Compiler):
    name = "tensorrt"

    def __init__(self, bindings: Any) -> None:
        self.trt, self.logger = bindings, bindings.Logger(bindings.Logger.ERROR)
        self.identity = f"{bindings.__name__} {bindings.__version__} {machine.gpu()}"

    def precisions(self, stage: str) -> tuple[str, ...]:
        """Never float16, in which this encoder family overflows."""
        return ("bfloat16", "float32") if machine.has_bfloat16("cuda") else ("float32",)

    def build(self, onnx: Path, precision: str, folder: Path, examples: Sequence[Example]) -> None:
        builder = self.trt.Builder(self.logger)
        network = builder.create_network(1 << int(self.trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = self.trt.OnnxParser(network, self.logger)
        if not parser.parse_from_file(str(onnx)):
            raise RuntimeError(f"TensorRT cannot parse the export: {parser.get_error(0)}")
        serialized = builder.build_serialized_network(network, builder.create_builder_config())
        if serialized is None:
            raise RuntimeError("TensorRT could not build the engine")
        (folder / "stage.engine").write_bytes(serialized)

    def load(self, folder: Path) -> Engine:
        return Context(self.trt, self.trt.Runtime(self.logger), (folder / "stage.engine").read_bytes())

    def backend(self, plan: Plan, name: str, engines: dict[str, Engine]) -> Backend:
        return Engines(plan, name, engines)


class Context:
    """One loaded engine. Inputs and outputs are in the export's order, and every output is float32."""

    def __init__(self, trt: Any, runtime: Any, serialized: bytes) -> None:
        self.runtime, self.engine = runtime, runtime.deserialize_cuda_engine(serialized)
        self.context = None if self.engine is None else self.engine.create_execution_context()
        if self.context is None:
            raise RuntimeError("TensorRT cannot load the engine on this GPU")
        names = [self.engine.get_tensor_name(index) for index in range(self.engine.num_io_tensors)]
        self.inputs = [name for name in names if self.engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        self.outputs = {name: tuple(self.engine.get_tensor_shape(name)) for name in names if name not in self.inputs}
        self.stream = torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> list[Array]:
        assert self.context is not None
        outputs = [torch.empty(shape, device="cuda") for shape in self.outputs.values()]
        for name, tensor in zip([*self.inputs, *self.outputs], [*inputs, *outputs], strict=True):
            self.context.set_tensor_address(name, tensor.data_ptr())
        self.stream.wait_stream(torch.cuda.current_stream())
        if not self.context.execute_async_v3(self.stream.cuda_stream):
            raise RuntimeError("TensorRT could not run the engine")
        torch.cuda.current_stream().wait_stream(self.stream)
        return outputs
