"""Drive a LeRobot robot with one of LeRobot's own policies, trained on a dataset from `omega registers`.

python lerobot_policy.py --checkpoint=run/checkpoints/last/pretrained_model --dataset=with_registers \
    --robot.type=so101_follower --robot.port=/dev/ttyACM0 --robot.cameras="{top: {type: opencv, index_or_path: 0, ...}}"
"""

import time
from dataclasses import dataclass
from pathlib import Path

import draccus
import numpy as np
import torch
from lerobot.cameras.opencv import OpenCVCameraConfig  # noqa: F401  (importing a type offers it on the command line)
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot.robots import Robot, RobotConfig, make_robot_from_config, so_follower  # noqa: F401
from lerobot.utils.feature_utils import build_dataset_frame

from omega_core import LiveRegisters


def drive(robot: Robot, checkpoint: Path, dataset: Path, seconds: float) -> None:
    """One episode."""
    config, live = PreTrainedConfig.from_pretrained(checkpoint), LiveRegisters(dataset)
    policy = get_policy_class(config.type).from_pretrained(checkpoint)
    before, after = make_pre_post_processors(config, str(checkpoint))
    features = LeRobotDatasetMetadata("local/dataset", dataset).features
    measured = {name: about for name, about in features.items() if name != live.feature.name}
    for _ in range(round(seconds * live.feature.fps)):
        due = time.monotonic() + 1 / live.feature.fps
        observation = live.observe(build_dataset_frame(measured, robot.get_observation(), "observation"))
        with torch.inference_mode():
            batch = before(prepare_observation_for_inference(observation, torch.device(config.device)))
            action = after(policy.select_action(batch))[0].tolist()
        if not np.isfinite(action).all():
            raise SystemExit("stopped: the action is not finite")
        robot.send_action(dict(zip(features["action"]["names"], action, strict=True)))
        time.sleep(max(0, due - time.monotonic()))


@dataclass
class Options:
    robot: RobotConfig
    checkpoint: Path
    dataset: Path
    seconds: float = 60


if __name__ == "__main__":
    options = draccus.parse(Options)
    with make_robot_from_config(options.robot) as robot:
        drive(robot, options.checkpoint, options.dataset, options.seconds)
