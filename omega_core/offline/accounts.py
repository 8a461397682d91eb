"""What became of a run's frames, and what its user should be told."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from omega_core.io.footage import Tally
from omega_core.offline.run import Run
from omega_core.result import State

LEFT_OUT = {
    "dropped": "dropped for their stamps or calibration",
    "unreadable": "unreadable or missing",
    "not_reached": "not reached",
}
COMMON = 0.1
"""Share of the frames, from which a reason for not tracking is worth telling."""


def fates(run: Run, tally: Tally, stopped: bool) -> dict[str, int]:
    """Every frame of the input is counted once."""
    states = Counter(entry.estimate.state for entry in run.entries)
    rest = max(0, (tally.total or 0) - len(run.entries) - run.dropped - tally.unreadable)
    return {state.value: states[state] for state in State} | {
        "dropped": run.dropped,
        "unreadable": tally.unreadable + rest * (not stopped),
        "not_reached": rest * stopped,
    }


def warnings(run: Run, counts: dict[str, int], photographs: dict[int, Path]) -> Iterator[str]:
    """`counts` are the `fates`. `photographs` are a set's files, by stamp."""
    last = run.entries[-1].estimate
    for fate in filter(counts.get, LEFT_OUT):
        yield f"{counts[fate]} of {sum(counts.values())} frames were {LEFT_OUT[fate]}."
    if photographs and (lost := [photographs[each.estimate.stamp].name for each in run.entries if not each.place]):
        yield f"Could not be placed: {', '.join(lost)}."
    if unscaled := run.reconstructor.expects_metres and not any(entry.estimate.metric for entry in run.entries):
        yield "The output is NOT in metres" + ("." if last.reason else ": the source of scale saw too little.")
    if last.reason and (unscaled or last.state is State.TRACKING):
        yield _sentence(f"At the last frame: {last.reason}")
    yield from filter(None, (entry.rectifier.lens.doubt for entry in run.placed[:1]))


def common_reasons(run: Run) -> Iterator[str]:
    """For not tracking. Those that differ only in their numbers are one."""
    alike = defaultdict(list)
    for estimate in (entry.estimate for entry in run.entries):
        alike[estimate.state, re.sub(r"[\d.]+", "", estimate.reason)].append(estimate.reason)
    for (state, _), reasons in alike.items():
        if state is not State.TRACKING and len(reasons) > max(1, COMMON * len(run.entries)):
            yield _sentence(f"{len(reasons)} frames were {state.value}: {reasons[len(reasons) // 2]}")


def _sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text}."
