"""Spreading a correction over the keyframes, as a graph of similarities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from omega_core.geometry import transforms as tf
from omega_core.mapping.atlas import Atlas
from omega_core.odometry.metres import Readings

EDGE_NOISE = np.array([0.003] * 3 + [0.002] * 3 + [0.015])
"""Between keyframes that share 100 landmarks: share of the scene's depth, radians, and log scale."""
HELD = 1e6


class Link(NamedTuple):
    old: int
    new: int
    old_from_new: np.ndarray
    """Between the two anchors' similarities."""


def relax(atlas: Atlas, members: Sequence[int], link: Link | None = None, scales: Readings | None = None) -> None:
    """Move a segment's keyframes so that a new link, or readings of scale, hold as well as its own shape does."""
    if len(members) < 2:
        return
    keyframes = [atlas.keyframes[index] for index in members]
    node = {index: i for i, index in enumerate(members)}
    start = np.array([keyframe.anchor.similarity for keyframe in keyframes])
    a, b, shared = _edges(atlas, members, [(node[a], node[b]) for a, b in atlas.loops if a in node and b in node])
    wanted = tf.invert(start[a]) @ start[b]
    if link is not None:
        a = np.append(a, node[link.old])
        b = np.append(b, node[link.new])
        shared = np.append(shared, 200)
        wanted = np.concatenate([wanted, link.old_from_new[None]])
    weights = np.sqrt(shared / 100)[:, None] / EDGE_NOISE
    weights[:, :3] /= np.array([keyframe.range for keyframe in keyframes])[b, None]
    stiffness = np.zeros((len(members), 7))
    stiffness[0, : 7 if scales is None else 6] = HELD
    stiffness[[keyframe.frozen for keyframe in keyframes]] = HELD
    nodes, log_growth = start, np.zeros(len(members))
    for _ in range(6):
        gap = tf.invert(wanted) @ tf.invert(nodes[a]) @ nodes[b]
        errors = weights * np.column_stack([tf.to_step(tf.rigid_part(gap)), np.log(tf.scale_of(gap))])
        blocks = np.stack([-tf.adjoint(tf.invert(nodes[b]) @ nodes[a]), np.broadcast_to(np.eye(7), (len(a), 7, 7))], 1)
        blocks = (weights[:, None, :, None] * blocks).reshape(-1, 7, 7)
        slopes = sparse.bsr_matrix(
            (blocks, np.column_stack([a, b]).ravel(), 2 * np.arange(len(a) + 1)), (errors.size, stiffness.size)
        )
        diagonal, gradient = stiffness**2, (slopes.T @ errors.ravel()).reshape(-1, 7)
        if scales is not None:
            read = np.array([node[index] for index in scales.indices])
            misses = log_growth[read] - scales.log_factors
            trust = 1 / (scales.noise**2 + (misses - np.median(misses)) ** 2 / 4)
            diagonal[read, 6] += trust
            gradient[read, 6] += trust * misses
        step = spsolve((slopes.T @ slopes + sparse.diags(diagonal.ravel())).tocsc(), -gradient.ravel()).reshape(-1, 7)
        nodes, log_growth = nodes @ tf.from_step(step), log_growth + step[:, 6]
        if np.abs(step).max() < 1e-3:
            break
    if np.isfinite(nodes).all():
        atlas.move(members, nodes @ tf.invert(start))


def _edges(
    atlas: Atlas, members: Sequence[int], loops: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both ends and the strength of each edge: to the keyframe before, to the two that share most, and old loops."""
    ids = [atlas.keyframes[index].seen["id"] for index in members]
    starts = np.cumsum([0, *map(len, ids)])
    holds = sparse.csr_matrix((np.ones(starts[-1]), np.concatenate(ids), starts), (len(ids), max(atlas.count, 1)))
    shared = sparse.tril(holds @ holds.T, -1).tolil()
    edges = {(index - 1, index): 3.0 for index in range(1, len(ids))}
    for index, (others, counts) in enumerate(zip(shared.rows, shared.data, strict=True)):
        edges |= {(other, index): max(count, 3.0) for count, other in sorted(zip(counts, others, strict=True))[-2:]}
    edges |= dict.fromkeys(loops, 200.0)
    ends = np.array(list(edges), int).reshape(-1, 2)
    return ends[:, 0], ends[:, 1], np.array(list(edges.values()))
