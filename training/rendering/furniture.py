"""Things to put in scenes. Each stands on the pen's origin, faces +y, and is mostly of the given paint."""

from collections.abc import Callable
from itertools import product

from training.rendering.raycast import BALL, BOX, ROD
from training.rendering.scene import Paint, Pen


def clutter(pen: Pen, x: float, y: float, count: int, size: float = 1.0) -> None:
    for _ in range(count):
        kind = int(pen.rng.choice([BOX, BOX, ROD, BALL]))
        radius = pen.between(0.03, 0.13) * size
        height = size * (pen.between(0.004, 0.04) if kind == BOX and pen.chance(0.5) else pen.between(0.04, 0.14))
        half = (radius * pen.between(1, 1.8), radius, height) if kind == BOX else (0.7 * radius, 0.7 * radius, height)
        pen.at(pen.between(-x, x), pen.between(-y, y), 0, pen.between(0, 6.3)).solid(
            kind, (0, 0, height), half, pen.paint()
        )


def legs(pen: Pen, x: float, y: float, height: float, paint: Paint) -> None:
    kind, radius = int(pen.rng.choice([BOX, ROD])), pen.between(0.012, 0.035)
    for a, b in product((-x, x), (-y, y)):
        pen.solid(kind, (a, b, height / 2), (radius, radius, height / 2), paint)


def table(pen: Pen, paint: Paint) -> None:
    x, y, height = pen.between(0.45, 1.0), pen.between(0.3, 0.5), pen.between(0.55, 0.85)
    pen.solid(BOX, (0, 0, height - 0.02), (x, y, 0.02), paint)
    legs(pen, 0.85 * x, 0.8 * y, height - 0.03, paint)
    if pen.chance(0.4):
        screen = pen.at(pen.between(-x, x) / 2, -y / 2, height, pen.between(-0.4, 0.4))
        width = pen.between(0.17, 0.3)
        screen.solid(BOX, (0, 0, 0.08 + 0.68 * width), (width, 0.018, 0.68 * width), pen.paint("picture"), 0.1)
        screen.solid(BOX, (0, -0.04, 0.1), (0.04, 0.02, 0.1), pen.paint("plain", 0.1))
    clutter(pen.at(0, 0, height), 0.8 * x, 0.7 * y, int(pen.rng.integers(1, 9)))


def chair(pen: Pen, paint: Paint) -> None:
    width, back = pen.between(0.19, 0.27), pen.between(0.15, 0.28)
    pen.solid(BOX, (0, 0, 0.46), (width, width, pen.between(0.015, 0.05)), paint)
    pen.solid(BOX, (0, -width, 0.48 + back), (width, 0.025, back), paint, pen.between(0, 0.2))
    legs(pen, 0.85 * width, 0.85 * width, 0.45, pen.paint("plain"))


def shelf(pen: Pen, paint: Paint) -> None:
    x = pen.between(0.3, 0.8)
    y = pen.between(0.13, 0.25)
    height = pen.between(1.0, 2.1)
    boards = int(pen.rng.integers(3, 6))
    for side in (-x, x):
        pen.solid(BOX, (side, 0, height / 2), (0.015, y, height / 2), paint)
    for board in range(boards):
        z = 0.05 + (height - 0.05) * board / (boards - 1)
        pen.solid(BOX, (0, 0, z), (x, y, 0.012), paint)
        for _ in range(pen.rng.integers(4)):
            tall = pen.between(0.06, 0.15)
            pen.solid(
                BOX, (0.75 * pen.between(-x, x), 0, z + tall), (pen.between(0.02, 0.16), 0.7 * y, tall), pen.paint()
            )


def cabinet(pen: Pen, paint: Paint) -> None:
    x, y, z = pen.between(0.25, 0.9), pen.between(0.2, 0.35), pen.between(0.3, 0.9)
    pen.solid(BOX, (0, 0, z), (x, y, z), paint)
    for side in (-x / 2, x / 2):
        pen.solid(BOX, (side, y, z), (0.47 * x, 0.015, 0.92 * z), paint)
    clutter(pen.at(0, 0, 2 * z), 0.8 * x, 0.6 * y, int(pen.rng.integers(4)))


def sofa(pen: Pen, paint: Paint) -> None:
    x = pen.between(0.45, 1.0)
    pen.solid(BOX, (0, 0, 0.23), (x, 0.42, 0.21), paint)
    pen.solid(BOX, (0, -0.36, 0.55), (x, 0.1, 0.35), paint, pen.between(0, 0.2))
    for side in (-x, x):
        pen.solid(BOX, (side, 0, 0.33), (0.1, 0.44, 0.3), paint)
    for _ in range(pen.rng.integers(3)):
        pen.solid(BALL, (0.7 * pen.between(-x, x), -0.15, 0.58), (0.25, 0.1, 0.2), pen.paint(), pen.between(0, 1))


def plant(pen: Pen, paint: Paint, size: float = 1.0) -> None:
    pen.solid(ROD, (0, 0, 0.17), (0.16, 0.16, 0.17), paint)
    pen.solid(ROD, (0, 0, 0.5 * size), (0.015 * size, 0.015 * size, 0.5 * size), pen.paint("plain", 0.15))
    green = (pen.between(0.05, 0.3), pen.between(0.25, 0.5), pen.between(0.03, 0.2), *pen.paint("tile")[3:5], 0.3)
    for _ in range(pen.rng.integers(4, 9)):
        half = pen.between(0.1, 0.25) * size, pen.between(0.06, 0.18) * size, 0.03 * size * size
        pen.at(0, 0, 0, pen.between(0, 6.3)).solid(
            BALL, (0.14 * size, 0, pen.between(0.5, 1.2) * size), half, green, pen.between(0, 3)
        )


def person(pen: Pen, paint: Paint) -> None:
    trousers, tone = pen.paint(), pen.between(0.4, 1)
    pen.solid(BALL, (0, 0, 1.63), (0.085, 0.1, 0.12), (0.85 * tone, 0.62 * tone, 0.5 * tone, 0, 1, 0.05))
    pen.solid(BALL, (0, 0, 1.17), (0.22, 0.14, 0.38), paint)
    for side in (-1, 1):
        pen.solid(BALL, (0.1 * side, 0, 0.5), (0.1, 0.1, 0.52), trousers, pen.between(-0.2, 0.2))
        pen.solid(BALL, (0.24 * side, 0, 1.15), (0.055, 0.06, 0.33), paint, pen.between(-0.5, 0.5))


def crate(pen: Pen, paint: Paint) -> None:
    half = pen.between(0.15, 0.4), pen.between(0.15, 0.4), pen.between(0.15, 0.45)
    pen.solid(BOX, (0, 0, half[2]), half, paint)
    clutter(pen, 0.6, 0.6, int(pen.rng.integers(3)), 1.5)


def car(pen: Pen, paint: Paint) -> None:
    pen.solid(BOX, (0, 0, 0.6), (2.1, 0.85, 0.33), paint)
    pen.solid(BOX, (-0.2, 0, 1.15), (1.1, 0.78, 0.27), pen.paint("plain", 0.15))
    for axle in (-1.3, 1.3):
        pen.solid(ROD, (axle, 0, 0.32), (0.32, 0.32, 0.88), pen.paint("plain", 0.05), 1.5708)


INDOORS: dict[str, Callable[[Pen, Paint], None]] = {
    piece.__name__: piece for piece in (table, chair, shelf, cabinet, sofa, plant, person, crate)
}
