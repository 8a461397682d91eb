"""The ONNX export that ONNX Runtime and TensorRT both build from: static shapes, opset 18, types written in."""

import logging
import warnings
from pathlib import Path
from typing import Any

import onnxscript.optimizer
import torch
from onnxscript import opset18 as op

from omega_core.network.backend import Plan, Signature
from omega_core.network.backends import lowering, stages
from omega_core.network.model.omega import Omega

LARGEST_CONSTANT = 1 << 22
"""Fold RoPE tables and position codes of up to this many numbers into constants."""


def _gelu(x: Any, approximate: str = "none") -> Any:
    """Exact GELU, in the order of operations that ONNX Runtime fuses into one kernel."""
    constants: list[Any] = [op.Constant(value_float=value) for value in (2**0.5, 1.0, 0.5)]
    root_two, one, half = (op.CastLike(constant, x) for constant in constants)
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, root_two)), one)), half)


def export(network: Omega, plan: Plan, stage: str, precision: str, path: Path) -> None:
    """Write one stage as `path`, with its weights in a file beside it. Takes over `network`."""
    program = traced(stages.cut(lowering.lower(network, precision), padded=True)[stage], plan.inputs()[stage])
    onnxscript.optimizer.optimize(program.model, input_size_limit=LARGEST_CONSTANT, output_size_limit=LARGEST_CONSTANT)
    program.save(path, external_data=True)


def traced(
    stage: torch.nn.Module, inputs: Signature, free_sizes: Any = None, translations: dict[Any, Any] | None = None
) -> "torch.onnx.ONNXProgram":
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            stage,
            tuple(torch.ones(shape, dtype=getattr(torch, kind)) for shape, kind in inputs),
            dynamo=True,
            dynamic_shapes=free_sizes,
            opset_version=18,
            optimize=False,
            verbose=False,
            custom_translation_table={torch.ops.aten.gelu.default: _gelu} | (translations or {}),
        )
    assert program is not None
    return program
