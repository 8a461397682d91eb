"""Random towns, squares, parks and industrial halls: the large places that cars and drones see."""

import math
from dataclasses import replace

import numpy as np

from training.rendering import furniture, places
from training.rendering.raycast import BALL, BOX, ROD
from training.rendering.scene import Paint, Pen, Scene, Viewing

ON_ROADS = Viewing((3, 25), (1, 4), {"drive": 0.65, "hand": 0.15, "wheels": 0.1, "turn": 0.1})
IN_THE_OPEN = Viewing((4, 30), (1, 6), {"hand": 0.45, "orbit": 0.25, "wheels": 0.2, "turn": 0.1})
IN_HALLS = Viewing((2.5, 14), (0.5, 3), {"hand": 0.55, "orbit": 0.15, "wheels": 0.2, "turn": 0.1})


def town(rng: np.random.Generator) -> Scene:
    """A marked road along x, between kerbs, parked cars, trees and houses."""
    width = rng.uniform(2.5, 8)
    pen = _under_the_sky(rng, (30, width - 0.5), ON_ROADS)
    pen.solid(BOX, (0, 0, -0.09), (150, width, 0.1), _surface(pen, pen.between(0.15, 0.6), 0.4))
    white = pen.paint("plain", 0.9)
    for x in range(-40, 41, 8) if pen.chance(0.5) else ():
        pen.solid(BOX, (x, 0, 0), (1.5, 0.07, 0.015), white)
    for side in (pen.at(0, width), pen.at(0, -width, 0, math.pi)):
        _roadside(side)
    for _ in range(rng.poisson(1.5)):
        spot = pen.at(pen.between(-40, 40), pen.between(-0.6, 0.6) * width)
        traffic = replace(spot, velocity=(rng.normal(0, 6), 0.0, 0.0))
        (furniture.car if pen.chance(0.7) else furniture.person)(traffic, pen.paint("plain"))
    for end in (-1, 1):
        if pen.chance(0.6):
            _house(pen.at(end * pen.between(45, 90), rng.normal(0, 5), 0, -end * math.pi / 2), pen.between(8, 25))
    return pen.scene


def square(rng: np.random.Generator) -> Scene:
    """Buildings around an open place."""
    radius, sides = rng.uniform(8, 30), int(rng.integers(3, 8))
    pen = _under_the_sky(rng, (0.75 * radius, 0.75 * radius), IN_THE_OPEN)
    for index in range(sides):
        spot = pen.at(0, 0, 0, 2 * math.pi * index / sides + rng.normal(0, 0.1)).at(0, radius * pen.between(0.9, 1.3))
        _house(spot, radius * pen.between(0.3, 0.8))
        _note(spot, "house", pen.between(2, 6))
    _scatter(pen, radius, int(rng.integers(2, 10)))
    return pen.scene


def park(rng: np.random.Generator) -> Scene:
    """Trees and bushes on uneven ground, with woods or hills far off."""
    pen = _under_the_sky(rng, (25, 25), IN_THE_OPEN)
    for _ in range(rng.integers(2, 9)):
        spot = pen.at(0, 0, 0, pen.between(0, 6.3)).at(0, pen.between(50, 130))
        spot.solid(BALL, (0, 0, 0), (pen.between(20, 70), 20, pen.between(4, 25)), _leaves(pen))
    for _ in range(rng.integers(5)):
        half = pen.between(4, 14), pen.between(4, 14), pen.between(0.2, 1.5)
        pen.solid(BALL, (pen.between(-30, 30), pen.between(-30, 30), 0), half, _surface(pen))
    for _ in range(rng.integers(3, 16)):
        _tree(spot := pen.at(pen.between(-30, 30), pen.between(-30, 30)))
        _note(spot, "tree", 2)
    _scatter(pen, 20, int(rng.integers(6)))
    return pen.scene


