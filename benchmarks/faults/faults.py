"""The faults. Each takes a sound recording and a random generator, and gives a spoilt one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from omega_core import Frame
from omega_core.geometry import transforms as tf
from omega_core.stamps import SECOND

Rng = np.random.Generator


@dataclass(frozen=True)
class Recording:
    frames: list[Frame]
    odometry: tuple[np.ndarray, np.ndarray] | None = None
    """Stamps and poses."""
    imu: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """Stamps, samples and the mount."""
    hints: dict[int, np.ndarray] = field(default_factory=dict)
    start: float = np.inf
    """The stamps between which something is wrong."""
    end: float = np.inf

    def for_a_while(self, rng: Rng, shortest: float, longest: float) -> "Recording":
        """From somewhere in its second quarter, for so many seconds."""
        start = self.frames[int(rng.uniform(0.25, 0.5) * len(self.frames))].stamp
        return replace(self, start=start, end=start + round(rng.uniform(shortest, longest) * SECOND))

    def throughout(self) -> "Recording":
        return replace(self, start=self.frames[0].stamp)

    def pictures(self, change: Callable[[np.ndarray, float], np.ndarray]) -> "Recording":
        """`change` is given each picture of the fault, and the seconds since that began."""
        frames = [
            replace(f, image=change(f.image, (f.stamp - self.start) / SECOND))
            if self.start <= f.stamp < self.end
            else f
            for f in self.frames
        ]
        return replace(self, frames=frames)

    def steps(self, change: Callable[[np.ndarray], np.ndarray]) -> "Recording":
        """`change` is given odometry's steps (N, 6) during the fault."""
        stamps, poses = self.odometry
        steps, during = (
            tf.to_step(tf.invert(poses[:-1]) @ poses[1:]),
            (self.start < stamps[1:]) & (stamps[:-1] < self.end),
        )
        steps[during], path = change(steps[during]), [poses[0]]
        for step in tf.from_step(steps):
            path.append(path[-1] @ step)
        return replace(self, odometry=(stamps, np.array(path)))


