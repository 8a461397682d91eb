"""Spreading a correction over the keyframes, as a graph of similarities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from omega_core.geometry import transforms as tf
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.mapping.readings import Readings

FIXED = 1e6


class Link(NamedTuple):
    old: int
    new: int
    old_from_new: np.ndarray
    """Between the two keyframes' similarities."""


def relaxed(
    snapshot: Snapshot,
    segment: int,
    link: Link | None = None,
    scales: Readings | None = None,
    ups: dict[int, np.ndarray] | None = None,
) -> Snapshot:
    """Move a segment's keyframes so that a new link, or readings of scale and up, hold as well as its shape does.

    `ups` are by keyframe, each in that one's axes.
    """
    keyframes = snapshot.members(segment)
    if len(keyframes) < 2:
        return snapshot
    node = {keyframe.id: index for index, keyframe in enumerate(keyframes)}
    start = np.array([keyframe.similarity for keyframe in keyframes])
    a, b, shared = _edges(snapshot, keyframes, [(node[a], node[b]) for a, b in snapshot.loops if a in node])
    wanted = tf.invert(start[a]) @ start[b]
    if link is not None:
        a, b, shared = np.append(a, node[link.old]), np.append(b, node[link.new]), np.append(shared, MAPPING.loop_edge)
        wanted = np.concatenate([wanted, link.old_from_new[None]])
    weights = np.sqrt(shared / 100)[:, None] / np.repeat(MAPPING.edge_noise, (3, 3, 1))
    weights[:, :3] /= np.array([keyframe.range for keyframe in keyframes])[b, None]
    stiffness = np.zeros((len(keyframes), 7))
    stiffness[0, : 7 if scales is None else 6] = FIXED
    stiffness[0, 3:6] = 0 if ups else FIXED
    stiffness[[keyframe.frozen for keyframe in keyframes]] = FIXED
    nodes, log_growth = start, np.zeros(len(keyframes))
    for _ in range(6):
        errors, blocks = linearise(nodes[a], nodes[b], wanted)
        blocks = (weights[:, None, :, None] * blocks).reshape(-1, 7, 7)
        jacobian = sparse.bsr_matrix(
            (blocks, np.column_stack([a, b]).ravel(), 2 * np.arange(len(a) + 1)), (errors.size, stiffness.size)
        )
        diagonal, gradient = stiffness**2, (jacobian.T @ (weights * errors).ravel()).reshape(-1, 7)
        if scales is not None:
            read = np.array([node[each] for each in scales.keyframes])
            misses = log_growth[read] - scales.log_factors
            trust = 1 / (scales.noise**2 + (misses - np.median(misses)) ** 2 / 4)
            np.add.at(diagonal[:, 6], read, trust)
            np.add.at(gradient[:, 6], read, trust * misses)
        own = diagonal[..., None] * np.eye(7)
        if ups:
            _level(
                own, gradient, tf.rigid_part(nodes)[:, 2, :3], [node[each] for each in ups], np.array([*ups.values()])
            )
        system = (jacobian.T @ jacobian + sparse.bsr_matrix((own, range(len(own)), range(len(own) + 1)))).tocsc()
        step = spsolve(system, -gradient.ravel()).reshape(-1, 7)
        nodes, log_growth = nodes @ tf.from_step(step), log_growth + step[:, 6]
        if np.abs(step).max() < 1e-3:
            break
    return edits.moved(snapshot, keyframes, nodes @ tf.invert(start)) if np.isfinite(nodes).all() else snapshot


def _level(own: np.ndarray, gradient: np.ndarray, vertical: np.ndarray, read: list[int], ups: np.ndarray) -> None:
    """Draw the map's `vertical`, as each keyframe sees it, to the `ups` of those `read`. The heading is held."""
    misses = np.cross(vertical[read], ups)
    trust = 1 / (MAPPING.up_reading_noise**2 + (misses**2).sum(1) / 4)
    own[read, 3:6, 3:6] += trust[:, None, None] * (np.eye(3) - vertical[read, :, None] * vertical[read, None])
    gradient[read, 3:6] += trust[:, None] * misses
    own[0, 3:6, 3:6] += FIXED * np.outer(vertical[0], vertical[0])


def linearise(a: np.ndarray, b: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors (E, 7) of a_from_b against `wanted`, and their Jacobians (E, 2, 7, 7) against a step of each end."""
    gap = tf.invert(wanted) @ tf.invert(a) @ b
    errors = np.column_stack([tf.to_step(tf.rigid_part(gap)), np.log(tf.scale_of(gap))])
    return errors, np.stack([-tf.adjoint(tf.invert(b) @ a), np.broadcast_to(np.eye(7), (len(a), 7, 7))], 1)


def _edges(
    snapshot: Snapshot, keyframes: Sequence[Keyframe], loops: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both ends and the strength of each edge: to the keyframe before, to the two that share most, and old loops."""
    rows, weakest = [snapshot.landmarks.rows(keyframe.seen["id"]) for keyframe in keyframes], MAPPING.weakest_edge
    starts, shape = np.cumsum([0, *map(len, rows)]), (len(rows), max(len(snapshot.landmarks.ids), 1))
    holds = sparse.csr_matrix((np.ones(starts[-1]), np.concatenate(rows), starts), shape)
    shared = sparse.tril(holds @ holds.T, -1).tolil()
    edges = {(index - 1, index): weakest for index in range(1, len(rows))}
    for index, (others, counts) in enumerate(zip(shared.rows, shared.data, strict=True)):
        edges |= {(other, index): max(count, weakest) for count, other in sorted(zip(counts, others, strict=True))[-2:]}
    edges |= dict.fromkeys(loops, MAPPING.loop_edge)
    ends = np.array(list(edges), int).reshape(-1, 2)
    return ends[:, 0], ends[:, 1], np.array(list(edges.values()))
