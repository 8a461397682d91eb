"""Camera paths, as world_from_camera poses (N, 4, 4) with optical axes."""

import numpy as np

from omega_core.geometry import transforms as tf
from training.rendering.scene import Scene


def looking(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Level cameras at these origins, facing these ways."""
    forward = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    right = np.cross(forward, [0, 0, 1])
    right /= np.linalg.norm(right, axis=-1, keepdims=True)
    return tf.compose(np.stack([right, np.cross(forward, right), forward], -1), origins)


def heading(yaw: np.ndarray, pitch: float = 0.0) -> np.ndarray:
    return np.stack([np.cos(yaw), np.sin(yaw), np.full_like(yaw, np.tan(pitch))], -1)


def circuit(frames: int, half: tuple[float, float], height: float = 0.8, laps: float = 1.15) -> np.ndarray:
    """A wheeled robot's drive around a rounded rectangle, speeding up and slowing down."""
    progress = np.linspace(0, 1, frames)
    turn = 2 * np.pi * laps * (progress + 0.025 * np.sin(6 * np.pi * progress))

    def position(angle: np.ndarray) -> np.ndarray:
        radius = (np.cos(angle) ** 4 + np.sin(angle) ** 4) ** -0.25
        return np.stack(
            [half[0] * radius * np.cos(angle), half[1] * radius * np.sin(angle), np.full_like(angle, height)], -1
        )

    ahead = position(turn + 0.15) - position(turn - 0.15)
    return looking(position(turn), heading(np.arctan2(ahead[:, 1], ahead[:, 0]), -0.15))


def wander(scene: Scene, rng: np.random.Generator, frames: int) -> np.ndarray | None:
    """A short random stretch: hand-held, orbiting, on wheels, turning on the spot, or driving along x.

    None if it hits something.
    """
    viewing = scene.viewing
    mode = rng.choice(list(viewing.modes), p=list(viewing.modes.values()))
    wheeled = mode in ("wheels", "drive")
    target = (scene.things[rng.integers(len(scene.things))][1] if scene.things else np.array([0, 0, 1])) + rng.normal(
        0, 0.2, 3
    )
    distance = np.exp(rng.uniform(*np.log(viewing.distances)))
    yaw = np.array(rng.uniform(0, 6.3))
    origin = target - distance * heading(yaw)
    origin[2] = rng.uniform(*((0.2, 1.7) if wheeled else viewing.heights))
    if mode == "drive":
        yaw = np.array(np.pi * rng.integers(2) + rng.normal(0, rng.choice([0.03, 0.4])))
        origin = np.array([*(rng.uniform(-0.8, 0.8, 2) * scene.reach), rng.uniform(0.8, 2.2)])
    pose = looking(origin, heading(yaw, rng.normal(-0.05, 0.1)) if wheeled else target - origin)
    pose = pose @ tf.from_step(np.array([0, 0, 0, 0, 0, rng.normal(0, 0.02 if wheeled else 0.15)]))
    pace = min(1, 5 / frames)
    step = pace * distance * np.exp(rng.uniform(*np.log([0.012, 0.3 if mode == "orbit" else 0.18])))
    turn = pace * np.exp(rng.uniform(*np.log([0.015, 0.22]))) * (0.4 if mode == "drive" else 1)
    spread = np.array([0.6, 0.4, 0.6, 0.6, 0.8, 0.3]) * np.repeat([0.1 * step if mode == "turn" else step, turn], 3)
    twist, wobble, poses = rng.normal(0, spread), rng.uniform(0.1, 0.6), [pose]
    if wheeled:
        up, ahead = pose[2, :3], heading(yaw) @ pose[:3, :3]
        twist = np.concatenate([1.3 * step * ahead * rng.choice([1, 1, 1, -1]), rng.normal(0, turn) * up])
        wobble = 0.05
    for _ in range(frames - 1):
        orbit = np.array([0, 0, 0, twist[1], -twist[0], 0]) / distance * (mode == "orbit")
        poses.append(poses[-1] @ tf.from_step(twist * ([1, 1, 1, 0.3, 0.3, 0.3] if mode == "orbit" else 1) + orbit))
        twist = np.sqrt(1 - wobble**2) * twist + wobble * rng.normal(0, spread)
    origins = np.array(poses)[:, :3, 3]
    return (
        np.array(poses)
        if (np.abs(origins[:, :2]) < scene.reach).all() and scene.clearance(origins).min() > 0.2
        else None
    )
