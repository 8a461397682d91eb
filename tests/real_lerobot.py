"""What `test_lerobot.py` runs in LeRobot's own environment: `python real_lerobot.py STEP FOLDER`."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import delete_episodes

from omega_core.demo import read_clip

FOLDER, FEATURE, JOINTS = Path(sys.argv[2]), "observation.environment_state", ["a.pos", "b.pos"]
CAMERAS = {"observation.images.front": "video", "observation.images.wrist": "image"}


def record():
    joints = {"dtype": "float32", "shape": (2,), "names": JOINTS}
    features = {
        key: {"dtype": kind, "shape": (96, 128, 3), "names": ["height", "width", "channels"]}
        for key, kind in CAMERAS.items()
    }
    dataset = LeRobotDataset.create(
        "local/original", 10, features | {"observation.state": joints, "action": joints}, FOLDER / "original"
    )
    images = [frame.image[::5, ::5][:96, :128].copy() for frame in read_clip()[::3]]
    for episode in range(3):
        for index in range(12 * episode, 12 * episode + 12):
            seen = dict(zip(CAMERAS, (images[index], images[index][:, ::-1].copy()), strict=True))
            action = np.float32([np.sin(index / 5), np.cos(index / 5)])
            dataset.add_frame(seen | {"observation.state": np.float32([index % 2, 0]), "action": action, "task": "go"})
        dataset.save_episode()
    dataset.finalize()


def check():
    """It loads whole, its tools take it, and a robot that sees an episode again gets that episode's actions."""
    from lerobot.policies.factory import get_policy_class, make_pre_post_processors

    from examples.lerobot_policy import drive

    original, copy = (
        LeRobotDataset(f"local/{name}", FOLDER / name, video_backend="pyav") for name in ("original", "copy")
    )
    assert all(torch.equal(value, copy[17][key]) for key, value in original[17].items() if torch.is_tensor(value))
    every = torch.stack([copy[index][FEATURE] for index in range(len(copy))]).double()
    assert every.shape == (36, 2 * 16 * 768)
    np.testing.assert_allclose(copy.meta.stats[FEATURE]["std"], every.std(0, correction=0), rtol=1e-3, atol=1e-6)
    fewer = delete_episodes(copy, [0], FOLDER / "fewer", "local/fewer")
    np.testing.assert_allclose(fewer.meta.stats[FEATURE]["mean"], every[12:].mean(0), rtol=1e-3, atol=1e-5)

    rows, sent, checkpoint = (
        [copy[index] for index in range(12, 24)],
        [],
        FOLDER / "run/checkpoints/last/pretrained_model",
    )
    observations = (
        {key.rpartition(".")[2]: (255 * row[key]).round().byte().permute(1, 2, 0).numpy() for key in CAMERAS}
        | dict(zip(JOINTS, row["observation.state"].tolist(), strict=True))
        for row in rows
    )
    drive(
        SimpleNamespace(get_observation=observations.__next__, send_action=sent.append),
        checkpoint,
        FOLDER / "copy",
        1.2,
    )
    policy = get_policy_class("act").from_pretrained(checkpoint)
    before, after = make_pre_post_processors(policy.config, str(checkpoint))
    want = [
        after(policy.select_action(before({key: row[key][None] for key in (FEATURE, "observation.state")})))[0]
        for row in rows
    ]
    assert torch.stack(want).std(0).min() > 0.05
    np.testing.assert_allclose([list(action.values()) for action in sent], torch.stack(want), atol=1e-3)


{"record": record, "check": check}[sys.argv[1]]()
