"""The scores as one table."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

COLUMNS: dict[str, tuple[Callable[[dict[str, Any]], float | None], str]] = {
    "Placed": (lambda scores: scores["placed"] / scores["frames"], ".0%"),
    "Tracking": (lambda scores: scores["states"]["tracking"] / scores["frames"], ".0%"),
    "Pieces": (lambda scores: scores["pieces"], ".0f"),
    "Live (m)": (lambda scores: scores["ate"]["live"], "#.3g"),
    "Final (m)": (lambda scores: scores["ate"]["final"], "#.3g"),
    "Worst tracking (m)": (lambda scores: scores.get("worst_tracking"), "#.2g"),
    "Worst turn (°)": (lambda scores: scores.get("worst_rotation"), ".1f"),
    "AbsRel": (lambda scores: scores["depth"]["one_scale"]["abs_rel"] if "depth" in scores else None, ".3f"),
    "With depth": (lambda scores: scores.get("depth_coverage"), ".0%"),
    "F": (lambda scores: scores.get("f"), ".2f"),
    "Floor blocked": (lambda scores: scores.get("blocked"), ".1%"),
    "Obstacles found": (lambda scores: scores.get("found"), ".0%"),
    "Grid: blocked": (lambda scores: scores.get("grid_blocked"), ".1%"),
    "Grid: found": (lambda scores: scores.get("grid_found"), ".0%"),
    "Grid: free": (lambda scores: scores.get("grid_free"), ".0%"),
    "Least median depth": (lambda scores: scores.get("median_depths", [None])[0], ".2f"),
    "Most": (lambda scores: scores.get("median_depths", [None])[-1], ".2f"),
    "Clouds marking floor": (lambda scores: scores.get("marking_floor"), ".1%"),
    "CPU (s)": (lambda scores: scores["seconds"], ".0f"),
}
WITH_SPREAD = ("Live (m)", "Final (m)")


def markdown(scores: list[dict[str, Any]]) -> str:
    """A row for each sequence: the median of its runs, and for the errors half their range too."""
    rows = [["Sequence", *COLUMNS]]
    for name, group in groupby(sorted(scores, key=lambda run: run["sequence"]), lambda run: run["sequence"]):
        runs = list(group)
        rows.append([f"`{name}`", *(_cell(runs, column) for column in COLUMNS)])
    rows = list(map(list, zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _cell(runs: list[dict[str, Any]], column: str) -> str:
    read, style = COLUMNS[column]
    values = [value for value in map(read, runs) if value is not None]
    spread = f" ±{np.ptp(values) / 2:.1g}" if len(values) > 1 and column in WITH_SPREAD else ""
    return f"{np.median(values):{style}}{spread}" if values else ""
