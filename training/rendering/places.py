"""Random rooms and streets."""

import math
from dataclasses import replace

import numpy as np

from training.rendering import furniture
from training.rendering.raycast import BOX, ROD
from training.rendering.scene import Pen, Scene, Viewing

ON_STREETS = Viewing((3, 20), modes={"hand": 0.2, "orbit": 0.1, "wheels": 0.6, "turn": 0.1})


def empty_room(rng: np.random.Generator, half: tuple[float, float], decorated: bool = True, height: float = 0) -> Pen:
    """Floor, ceiling and walls, with pictures and doors if `decorated`."""
    (x, y), height = half, height or rng.uniform(2.5, 3.5)
    light = rng.uniform(-0.6, 0.6) * x, rng.uniform(-0.6, 0.6) * y, height - 0.4
    pen = Pen(Scene((x - 0.3, y - 0.3), light, rng.uniform(0.15, 0.7)), rng)
    pen.solid(BOX, (0, 0, -0.1), (x + 1, y + 1, 0.1), pen.paint("tile"))
    pen.solid(BOX, (0, 0, height + 0.1), (x + 1, y + 1, 0.1), pen.paint("plain", pen.between(0.6, 0.95)))
    paint = pen.paint("plain", pen.between(0.55, 0.95))
    for wall, length in _walls(pen, half):
        wall.solid(
            BOX, (0, -0.1, height / 2), (length + 0.2, 0.1, height / 2), paint if pen.chance(0.7) else pen.paint("tile")
        )
        wall.solid(BOX, (0, 0, 0.04), (length, 0.012, 0.04), pen.paint("plain"))
        for _ in range(rng.poisson(length) * decorated):
            door, at = pen.chance(0.15), pen.between(-length, length)
            size = (
                (0.45, pen.between(0.01, 0.04), 1.02)
                if door
                else (pen.between(0.15, 0.6), pen.between(0.005, 0.03), pen.between(0.15, 0.45))
            )
            wall.solid(
                BOX, (at, 0, 1.02 if door else pen.between(1, 1.9)), size, pen.paint("any" if door else "picture")
            )
    return pen


def room(
    rng: np.random.Generator, half: tuple[float, float] | None = None, path: np.ndarray | None = None, movers: int = 0
) -> Scene:
    """A furnished room that leaves the points of `path`, (N, 3), clear."""
    x, y = half or (2 ** rng.uniform(0.8, 2.5), 2 ** rng.uniform(0.8, 2.2))
    pen = empty_room(rng, (x, y))
    for _ in range(round(min(pen.between(0.6, 1) * (6 + 1.2 * x * y), 36))):
        wall, length = _walls(pen, (x, y))[rng.integers(4)]
        free = pen.at(0.8 * pen.between(-x, x), 0.8 * pen.between(-y, y), 0, pen.between(0, 6.3))
        spot = wall.at(0.85 * pen.between(-length, length), 0.45) if pen.chance(0.55) else free
        others = np.array([position[:2] for _, position in pen.scene.things]).reshape(-1, 2)
        crowded = (np.linalg.norm(others - spot.frame[:2, 3], axis=1) < 0.9).any()
        if not crowded and (path is None or np.linalg.norm(path[:, :2] - spot.frame[:2, 3], axis=1).min() > 1.3):
            name = str(rng.choice([*furniture.INDOORS, "table", "table"]))
            furniture.INDOORS[name](spot, pen.paint())
            pen.scene.things.append((name, spot.frame[:3, 3] + [0, 0, 0.7]))
    for _ in range(movers):
        add_walker(pen.scene, rng, 0.7 * rng.uniform(-1, 1, 2) * (x, y), rng.normal(0, 0.5, 2))
    return pen.scene


def add_walker(scene: Scene, rng: np.random.Generator, start: np.ndarray, velocity: np.ndarray) -> None:
    """A person at (x, y) at time 0, moving at metres a second."""
    pen = Pen(scene, rng, velocity=(velocity[0], velocity[1], 0.0)).at(start[0], start[1], 0, rng.uniform(0, 6.3))
    furniture.person(pen, pen.paint("tile"))


def street(rng: np.random.Generator) -> Scene:
    width = rng.uniform(3, 12)
    sky = (rng.uniform(0.5, 1), rng.uniform(0.7, 1), rng.uniform(0.9, 1.2))
    sun = rng.normal(0, 100), rng.normal(0, 100), 120.0
    pen = Pen(Scene((25, 0.6 * width), sun, rng.uniform(0.1, 0.9), sky, ON_STREETS), rng)
    pen.solid(BOX, (0, 0, -0.1), (200, 200, 0.1), pen.paint("tile"))
    for side in (-1, 1):
        pen.solid(BOX, (0, side * (width + 2), 0), (80, 3, 0.12), pen.paint("tile"))
        for x in rng.choice(np.arange(-60, 61, 12), 8, replace=False):
            height, paint = pen.between(1.5, 9), pen.paint("tile")
            half = pen.between(3, 6), pen.between(2, 4), height
            pen.solid(
                BOX, (x, side * (width + pen.between(5, 10)), height), half, (*paint[:4], 0.15 * paint[4], paint[5])
            )
    for kind in rng.choice(["car", "tree", "post", "person"], 24):
        spot = pen.at(pen.between(-40, 40), rng.choice([-1, 1]) * width * pen.between(0.4, 1.3), 0, rng.normal(0, 0.2))
        if kind == "car":
            furniture.car(replace(spot, velocity=(rng.normal(0, 3) * pen.chance(0.2), 0.0, 0.0)), pen.paint("plain"))
        elif kind == "tree":
            furniture.plant(spot, pen.paint("plain"), pen.between(2, 5))
        elif kind == "post":
            spot.solid(ROD, (0, 0, 2), (0.06, 0.06, 2), pen.paint("plain"))
        else:
            furniture.person(spot, pen.paint())
        pen.scene.things.append((str(kind), spot.frame[:3, 3] + [0, 0, 1]))
    return pen.scene


def _walls(pen: Pen, half: tuple[float, float]) -> list[tuple[Pen, float]]:
    """A pen at the foot of each wall, facing into the room, and the wall's half length."""
    x, y = half
    return [
        (pen.at(0, -y), x),
        (pen.at(0, y, 0, math.pi), x),
        (pen.at(x, 0, 0, math.pi / 2), y),
        (pen.at(-x, 0, 0, -math.pi / 2), y),
    ]
