"""A simple planner drives a rendered robot across unseen rooms and back: `python -m benchmarks.navigation`.

It knows only what the real node publishes: `obstacles`, `ground`, `grid` and `map` to `odom`. Beside it runs the same
planner with the true depth and pose. The robot waits for each cloud, so the processor's speed does not count.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from tf2_msgs.msg import TFMessage

from omega_core import Calibration, Frame
from omega_core.dense.grid import OCCUPIED
from omega_core.dense.obstacles import Split
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.floor import Floor
from omega_core.io.messages import decode_pose, stamp_of
from omega_core.stamps import SECOND
from omega_ros.clouds import cloud_from_message
from omega_ros.harness import CAMERA_FRAME, Harness
from omega_ros.headers import header
from omega_ros.poses import pose_message, transform_message
from training.rendering import places
from training.rendering.renderer import Picture, Renderer, made_up_textures
from training.rendering.scene import Scene

CAMERA = Pinhole(384, 288, 260.0, 260.0)
MOUNT = tf.from_step(np.array([0, 0, 0.6, 0, 0.3, 0])) @ tf.BODY_FROM_OPTICAL
RADIUS, HEIGHT, ARRIVED, MARKING = 0.2, 0.7, 0.3, 3.0
"""Metres: the robot, how near the true goal it must stop, and how far away obstacles are marked."""
STEP, TURN, PERIOD, MOST_STEPS = 0.1, 0.14, SECOND // 4, 200
"""Metres and radians in a period, and the periods that a leg may take."""
CELL, SIDE, HALF = 0.1, 200, (4.0, 3.5)
CENTRES = np.dstack(np.meshgrid(*[(np.arange(SIDE) + 0.5 - SIDE / 2) * CELL] * 2, indexing="ij"))


@dataclass(frozen=True)
class Sensed:
    """In a frame where the robot started at the origin."""

    base: np.ndarray
    obstacles: np.ndarray
    ground: np.ndarray
    mapped: np.ndarray


Sense = Callable[[Picture, np.ndarray], Sensed]


def cells(points: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple((points[..., :2] / CELL + SIDE / 2).astype(int).clip(0, SIDE - 1).T)


def moved(x: float, y: float, yaw: float) -> np.ndarray:
    return tf.from_step(np.array([x, y, 0, 0, 0, yaw]))


def plan(blocked: np.ndarray, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """The cheapest path, which keeps clear where it can. Unknown space counts as free."""
    clearance = ndimage.distance_transform_edt(~blocked) * CELL if blocked.any() else np.ones(blocked.shape)
    cost = (1 + 20 * np.exp(-8 * (clearance - RADIUS).clip(0)) + 1e4 * (clearance <= RADIUS)).ravel()
    offsets = [sign * offset for offset in (1, SIDE - 1, SIDE, SIDE + 1) for sign in (1, -1)]
    lengths = np.repeat([1, 2**0.5, 1, 2**0.5], 2)
    graph = sparse.dia_matrix((np.outer(lengths, cost), offsets), (cost.size,) * 2)
    at, end = (int(np.ravel_multi_index(cells(each), blocked.shape)) for each in (start, goal))
    following, path = dijkstra(graph.tocsr(), indices=end, return_predecessors=True)[1], [at]
    while path[-1] != end:
        path.append(following[path[-1]])
    return CENTRES.reshape(-1, 2)[path]


def clearance(scene: Scene, points: np.ndarray) -> np.ndarray:
    """From the robot's axis at each of these places (N, 2), to anything but the floor."""
    standing = replace(scene, rows=scene.rows[1:])
    return np.min([standing.clearance(np.c_[points, np.full(len(points), z)]) for z in (0.1, 0.3, HEIGHT - RADIUS)], 0)


def course(seed: int) -> tuple[Scene, np.ndarray, np.ndarray]:
    """A room, and a start and a goal that a wide way joins, but no straight line."""
    rng = np.random.default_rng(seed)
    while True:
        scene, ends = places.room(rng, HALF), rng.uniform(-1, 1, (100, 2, 2)) * np.subtract(HALF, 0.8)
        inside, blocked = (np.abs(CENTRES) < np.add(HALF, 0.2)).all(2), np.ones((SIDE, SIDE), bool)
        blocked[inside] = clearance(scene, CENTRES[inside]) < CELL / 2
        for start, goal in ends[np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > 4]:
            apt = (
                clearance(scene, np.array([start, goal])).min()
                > 0.6
                > 0
                > clearance(scene, np.linspace(start, goal)).min()
            )
            if apt and clearance(scene, plan(blocked, start, goal)).min() > 2 * RADIUS:
                return scene, moved(*start, np.arctan2(*(goal - start)[::-1])), goal


