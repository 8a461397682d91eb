"""A scene, and the pen that furniture is drawn with."""

from dataclasses import dataclass, field, replace

import numpy as np

from omega_core.geometry import transforms as tf
from training.rendering import raycast

Paint = tuple[float, ...]
"""Red, green, blue, texture, tiling, and the texture's share of the colour."""
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Viewing:
    """How cameras move in a place. The defaults are a room's."""

    distances: tuple[float, float] = (0.7, 4.5)
    """Metres from what the camera looks at."""
    heights: tuple[float, float] = (0.8, 2.0)
    """Metres, of a camera that is not on wheels."""
    modes: dict[str, float] = field(default_factory=lambda: {"hand": 0.5, "orbit": 0.2, "wheels": 0.2, "turn": 0.1})
    """The share of each of `wander`'s."""


@dataclass(eq=False)
class Scene:
    reach: tuple[float, float]
    """Half the extent, in x and y, of where a camera may stand."""
    light: Triple
    sun: float
    """The share of light that is direct."""
    sky: Triple = (1.0, 1.0, 1.0)
    viewing: Viewing = field(default_factory=Viewing)
    clouds: tuple[float, float] = (0.0, 0.0)
    """The texture that they are made of, and their share of the sky's colour."""
    rows: list[np.ndarray] = field(default_factory=list)
    """Each solid, then its velocity."""
    things: list[tuple[str, np.ndarray]] = field(default_factory=list)
    """The name and position of each piece of furniture."""

    def solids_at(self, time: float, textures: int) -> np.ndarray:
        rows = np.array(self.rows)
        rows[:, raycast.CENTRE : raycast.CENTRE + 3] += time * rows[:, raycast.ROW :]
        rows[:, raycast.TEXTURE] %= textures
        return np.ascontiguousarray(rows[:, : raycast.ROW])

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """Roughly how far each point (N, 3) is from the nearest solid at time 0."""
        rows = np.array(self.rows)
        axes = rows[:, raycast.AXES : raycast.HALF].reshape(-1, 3, 3)
        half = rows[:, raycast.HALF : raycast.COLOUR]
        local = np.einsum("sij,nsj->nsi", axes, points[:, None] - rows[:, raycast.CENTRE : raycast.AXES])
        return (np.abs(local) - half).max(2).min(1)


@dataclass(frozen=True, eq=False)
class Pen:
    """Adds solids to a scene, in a frame of its own that may move."""

    scene: Scene
    rng: np.random.Generator
    frame: np.ndarray = field(default_factory=lambda: np.eye(4))
    velocity: Triple = (0.0, 0.0, 0.0)

    def at(self, x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> "Pen":
        return replace(self, frame=self.frame @ tf.from_step(np.array([x, y, z, 0, 0, yaw])))

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def paint(self, style: str = "any", grey: float | None = None) -> Paint:
        """`plain`, `tile`, `picture` or `any`."""
        style = str(self.rng.choice(["plain", "plain", "tile", "picture"])) if style == "any" else style
        colour = (grey or self.between(0.05, 0.95)) * (1 + self.rng.normal(0, self.rng.choice([0.04, 0.1, 0.5]), 3))
        low, high = {"plain": (0.0, 0.2), "tile": (0.3, 1.0), "picture": (0.6, 1.0)}[style]
        tiling = 0.0 if style == "picture" else 2 ** self.between(-1, 1.5)
        return (*colour.clip(0.01, 1), float(self.rng.integers(1 << 20)), tiling, self.between(low, high))

    def solid(self, kind: int, centre: Triple, half: Triple, paint: Paint, tilt: float = 0.0) -> None:
        pose = self.frame @ tf.from_step(np.array([*centre, tilt, 0, 0]))
        radius = max(half) if kind == raycast.BALL else np.linalg.norm(half)
        row = [kind, *pose[:3, 3], *pose[:3, :3].T.ravel(), *half, *paint, radius, any(self.velocity), *self.velocity]
        self.scene.rows.append(np.array(row))