def hall(rng: np.random.Generator) -> Scene:
    """A workshop or a warehouse, with pillars, pipes, tanks and racks."""
    x, y, height = rng.uniform(6, 16), rng.uniform(4, 10), rng.uniform(4.5, 10)
    pen = places.empty_room(rng, (x, y), decorated=False, height=height)
    pen.scene.viewing, pen.scene.light = IN_HALLS, (rng.normal(0, 2), rng.normal(0, 1), height - 1)
    for _ in range(rng.integers(3, 12)):
        radius, across = pen.between(0.04, 0.3), pen.at(0, 0, 0, rng.integers(2) * math.pi / 2)
        centre = pen.between(-x, x), pen.between(-y, y), pen.between(0.4, 0.95) * height
        across.solid(int(rng.choice([ROD, BOX])), centre, (radius, radius, pen.between(2, y)), pen.paint(), math.pi / 2)
    for _ in range(rng.integers(10, 26)):
        spot, kind = pen.at(0.9 * pen.between(-x, x), 0.9 * pen.between(-y, y), 0, rng.normal(0, 0.4)), rng.random()
        if kind < 0.25:
            radius = pen.between(0.05, 0.3)
            spot.solid(int(rng.choice([ROD, BOX])), (0, 0, height / 2), (radius, radius, height / 2), pen.paint())
        elif kind < 0.6:
            half = pen.between(0.3, 1.2), pen.between(0.3, 1.2), pen.between(0.3, 1.6)
            spot.solid(int(rng.choice([ROD, BOX])), (0, 0, half[2]), half, pen.paint())
            furniture.clutter(spot.at(0, 0, 2 * half[2]), half[0], half[1], int(rng.integers(4)), 2.5)
        else:
            furniture.INDOORS[str(rng.choice(["shelf", "crate", "cabinet", "table"]))](spot, pen.paint())
        _note(spot, "machine", pen.between(0.5, 2))
    return pen.scene


def _under_the_sky(rng: np.random.Generator, reach: tuple[float, float], viewing: Viewing) -> Pen:
    """Bare ground, on a day that is clear, or overcast and perhaps blown out."""
    clear = rng.random() < 0.5
    blue = rng.uniform(0.35, 0.9), rng.uniform(0.6, 0.95), rng.uniform(0.95, 1.3)
    grey = rng.uniform(0.6, 1.7)
    sun = rng.normal(0, 100), rng.normal(0, 100), rng.uniform(60, 140)
    scene = Scene(reach, sun, rng.uniform(0.5, 0.95) if clear else rng.uniform(0, 0.3), blue if clear else (grey,) * 3)
    scene.viewing, scene.clouds = viewing, (float(rng.integers(1 << 20)), float(rng.choice([0, rng.uniform(0.3, 1)])))
    pen = Pen(scene, rng)
    pen.solid(BOX, (0, 0, -0.1), (160, 160, 0.1), _leaves(pen) if pen.chance(0.4) else _surface(pen))
    return pen


def _surface(pen: Pen, grey: float | None = None, most_texture: float = 0.9) -> Paint:
    """Masonry or paving, whose pattern is coarse enough to be seen from afar."""
    return (*pen.paint("tile", grey)[:4], 2 ** pen.between(-3, 0), pen.between(0.1, most_texture))


def _leaves(pen: Pen) -> Paint:
    green = pen.between(0.05, 0.4)
    return (green * pen.between(0.4, 1.1), green, green * pen.between(0.1, 0.6), *_surface(pen)[3:5], 0.35)


def _note(pen: Pen, name: str, height: float) -> None:
    pen.scene.things.append((name, pen.frame[:3, 3] + [0, 0, height]))


