"""Every row of the benchmark for one size of network."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from omega_core.bench import baseline
from omega_core.bench.apart import apart
from omega_core.bench.rows import Timing, measure
from omega_core.errors import OmegaError
from omega_core.network.backend import Plan
from omega_core.network.backends import choice, machine
from omega_core.network.model import catalogue, checkpoint
from omega_core.network.model.catalogue import Checkpoint
from omega_core.network.model.config import PRESETS
from omega_core.network.model.omega import Omega
from omega_core.settings import Settings

STAND_IN = "1b"
CAMERA_SIZE = (640, 480)


def machine_facts(settings: Settings) -> dict[str, Any]:
    device = choice.device(settings)
    precisions = ["float32", "bfloat16"] if machine.has_bfloat16(device) else ["float32"]
    return {
        "processor": machine.gpu()
        if device == "cuda"
        else f"{machine.cpu_field('model name')}, {machine.cores()} cores",
        "torch": torch.__version__,
        "matrix_gflops": {precision: baseline.matrix_rate(device, precision) / 1e9 for precision in precisions},
    }


def rows(
    settings: Settings, lengths: Sequence[int], methods: Sequence[str], seconds: float
) -> Iterator[dict[str, Any]]:
    """Each speed-up is against the baseline of the first layout at the same window."""
    with tempfile.TemporaryDirectory() as folder:
        sources = layouts(settings.model, choice.device(settings), Path(folder))
        for length in lengths:
            plans = {name: plan_for(source, length) for name, source in sources.items()}
            first = next(iter(sources))
            plain = _apart(sources[first], plans[first], "baseline", settings, seconds)
            yield _row(first, plans[first], "baseline", plain, plain, plain)
            for name, source in sources.items():
                exact = plain if name == first and not source.config.causal else None
                for method in methods:
                    timing = _apart(source, plans[name], method, settings, seconds)
                    exact = exact or timing
                    yield _row(name, plans[name], method, timing, plain, exact)


def plan_for(source: Checkpoint, length: int) -> Plan:
    return Plan(source.config, *source.config.input_size(*CAMERA_SIZE), length)


def layouts(model: str, device: str, folder: Path) -> dict[str, Checkpoint]:
    """A model under the name of its layout or, for the stand-in, random weights in `folder` under all three."""
    if model != STAND_IN:
        source = catalogue.find(model)
        return {
            "causal" if source.config.causal else "all-register" if source.config.all_register else "released": source
        }
    config = replace(PRESETS["1b"], resolution=512 if device == "cuda" else 256)
    path = folder / "1b.safetensors"
    torch.manual_seed(0)
    checkpoint.save(Omega(config), path)
    configs = {
        "released": config,
        "all-register": config.as_all_register(),
        "causal": config.as_all_register(causal=True),
    }
    return {name: Checkpoint(path, layout) for name, layout in configs.items()}


def _apart(*arguments: Any) -> Timing:
    outcome = apart(partial(measure, *arguments))
    if outcome.value is None:
        raise OmegaError(f"a row could not be measured: {outcome.fault}")
    print(outcome.said, end="\n" * bool(outcome.said), file=sys.stderr)
    return outcome.value


def _row(layout: str, plan: Plan, method: str, timing: Timing, plain: Timing, exact: Timing) -> dict[str, Any]:
    assert timing.depth is not None and exact.depth is not None
    total = sum(timing.seconds)
    flops = baseline.stage_flops(plan) if timing.stage_calls else {}
    return {
        "layout": layout,
        "window": plan.frames,
        "input": f"{plan.width}x{plan.height}",
        "method": method,
        "backend": timing.backend,
        "frames_timed": len(timing.seconds),
        "mean_ms": 1e3 * float(np.mean(timing.seconds)),
        "median_ms": 1e3 * float(np.median(timing.seconds)),
        "p95_ms": 1e3 * float(np.percentile(timing.seconds, 95)),
        "speed_up": float(np.mean(plain.seconds) / np.mean(timing.seconds)),
        "stage_share": {stage: seconds / total for stage, seconds in timing.stage_seconds.items()},
        "gflops": sum(flops[stage] * calls for stage, calls in timing.stage_calls.items()) / total / 1e9,
        "depth_error": float(np.abs(timing.depth / exact.depth - 1).mean()),
        "peak_gb": timing.peak_bytes / 1e9,
    }
