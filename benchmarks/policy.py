"""Do registers help a policy steer clear of obstacles? `python benchmarks/policy.py`

A robot drives at a steady pace down a rendered hall with obstacles, and chooses only its turn rate. The same small
head is cloned from an expert on each kind of input, three times, and then drives in halls that it has never seen.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from omega_core.frame import View
from omega_core.geometry.camera import Pinhole
from omega_core.network import Network
from omega_core.network.prediction import Prediction
from omega_core.network.window import new_window
from omega_core.settings import Settings
from omega_core.stamps import SECOND
from training.adapters.policy.train import clone
from training.rendering import paths, places
from training.rendering.raycast import BOX, ROD
from training.rendering.renderer import Renderer, made_up_textures

CAMERA = Pinhole(256, 192, 150.0, 150.0)
SETTINGS = Settings(window_rule="stamps", window_period=0.5, threads=1)
STEPS, PACE, HALF_WIDTH, RADIUS, MOST_TURN = 24, 0.35, 1.8, 0.15, 0.45
INPUTS: dict[str, Callable[[Prediction], np.ndarray]] = {
    "nothing": lambda prediction: np.zeros((16, 4), np.float32),
    "encoder mean": lambda prediction: np.tile(prediction.appearance.mean((0, 1)), (16, 1)),
    "encoder 4x4": lambda prediction: prediction.appearance.reshape(4, 3, 4, 4, -1).mean((1, 3)).reshape(16, -1),
    "registers": lambda prediction: prediction.tokens[1:],
}


class Hall:
    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        pen = places.empty_room(rng, (9, HALF_WIDTH))
        self.obstacles = np.column_stack([np.arange(-5.5, 5, 1.5), rng.uniform(-1.2, 1.2, 7), rng.uniform(0.2, 0.4, 7)])
        for x, y, radius in self.obstacles:
            kind, height = int(rng.choice([BOX, ROD])), pen.between(0.3, 0.9)
            side = radius * (0.75 if kind == BOX else 1)
            pen.at(x, y, 0, pen.between(0, 3)).solid(kind, (0, 0, height), (side, side, height), pen.paint())
        self.scene = pen.scene
        self.start = np.array([-8, rng.uniform(-0.8, 0.8), rng.uniform(-0.3, 0.3)])

    def clearance(self, points: np.ndarray) -> np.ndarray:
        gaps = np.linalg.norm(points[..., None, :] - self.obstacles[:, :2], axis=-1) - self.obstacles[:, 2]
        return np.minimum(gaps.min(-1), HALF_WIDTH - np.abs(points[..., 1])) - RADIUS

    def expert(self, state: np.ndarray) -> float:
        """Turn towards the direction in view with the most room ahead."""
        turns = np.linspace(-0.7, 0.7, 29)
        rays = state[:2] + np.linspace(0.4, 2, 9)[:, None, None] * paths.heading(state[2] + turns)[:, :2]
        room = self.clearance(rays).min(0).clip(max=0.45) - 0.12 * np.abs(turns + 0.5 * state[2])
        return float(turns[room.argmax()].clip(-MOST_TURN, MOST_TURN))


@dataclass
class Robot:
    network: Network
    renderer: Renderer
    ids: itertools.count

    def drive(self, hall: Hall, steer: Callable[[Prediction, np.ndarray], float]) -> float:
        """Metres driven before the first collision."""
        window, state = new_window(SETTINGS, self.network.config.causal), hall.start.copy()
        for step in range(STEPS):
            pose = paths.looking(np.array([*state[:2], 0.5]), paths.heading(state[2], -0.1))
            image = cv2.GaussianBlur(self.renderer.render(hall.scene, CAMERA, pose).image, (3, 3), 0.5)
            window.push(View(next(self.ids), step * SECOND // 2, image))
            state[2] += np.clip(steer(self.network.predict(window.take(), depth=False), state), -MOST_TURN, MOST_TURN)
            state[:2] += PACE * paths.heading(state[2])[:2]
            if hall.clearance(state[:2]) < 0:
                return step * PACE
        return STEPS * PACE

    def demonstrate(self, seeds: range) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
        """The expert's choices along drives that are shaken, so that they show how to recover."""
        rng = np.random.default_rng(seeds[0])
        inputs = {name: [] for name in INPUTS}
        actions = []

        def steer(prediction: Prediction, state: np.ndarray) -> float:
            for name, take in INPUTS.items():
                inputs[name].append(take(prediction))
            actions.append([hall.expert(state)])
            return actions[-1][0] + rng.normal(0, 0.15)

        for hall in map(Hall, seeds):
            self.drive(hall, steer)
        return {name: torch.tensor(np.array(rows)) for name, rows in inputs.items()}, torch.tensor(actions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", type=int, default=90, help="halls to learn from")
    parser.add_argument("--unseen", type=int, default=15, help="halls to be judged in")
    args = parser.parse_args()
    robot = Robot(Network(SETTINGS), Renderer(made_up_textures()), itertools.count())
    unseen = range(10_000, 10_000 + args.unseen)
    inputs, actions = robot.demonstrate(range(args.training))
    new_inputs, new_actions = robot.demonstrate(unseen)
    halls = [Hall(seed) for seed in unseen]
    expert = np.mean([robot.drive(hall, lambda _, state, hall=hall: hall.expert(state)) for hall in halls])
    print(f"{len(actions)} examples; the expert drives {expert:.1f} of {STEPS * PACE:.1f} m")
    for name, take in INPUTS.items():
        errors, metres = [], []
        for seed in range(3):
            policy = clone(inputs[name].__getitem__, actions[:, None], "", 1000, seed)
            with torch.no_grad():
                errors.append(float((policy(new_inputs[name])[:, 0] - new_actions).square().mean().sqrt()))
            metres.append(
                np.mean(
                    [robot.drive(hall, lambda seen, _, p=policy, take=take: p.act(take(seen))[0]) for hall in halls]
                )
            )
        print(
            f"{name:13} turn error {np.round(errors, 3)} rad; metres before a collision {np.round(metres, 1)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