def _roadside(pen: Pen) -> None:
    """The pen is on the kerb, facing away from the road."""
    pavement, built_up = pen.between(0.5, 2), pen.between(0, 1.3)
    pen.solid(BOX, (0, pavement, 0), (100, pavement, 0.1), _surface(pen))
    x, setback = -50.0, 2 * pavement + pen.between(0, 8)
    while x < 50:
        half = pen.between(4, 12)
        spot = pen.at(x + half, setback + pen.between(0, 3), 0, pen.rng.normal(0, 0.05))
        if pen.chance(built_up):
            _house(spot, half)
        else:
            _tree(spot)
        if pen.chance(0.4):
            height = pen.between(0.3, 1)
            paint = _leaves(pen) if pen.chance(0.6) else _surface(pen)
            pen.solid(BOX, (x + half, 2 * pavement + 0.4, height), (0.8 * half, 0.3, height), paint)
        _note(spot, "house", 2)
        x += 2 * half + pen.between(0, 6)
    for x in pen.rng.choice(np.arange(-40, 41, 5.5), pen.rng.integers(7), replace=False):
        furniture.car(spot := pen.at(x, pen.between(-0.7, 0.5), 0, pen.rng.normal(0, 0.04)), pen.paint("plain"))
        _note(spot, "car", 1)
    for _ in range(pen.rng.integers(6)):
        (_post if pen.chance(0.6) else _tree)(pen.at(pen.between(-40, 40), pen.between(0.3, 2 * pavement)))


def _house(pen: Pen, half: float) -> None:
    """Its front runs along x through the pen. Bands and piers stand proud of dark glass, and leave rows of windows."""
    floors, depth, wall = int(pen.rng.integers(1, 6)), pen.between(3, 6), _surface(pen)
    storey, glazed = pen.between(2.8, 4), pen.chance(0.7)
    top = floors * storey / 2
    glass = pen.paint("plain", pen.between(0.05, 0.4))
    pen.solid(BOX, (0, depth, top), (half, depth, top), glass if glazed else wall)
    if glazed:
        band, piers = pen.between(0.4, 1), min(int(half / pen.between(1.2, 2.5)) + 1, 7)
        for z in np.arange(floors + 1) * storey:
            pen.solid(BOX, (0, depth, z), (half + 0.15, depth + 0.15, band), wall)
        pier = pen.between(0.25, 0.7) * half / piers
        for x in np.linspace(pier - half - 0.16, half + 0.16 - pier, piers + 1):
            pen.solid(BOX, (x, depth, top), (pier, depth + 0.16, top), wall)
    if pen.chance(0.5):
        side = min(depth, top) / math.sqrt(2)
        pen.solid(BOX, (0, depth, 2 * top), (half - 0.05, side, side), _surface(pen), math.pi / 4)


def _tree(pen: Pen) -> None:
    size, leaves = pen.between(0.8, 4), _leaves(pen)
    trunk = size * pen.between(0.2, 1.3)
    pen.solid(ROD, (0, 0, trunk), (0.07 * size, 0.07 * size, trunk), pen.paint("tile", 0.15))
    for x, y, z in pen.rng.normal(0, 0.4 * size, (pen.rng.integers(3, 9), 3)):
        half = size * pen.between(0.25, 0.7), size * pen.between(0.25, 0.7), size * pen.between(0.2, 0.7)
        pen.solid(BALL, (x, y, trunk + 0.8 * size + z), half, leaves, pen.between(0, 3))


def _post(pen: Pen) -> None:
    height = pen.between(0.5, 3.5)
    pen.solid(ROD, (0, 0, height), (0.06, 0.06, height), pen.paint("plain"))
    if pen.chance(0.5):
        pen.solid(BOX, (0, 0, 2 * height), (0.07, pen.between(0.2, 0.6), pen.between(0.2, 0.5)), pen.paint())


def _scatter(pen: Pen, radius: float, count: int) -> None:
    for _ in range(count):
        spot = pen.at(pen.between(-radius, radius), pen.between(-radius, radius), 0, pen.between(0, 6.3))
        kind = pen.rng.integers(5)
        if kind < 2:
            (_tree, _post)[kind](spot)
        else:
            (furniture.car, furniture.person, furniture.crate)[kind - 2](spot, pen.paint())
        _note(spot, "thing", 1)