def texture(rng: Rng, height: int, width: int) -> np.ndarray:
    """Full of corners, at several sizes."""
    sizes = [(max(2, height // side), max(2, width // side), 3) for side in (5, 11, 29)]
    layers = [cv2.resize(rng.uniform(0, 255, size), (width, height), interpolation=cv2.INTER_NEAREST) for size in sizes]
    return cv2.GaussianBlur(np.mean(layers, axis=0), (0, 0), 0.8).astype(np.uint8)


def none(sound: Recording, rng: Rng) -> Recording:
    return sound


def frozen(sound: Recording, rng: Rng) -> Recording:
    spoilt = sound.for_a_while(rng, 1, 3)
    stuck = next(frame.image for frame in sound.frames if frame.stamp == spoilt.start)
    return spoilt.pictures(lambda image, seconds: stuck)


def dark_or_blurred(sound: Recording, rng: Rng) -> Recording:
    dark = rng.random() < 0.5
    return sound.for_a_while(rng, 0.4, 1).pictures(lambda image, _: image // 100 if dark else cv2.blur(image, (45, 35)))


def mover(sound: Recording, rng: Rng) -> Recording:
    """A card that covers 20 to 40% of the view slides across it."""
    spoilt, (height, width) = sound.for_a_while(rng, 3, 6), sound.frames[0].image.shape[:2]
    tall, share, leftwards = rng.uniform(0.6, 0.9), rng.uniform(0.2, 0.4), rng.random() < 0.5
    card, top = texture(rng, int(tall * height), int(share / tall * width)), rng.uniform(0, 1 - tall) * height

    def covered(image: np.ndarray, seconds: float) -> np.ndarray:
        progress = seconds * SECOND / (spoilt.end - spoilt.start)
        left = (1 - progress if leftwards else progress) * (width + card.shape[1]) - card.shape[1]
        shift = np.array([[1, 0, left], [0, 1, top]])
        return cv2.warpAffine(card, shift, (width, height), image.copy(), borderMode=cv2.BORDER_TRANSPARENT)

    return spoilt.pictures(covered)


def fixed(sound: Recording, rng: Rng) -> Recording:
    """Part of the robot, with the sensor's noise on it: a bumper, a strut or a wheel."""
    height, width = sound.frames[0].image.shape[:2]
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    shapes = y > rng.uniform(0.7, 0.8), abs(x - 0.3 * y - rng.uniform(0, 0.7)) < 0.1, np.hypot(1 - x, 1 - y) < 0.55
    mask, part = shapes[rng.integers(3)][..., None], texture(rng, height + 16, width).astype(np.int16)
    noise = rng.integers(-3, 4, part.shape, np.int16)

    def covered(image: np.ndarray, seconds: float) -> np.ndarray:
        return np.where(mask, (part[:height] + noise[rng.integers(16) :][:height]).clip(0, 255).astype(np.uint8), image)

    return sound.throughout().pictures(covered)


def flicker(sound: Recording, rng: Rng) -> Recording:
    rows = np.linspace(0, rng.uniform(1.5, 6), sound.frames[0].image.shape[0], dtype=np.float32)[:, None, None]
    depth, hertz = rng.uniform(0.3, 0.5), rng.uniform(0.3, 8)

    def banded(image: np.ndarray, seconds: float) -> np.ndarray:
        return (image * (1 + depth * np.sin(2 * np.pi * (rows + hertz * seconds)))).clip(0, 255).astype(np.uint8)

    return (sound.throughout() if rng.random() < 0.5 else sound.for_a_while(rng, 3, 6)).pictures(banded)


def focal(sound: Recording, rng: Rng) -> Recording:
    lens, factor = sound.frames[0].calibration, rng.choice([0.8, 1.25]) * rng.uniform(0.95, 1.05)
    lens = replace(lens, fx=lens.fx * factor, fy=lens.fy * factor)
    return replace(sound, frames=[replace(frame, calibration=lens) for frame in sound.frames]).throughout()


def lifted(sound: Recording, rng: Rng) -> Recording:
    """The wheels stand still, or spin."""
    factor = rng.choice([0, 0, 2.5])
    return sound.for_a_while(rng, 1, 3).steps(lambda steps: steps * factor)


def jump(sound: Recording, rng: Rng) -> Recording:
    leap = np.append(rng.normal(0, 0.7, 3), [0, 0, 0])
    return sound.for_a_while(rng, 0.001, 0.002).steps(lambda steps: steps + leap / len(steps))


def odometry_clock(sound: Recording, rng: Rng) -> Recording:
    return replace(sound, odometry=(sound.odometry[0] + 1000 * SECOND, sound.odometry[1])).throughout()


def odometry_seldom(sound: Recording, rng: Rng) -> Recording:
    stamps, poses = sound.odometry
    kept = np.unique(stamps // round(SECOND / rng.uniform(1.2, 3)), return_index=True)[1]
    return replace(sound, odometry=(stamps[kept], poses[kept])).throughout()


def odometry_axes(sound: Recording, rng: Rng) -> Recording:
    """The poses are those of a frame with x forward."""
    return replace(sound, odometry=(sound.odometry[0], sound.odometry[1] @ tf.BODY_FROM_OPTICAL.T)).throughout()


def hints(sound: Recording, rng: Rng) -> Recording:
    """In millimetres, or five times off, from the start or later."""
    spoilt = sound.throughout() if rng.random() < 0.5 else sound.for_a_while(rng, 99, 100)
    factor = np.float32(rng.choice([1000, 5, 0.2]))
    return replace(
        spoilt, hints={at: hint * factor if at >= spoilt.start else hint for at, hint in sound.hints.items()}
    )


def imu(sound: Recording, rng: Rng) -> Recording:
    """Degrees, g, a wrong mount, late stamps, or a gap."""
    stamps, samples, mount = sound.imu
    kept = np.abs(stamps - sound.frames[len(sound.frames) // 2].stamp) > SECOND // 3
    spoilt = [
        (stamps, samples * np.repeat([180 / np.pi, 1], 3), mount),
        (stamps, samples / np.repeat([1, 9.81], 3), mount),
        (stamps, samples, mount @ tf.BODY_FROM_OPTICAL),
        (stamps + round(rng.uniform(-0.06, 0.06) * SECOND), samples, mount),
        (stamps[kept], samples[kept], mount),
    ]
    return replace(sound, imu=spoilt[rng.integers(len(spoilt))]).throughout()


NEEDS = {
    none: (),
    frozen: (),
    dark_or_blurred: (),
    mover: (),
    fixed: (),
    flicker: (),
    focal: (),
    lifted: ("odometry",),
    jump: ("odometry",),
    odometry_clock: ("odometry",),
    odometry_seldom: ("odometry",),
    odometry_axes: ("odometry",),
    hints: ("odometry", "hints"),
    imu: ("imu",),
}
"""Each fault, and the sensors that it cannot be without."""
