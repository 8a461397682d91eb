"""Register tokens as messages, and back."""

import numpy as np
from std_msgs.msg import Header

from omega_core.result import Result
from omega_ros.headers import time_message
from omega_ros.images import packed
from omega_ros.msg import Embedding, Registers


def to_array(message: Registers) -> np.ndarray:
    """The registers as float32 (registers, width)."""
    return np.array(message.data, np.float32).reshape(message.shape)


def registers_message(header: Header, result: Result) -> Registers:
    assert result.prediction is not None
    tokens, window = result.prediction.tokens, result.prediction.window
    return Registers(
        header=header,
        data=packed(tokens[1:], "f"),
        shape=list(tokens[1:].shape),
        camera_token=packed(tokens[0], "f"),
        window=[time_message(view.stamp) for view in window.views],
        complete=window.complete,
        epoch=result.estimate.epoch,
        fingerprint=result.fingerprint,
    )


def embedding_message(header: Header, result: Result) -> Embedding | None:
    if result.prediction is None or result.prediction.embedding is None:
        return None
    data = packed(result.prediction.embedding, "f")
    return Embedding(header=header, data=data, epoch=result.estimate.epoch, fingerprint=result.fingerprint)