def drive(scene: Scene, start: np.ndarray, goal: np.ndarray, sense: Sense, renderer: Renderer) -> list[str]:
    """How the way out and the way back ended."""
    marked, base, endings = np.zeros((SIDE, SIDE), bool), np.eye(4), []
    for target in (tf.apply(tf.invert(start), np.append(goal, 0))[:2], np.zeros(2)):
        for _ in range(MOST_STEPS):
            seen = sense(renderer.render(scene, CAMERA, start @ base @ MOUNT), base)
            ground, obstacles = (
                tf.apply(seen.base @ MOUNT, p[np.linalg.norm(p, axis=1) < MARKING])
                for p in (seen.ground, seen.obstacles)
            )
            marked[cells(ground)] = False
            marked[cells(obstacles[obstacles[:, 2] < HEIGHT])] = True
            blocked = marked.copy()
            blocked[cells(seen.mapped)] = True
            if np.linalg.norm(seen.base[:2, 3] - target) < STEP:
                endings.append("arrived" if np.linalg.norm(base[:2, 3] - target) < ARRIVED else "wrong place")
                break
            path = plan(blocked, seen.base[:2, 3], target)
            ahead = tf.apply(tf.invert(seen.base), np.append(path[4] if len(path) > 4 else target, 0))
            bearing = np.arctan2(ahead[1], ahead[0])
            base = base @ moved(STEP * (abs(bearing) < 0.5), 0, np.clip(bearing, -TURN, TURN))
            if clearance(scene, (start @ base)[None, :2, 3])[0] < RADIUS:
                return [*endings, "collided"]
        else:
            endings.append("gave up")
    return endings


def true_depth(picture: Picture, base: np.ndarray) -> Sensed:
    depth = cv2.resize(picture.depth, (128, 96), interpolation=cv2.INTER_NEAREST_EXACT)
    split = Split.of(CAMERA, depth, np.zeros_like(depth), Floor(MOUNT[2, :3], MOUNT[2, 3]))
    return Sensed(base, split.points[split.obstacles], split.points[split.ground], np.empty((0, 2)))


class Robot(Harness):
    """Its wheels read 2% long, turn 2% short and pull to one side."""

    def __init__(self, log: Path) -> None:
        super().__init__()
        self._wheels = self.node.create_publisher(Odometry, "/omega/odom", 10)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        mount = transform_message(header(0, "base_footprint"), CAMERA_FRAME, MOUNT)
        self.node.create_publisher(TFMessage, "/tf_static", latched).publish(TFMessage(transforms=[mount]))
        self.start(
            log=self.enter_context(log.open("wb")), publish_map_to_odom=True, map_frame="map", robot_height=HEIGHT
        )
        self.listen("obstacles", "ground", "grid", "status", "registers", "/tf")
        self.wait_until_ready()
        self.wait(self._wheels.get_subscription_count, "the odom subscription")
        self.spin(1)
        self._stamp, self._base, self._odom, self._map_from_odom = SECOND, np.eye(4), np.eye(4), np.eye(4)

    def sense(self, picture: Picture, base: np.ndarray) -> Sensed:
        step = tf.to_step(tf.invert(self._base) @ base)
        self._odom = self._odom @ moved(1.02 * step[0], 0, 0.98 * step[5] + 0.02 * step[0])
        self._stamp, self._base = self._stamp + PERIOD, base
        message = Odometry(header=header(self._stamp, "odom"), child_frame_id="base_footprint")
        message.pose.pose = pose_message(message.header, self._odom).pose
        self._wheels.publish(message)
        self.spin(0.01)
        self.send(Frame(self._stamp, picture.image, Calibration.of(CAMERA)))
        self.wait(lambda: self._newest("registers"), "the network")
        if self.received["status"][-1].metric:
            self.wait(lambda: self._newest("ground") and self._newest("obstacles"), "the clouds")
        for edge in (edge for each in self.received.pop("/tf", ()) for edge in each.transforms):
            if edge.child_frame_id == "odom":
                self._map_from_odom = decode_pose(edge.transform.translation, edge.transform.rotation)
        clouds = [
            cloud_from_message(each).points if (each := self._newest(topic)) else np.empty((0, 3))
            for topic in ("obstacles", "ground")
        ]
        mapped = np.empty((0, 2))
        for grid in self.received["grid"][-1:]:
            info, corner = grid.info, grid.info.origin.position
            occupied = np.argwhere(np.reshape(grid.data, (info.height, info.width)) == OCCUPIED)[:, ::-1]
            mapped = (occupied + 0.5) * info.resolution + (corner.x, corner.y)
        return Sensed(self._map_from_odom @ self._odom, *clouds, mapped)

    def _newest(self, topic: str) -> object:
        return next((each for each in self.received[topic][-1:] if stamp_of(each) == self._stamp), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=8)
    parser.add_argument("--seed", type=int, default=7000)
    args, renderer = parser.parse_args(), Renderer(made_up_textures())
    totals: dict[str, Counter[str]] = {"the node": Counter(), "true depth": Counter()}
    for seed in range(args.seed, args.seed + args.rooms):
        room = course(seed)
        with tempfile.TemporaryDirectory() as folder, Robot(Path(folder) / "node.log") as robot:
            endings = {"the node": drive(*room, robot.sense, renderer)}
            states = Counter(status.state for status in robot.received["status"])
        endings["true depth"] = drive(*room, true_depth, renderer)
        print(f"room {seed}: {endings}, {dict(states)}", flush=True)
        for name, each in endings.items():
            totals[name].update(each)
    for name, counts in totals.items():
        print(f"{name}: {dict(counts)}")


if __name__ == "__main__":
    main()
