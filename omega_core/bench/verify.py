"""`omega doctor --verify`: every backend beside PyTorch's float32, as Markdown for a bug report."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from omega_core.bench import table, trial
from omega_core.bench.apart import Outcome, Value, apart
from omega_core.bench.trial import Answer, Candidate, Measured
from omega_core.errors import OmegaError
from omega_core.network.backend import Plan
from omega_core.network.backends.check import TOLERANCE
from omega_core.network.model.catalogue import Checkpoint
from omega_core.settings import Settings

DEPTH_TOLERANCE = {"float32": 0.005, "bfloat16": 0.02, "int8": 0.02}
"""Mean error allowed, as a share of the depth."""
PATIENCE = 3600.0
"""Seconds for one backend. A Jetson takes many minutes to build a large engine."""
LAST_LINES = 30
COLUMNS = (
    "Layout",
    "Device",
    "Backend",
    "Verdict",
    "Depth error",
    "Token error",
    "Camera error",
    "ms a frame",
    "Speed-up",
    "Peak GB",
    "On the GPU",
)


@dataclass
class Verification:
    settings: Settings
    seconds: float
    """To spend timing each backend, at least."""
    faults: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _baselines: dict[str, float] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        """Each as soon as it is known. This process leaves the GPU alone."""
        found = _required("looking for backends", apart(trial.candidates, PATIENCE))
        chosen = [each for each in found if self.settings.device in ("auto", each.device)]
        if not chosen:
            raise OmegaError("device is cuda, but PyTorch can use no GPU")
        with tempfile.TemporaryDirectory() as folder:
            layouts = table.layouts(self.settings.model, chosen[0].device, Path(folder))
            plans = {name: table.plan_for(source, self.settings.window) for name, source in layouts.items()}
            first = next(iter(plans.values()))
            yield f"{Path(self.settings.model).name} at {first.width}x{first.height}, window of {first.frames}\n"
            yield _row(*COLUMNS)
            yield _row(*["---"] * len(COLUMNS))
            for name, source in layouts.items():
                plan = plans[name]
                wanted = _required("PyTorch's float32", apart(partial(trial.reference, source, plan), PATIENCE))
                for candidate in chosen:
                    if candidate.backend != "baseline" or plan is first:
                        yield self._try(name, source, plan, candidate, wanted)
        yield from self._notes

    def _try(self, layout: str, source: Checkpoint, plan: Plan, candidate: Candidate, wanted: list[Answer]) -> str:
        label = layout, candidate.device, f"{candidate.backend} {candidate.precision}"
        built = apart(partial(trial.build, source, plan, candidate), PATIENCE) if candidate.has_engines else None
        measure = partial(trial.measure, source, plan, candidate, wanted, self.seconds)
        outcome = Outcome(None, built.fault, built.said) if built and built.fault else apart(measure, PATIENCE)
        verdict = f"failed: {outcome.fault}" if outcome.value is None else _verdict(candidate, outcome.value)
        if verdict != "ok":
            self.faults.append(" ".join(label))
        if said := outcome.said or (built and built.said):
            self._notes += [f"\n{', '.join(label)}:\n\n```", *said.splitlines()[-LAST_LINES:], "```"]
        figures = [""] * 7 if outcome.value is None else self._figures(candidate, outcome.value)
        return _row(*label, verdict, *figures)

    def _figures(self, candidate: Candidate, measured: Measured) -> list[str]:
        seconds = float(np.mean(measured.timing.seconds))
        if candidate.backend == "baseline":
            self._baselines[candidate.device] = seconds
        plain = self._baselines.get(candidate.device)
        return [
            *([f"{error:.2%}" for error in measured.errors] if measured.errors else [""] * 3),
            f"{1e3 * seconds:.1f}",
            f"{plain / seconds:.1f}x" if plain else "",
            f"{measured.host_bytes / 1e9:.2f}",
            f"{measured.timing.peak_bytes / 1e9:.2f}" if candidate.device == "cuda" else "",
        ]


def _required(what: str, outcome: Outcome[Value]) -> Value:
    if outcome.value is None:
        raise OmegaError(f"{what} failed: {outcome.fault}")
    return outcome.value


def _verdict(candidate: Candidate, measured: Measured) -> str:
    if errors := measured.errors:
        allowed = DEPTH_TOLERANCE[candidate.precision], *[TOLERANCE[candidate.precision]] * 2
        if not all(error <= most for error, most in zip(errors, allowed, strict=True)):
            return "WRONG"
    stepped_down = candidate.precision != "float32" and re.search(
        "(encode|fuse|depth) float32", measured.timing.backend
    )
    return f"stepped down to {measured.timing.backend}" if stepped_down else "ok"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cell.replace('|', '/') for cell in cells)} |"
