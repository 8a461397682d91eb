"""Rigid and similarity transforms as 4x4 matrices, named `a_from_b`. Leading dimensions broadcast.

SciPy's rotations are not used: they raise while another thread is importing PyTorch, as the node's first start does.
"""

import cv2
import numpy as np

BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""REP 103: a body has x forward and z up."""


def compose(linear: np.ndarray, translation: np.ndarray) -> np.ndarray:
    matrix = np.zeros((*np.shape(translation)[:-1], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = linear, translation, 1
    return matrix


def rigid_from_quaternion(translation: np.ndarray, xyzw: np.ndarray) -> np.ndarray:
    unit = xyzw / np.linalg.norm(xyzw, axis=-1, keepdims=True)
    cross = skew(unit[..., :3])
    return compose(np.eye(3) + 2 * (unit[..., 3, None, None] * cross + cross @ cross), translation)


def quaternion(rigid: np.ndarray) -> np.ndarray:
    """The rotation as xyzw."""
    linear = rigid[..., :3, :3]
    trace, turned = np.einsum("...ii", linear), linear.swapaxes(-1, -2)
    outer = compose(
        linear + turned + (1 - trace)[..., None, None] * np.eye(3), (linear - turned)[..., [2, 0, 1], [1, 2, 0]]
    )
    outer[..., 3, :3], outer[..., 3, 3] = outer[..., :3, 3], 1 + trace  # four times the quaternion's outer product
    row = np.take_along_axis(outer, np.einsum("...ii->...i", outer).argmax(-1)[..., None, None], -2)[..., 0, :]
    return row / np.linalg.norm(row, axis=-1, keepdims=True)


def from_step(step: np.ndarray) -> np.ndarray:
    """The transform of (translation 3, rotation vector 3), with an optional seventh value, the log of its scale."""
    turn = step[..., 3:6].astype(np.float64)
    if step.ndim == 1:
        linear = cv2.Rodrigues(turn)[0]
    else:
        half = np.linalg.norm(turn, axis=-1, keepdims=True) / 2
        xyzw = np.concatenate([turn * np.sinc(half / np.pi) / 2, np.cos(half)], -1)
        linear = rigid_from_quaternion(turn, xyzw)[..., :3, :3]
    return compose(linear * np.exp(step[..., 6, None, None]) if step.shape[-1] == 7 else linear, step[..., :3])


def to_step(rigid: np.ndarray) -> np.ndarray:
    """The inverse of `from_step`, for a rigid transform."""
    if rigid.ndim == 2:
        turn = cv2.Rodrigues(rigid[:3, :3])[0].ravel()
    else:
        xyz, w = np.split(quaternion(rigid), [3], -1)
        half = np.arctan2(np.linalg.norm(xyz, axis=-1, keepdims=True), np.abs(w))
        turn = np.where(w < 0, -2, 2) * xyz / np.sinc(half / np.pi)
    return np.concatenate([rigid[..., :3, 3], turn], -1)


def rotation(vector: np.ndarray) -> np.ndarray:
    """(..., 3, 3) from rotation vectors."""
    return from_step(np.concatenate([vector, vector], -1))[..., :3, :3]


def rotation_vector(linear: np.ndarray) -> np.ndarray:
    return to_step(compose(linear, linear[..., 0]))[..., 3:]


def tidied(rigid: np.ndarray) -> np.ndarray:
    """Without the rounding errors that a long chain of products would let grow."""
    rotation = rigid[:3, :3]
    return compose(1.5 * rotation - 0.5 * rotation @ rotation.T @ rotation, rigid[:3, 3])


def invert(transform: np.ndarray) -> np.ndarray:
    return np.linalg.inv(transform)


def scale_of(similarity: np.ndarray) -> np.ndarray:
    return np.linalg.norm(similarity[..., :3, 0], axis=-1)


def rigid_part(similarity: np.ndarray) -> np.ndarray:
    return compose(similarity[..., :3, :3] / scale_of(similarity)[..., None, None], similarity[..., :3, 3])


def scaling(factor: float) -> np.ndarray:
    return np.diag([factor, factor, factor, 1.0])


def angle(rigid: np.ndarray) -> np.ndarray:
    """How far the transform turns, in radians."""
    return np.arccos(np.clip((np.einsum("...ii", rigid[..., :3, :3]) - 1) / 2, -1, 1))


def length(transform: np.ndarray) -> np.ndarray:
    return np.linalg.norm(transform[..., :3, 3], axis=-1)


def apply(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """One transform on many points (..., 3), or one for each point."""
    if transform.ndim == 2:
        return points @ transform[:3, :3].T + transform[:3, 3]
    return np.einsum("...ij,...j->...i", transform[..., :3, :3], points) + transform[..., :3, 3]


def planar(a_from_camera: np.ndarray, b_from_camera: np.ndarray) -> np.ndarray:
    """a_from_b for two z-up frames, as nearly as a turn about z and a level shift can give it."""
    linear = a_from_camera[:3, :3] @ b_from_camera[:3, :3].T
    a_from_b = from_step(np.array([0, 0, 0, 0, 0, np.arctan2(linear[1, 0] - linear[0, 1], linear[:2, :2].trace())]))
    a_from_b[:2, 3] = (a_from_camera - a_from_b @ b_from_camera)[:2, 3]
    return a_from_b


def skew(vectors: np.ndarray) -> np.ndarray:
    """Matrices that take the cross product with each vector."""
    matrix = np.zeros((*vectors.shape, 3))
    matrix[..., [2, 0, 1], [1, 2, 0]], matrix[..., [1, 2, 0], [2, 0, 1]] = vectors, -vectors
    return matrix


def adjoint(transform: np.ndarray) -> np.ndarray:
    """(..., 7, 7): carries a small step from the right of a similarity to its left."""
    rotation, translation = rigid_part(transform)[..., :3, :3], transform[..., :3, 3]
    matrix = np.zeros((*transform.shape[:-2], 7, 7))
    matrix[..., :3, :3], matrix[..., 3:6, 3:6], matrix[..., 6, 6] = transform[..., :3, :3], rotation, 1
    matrix[..., :3, 3:6], matrix[..., :3, 6] = skew(translation) @ rotation, -translation
    return matrix


def levelling(up: np.ndarray) -> np.ndarray:
    """The smallest rotation, as a 4x4 matrix, that turns `up` into +z."""
    axis = np.cross(up, [0, 0, 1])
    sine = np.linalg.norm(axis)
    axis = axis / sine if sine > 1e-9 else np.array([1.0, 0, 0])
    return from_step(np.concatenate([np.zeros(3), axis * np.arctan2(sine, up[2])]))
