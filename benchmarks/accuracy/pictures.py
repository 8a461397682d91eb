"""A trajectory and a cloud beside the truth. Everything has z up."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.accuracy.clouds import FloorPlan
from omega_core.geometry.cloud import Cloud

MOST_POINTS = 60_000


def draw(
    path: Path, true_path: np.ndarray, our_path: np.ndarray, cloud: Cloud, sensed: np.ndarray, plan: FloorPlan | None
) -> None:
    figure = Figure(figsize=(18, 10), layout="constrained")
    (paths, ours_above, ours_aside), (floor, sensed_above, sensed_aside) = figure.subplots(2, 3)
    paths.plot(*true_path[:, :2].T, "k.-", label="truth", markersize=2)
    paths.plot(*our_path[:, :2].T, "r.-", label="final", markersize=2, linewidth=0.7)
    paths.set(title=path.stem, aspect="equal")
    paths.legend()
    bounds = np.percentile(np.concatenate([sensed if len(sensed) else cloud.points, true_path]), [0.5, 99.5], axis=0)
    bounds += np.outer([-0.15, 0.15], np.ptp(bounds, axis=0))
    for panel, axis in ((ours_above, 1), (ours_aside, 2), (sensed_above, 1), (sensed_aside, 2)):
        is_ours = panel in (ours_above, ours_aside)
        points = cloud.points if is_ours else sensed
        shown = np.argsort(points[:, 3 - axis] * (1 if axis == 1 else -1))[:: len(points) // MOST_POINTS + 1]
        colours = cloud.colours[shown] / 255 if is_ours else points[shown, 2]
        panel.scatter(points[shown, 0], points[shown, axis], 1, colours, linewidths=0)
        panel.plot(true_path[:, 0], true_path[:, axis], "r", linewidth=0.7)
        title = f"{'ours' if is_ours else 'the sensor'}, from {'above' if axis == 1 else 'the side'}"
        panel.set(title=title, aspect="equal", xlim=bounds[:, 0], ylim=bounds[:, axis], visible=bool(len(points)))
    floor.set(
        title="floor: free (white), blocked (red)\nobstacles: found (black), missed (orange), ours alone (blue)",
        visible=bool(plan),
    )
    if plan:
        ours = plan.obstacles_of(cloud.points)
        cases = [ours & plan.free, ours & plan.obstacles, ours, plan.obstacles, plan.free]
        palette = np.array([[1, 0, 0], [0, 0, 0], [0.3, 0.4, 0.8], [1, 0.6, 0], [1, 1, 1], [0.7, 0.7, 0.7]])
        floor.imshow(palette[np.select(cases, range(5), 5).T], origin="lower")
    figure.savefig(path, dpi=90)
