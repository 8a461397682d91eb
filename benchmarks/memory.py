"""Do registers remember? `python -m benchmarks.memory`

A robot drives down a rendered hall. For its first two frames a red board stands on the left or on the right, and then
it is gone. In each later frame the robot must say which side that was. The same small head is cloned on each kind of
input, three times, and is judged in halls that it has never seen.
"""

import argparse
import itertools
from collections import defaultdict

import cv2
import numpy as np
import torch

from benchmarks.policy import CAMERA, INPUTS, PACE, SETTINGS
from omega_core.frame import View
from omega_core.network import Network
from omega_core.network.window import new_window
from omega_core.stamps import SECOND
from training.adapters.policy.train import clone
from training.rendering import paths, places
from training.rendering.raycast import BOX
from training.rendering.renderer import Renderer, made_up_textures

SHOWN, FRAMES, PERIOD = 2, 7, SECOND // 2


def record(seeds: range, network: Network, renderer: Renderer, ids: itertools.count) -> dict[str, torch.Tensor]:
    """For each frame after the board has gone: every input, the side, the delay, and whether the window shows it."""
    columns = defaultdict(list)
    for seed in seeds:
        rng, side = np.random.default_rng(seed), seed % 2 * 2 - 1
        without, pen = (places.empty_room(np.random.default_rng(seed), (9, 1.8)) for _ in range(2))
        pen.at(rng.uniform(-5.8, -5.2), side * rng.uniform(0.6, 1.1)).solid(
            BOX, (0, 0, 0.6), (0.03, 0.3, 0.6), (0.8, 0.08, 0.08, *pen.paint("plain")[3:])
        )
        window, start, pooled = new_window(SETTINGS, network.config.causal), int(rng.integers(60)) * PERIOD, {}
        aside, yaw = rng.uniform(-0.2, 0.2), rng.uniform(-0.1, 0.1)
        for step in range(FRAMES):
            pose = paths.looking(np.array([-8 + PACE * step, aside, 0.5]), paths.heading(yaw, -0.1))
            image = renderer.render((pen if step < SHOWN else without).scene, CAMERA, pose).image
            window.push(View(next(ids), stamp := start + step * PERIOD, cv2.GaussianBlur(image, (3, 3), 0.5)))
            seen = network.predict(window.take(), depth=False)
            pooled[stamp], stamps = INPUTS["encoder 4x4"](seen), [view.stamp for view in seen.window.views]
            row = {
                "encoder 4x4": pooled[stamp],
                "the same, window's mean": np.mean([pooled[each] for each in stamps], 0),
                "registers": INPUTS["registers"](seen),
                "side": np.float32([side]),
                "delay": step - SHOWN + 1,
                "in window": stamps[0] < start + SHOWN * PERIOD,
            }
            for name, value in row.items() if step >= SHOWN else ():
                columns[name].append(value)
    return {name: torch.tensor(np.array(values)) for name, values in columns.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", type=int, default=200, help="halls to learn from")
    parser.add_argument("--unseen", type=int, default=80, help="halls to be judged in")
    args = parser.parse_args()
    tools = Network(SETTINGS), Renderer(made_up_textures()), itertools.count()
    taught, unseen = record(range(args.training), *tools), record(range(10_000, 10_000 + args.unseen), *tools)
    held = unseen["in window"]
    groups = {"board in the window": held, "board out of it": ~held}
    groups |= {f"in it, {delay / 2} s ago": held & (unseen["delay"] == delay) for delay in (1, 3, 5)}
    print(f"{len(taught['side'])} examples; judged on", {name: int(rows.sum()) for name, rows in groups.items()})
    for name in list(taught)[:3]:
        policies = [clone(taught[name].__getitem__, taught["side"][:, None], "", 600, seed) for seed in range(3)]
        with torch.no_grad():
            right = torch.stack([policy(unseen[name])[:, 0, 0] * unseen["side"][:, 0] > 0 for policy in policies])
        shares = {
            group: (100 * right[:, rows].float().mean(1)).round().int().tolist() for group, rows in groups.items()
        }
        print(f"{name}: percent right {shares}", flush=True)


if __name__ == "__main__":
    main()
