"""One Gauss-Newton step of a bundle, with the points eliminated first."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from omega_core.geometry.compiled import compiled
from omega_core.mapping.config import MAPPING
from omega_core.mapping.links import Links

HELD = 1e12
"""The stiffness of what may not move."""


@dataclass(frozen=True, eq=False)
class Linearised:
    """Robustly weighted rows for each sighting, (N, R, unknowns)."""

    errors: np.ndarray
    of_point: np.ndarray
    of_own: np.ndarray
    """Against its own camera's unknowns. Only for the first sightings, whose cameras may move."""
    of_shared: np.ndarray


class Prior(NamedTuple):
    stiffness: np.ndarray
    strain: np.ndarray
    """How far each unknown is from where it is drawn."""


class Step(NamedTuple):
    own: np.ndarray
    shared: np.ndarray
    moves: np.ndarray
    covariances: np.ndarray
    """Of the points, with the cameras held."""
    shared_noise: np.ndarray
    more: np.ndarray
    """For the unknowns that only the links have."""
    pull: tuple[float, float]
    """The step that the first shared unknown would take with no prior on the first two, and its noise."""


class Schur:
    def __init__(self, point: np.ndarray, counts: np.ndarray) -> None:
        """Sightings come `counts` to each camera in turn, and `point` numbers what they are of, leaving none out."""
        self.point, self.starts = point, np.cumsum([0, *counts])
        self.viewer = np.arange(len(counts)).repeat(counts)
        self._summing = sparse.csc_matrix((np.ones(len(point)), point, np.arange(len(point) + 1)))
        self._numbered: sparse.csr_matrix | None = None

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each point, over its sightings."""
        return self._summing @ values / np.bincount(self.point)[:, None]

    def step(self, linear: Linearised, rays: np.ndarray, own: Prior, shared: Prior, links: Links | None = None) -> Step:
        """`rays` go from each sighting's camera to its point. `own` has a row for each camera that may move."""
        rays, rest = self.mean(rays), np.concatenate([linear.of_shared, linear.errors], 2)
        sums = _summed(self.point, len(rays), linear.of_point, rest)
        vague = np.eye(3) / (MAPPING.unknown_depth**2 * (rays**2).sum(1)[:, None, None] + 1e-18)
        covariances, couplings = _inverse(sums[..., :3] + MAPPING.damping * vague), sums[..., 3:].copy()
        ties, sides, solved = self._cameras(linear, rest, covariances, couplings, own, links)
        rest, flat = rest.reshape(-1, rest.shape[-1]), couplings.reshape(-1, rest.shape[-1])
        reduced = rest.T @ rest - flat.T @ (covariances @ couplings).reshape(flat.shape) - sides.T @ solved
        spread = np.linalg.inv(reduced[:-1, :-1] + np.diag(shared.stiffness))
        common = np.where(shared.stiffness < HELD, -spread @ (reduced[:-1, -1] + shared.stiffness * shared.strain), 0)
        common = np.append(common / max(1, np.abs(common).max() / MAPPING.longest_zoom), 1)
        cameras, more = np.split(-solved @ common, [own.strain.size])
        pulls = np.einsum("nij,nj->ni", ties, cameras.reshape(own.strain.shape).take(self.viewer[: len(ties)], 0))
        pulls = (flat @ common).reshape(-1, 3) + self._summing[:, : len(ties)] @ pulls
        moves = -np.einsum("nij,nj->ni", covariances, pulls)
        return Step(
            cameras.reshape(own.strain.shape),
            common[:-1],
            _in_inverse_depth(moves, rays),
            _inverse(sums[..., :3] + vague),
            np.sqrt(np.abs(spread.diagonal())),
            more,
            _pull(reduced, shared),
        )

    def _cameras(
        self,
        linear: Linearised,
        rest: np.ndarray,
        covariances: np.ndarray,
        couplings: np.ndarray,
        prior: Prior,
        links: Links | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their ties to the points; their reduced system's ties to the shared unknowns and errors; those solved."""
        (count, size), moving = prior.strain.shape, len(linear.of_own)
        pairs, every = self._pairs(count), np.concatenate([linear.of_own, rest[:moving]], 2)
        rows = (part.reshape(-1, every.shape[2]) for part in np.split(every, self.starts[1:count]))
        own, sides = np.split(np.array([part[:, :size].T @ part for part in rows]), [size], 2)
        blocks, sides, ties = np.zeros((pairs.nnz, size, size)), sides.copy(), np.empty((moving, 3, size))
        blocks[pairs.diagonal() - 1] = (own + (1e-9 * own + prior.stiffness[:, None] + 1e-3) * np.eye(size)) / 2
        sides[..., -1] += prior.stiffness * prior.strain
        sighted = self.point[:moving].argsort(kind="stable"), self.point, self.viewer, linear.of_point, linear.of_own
        _eliminate(*sighted, covariances, couplings, pairs.toarray() - 1, blocks, sides, ties)
        half, sides = sparse.bsr_matrix((blocks, pairs.indices, pairs.indptr)), sides.reshape(count * size, -1)
        if links:
            (hessian, gradient), sides = links.normal(), np.pad(sides, ((0, links.width - len(sides)), (0, 0)))
            half = half.tocsc()
            half.resize(hessian.shape)
            half, sides[:, -1] = half + hessian / 2, sides[:, -1] + gradient
        if count > MAPPING.dense_solve:
            return ties, sides, spsolve((half + half.T).tocsc(), sides)
        half = half.toarray()
        return ties, sides, np.linalg.solve(half + half.T, sides)

    def _pairs(self, count: int) -> sparse.csr_matrix:
        """Numbers from 1 each pair of the first cameras that share a point, the later camera first."""
        if self._numbered is None or self._numbered.shape[0] != count:
            starts, points = self.starts[: count + 1], self._summing.shape[0]
            seen = sparse.csr_matrix((np.ones(starts[-1]), self.point[: starts[-1]], starts), (count, points))
            self._numbered = pairs = sparse.tril(seen @ seen.T + sparse.eye(count), format="csr")
            pairs.data = np.arange(1, pairs.nnz + 1)
        return self._numbered


@compiled
def _summed(point: np.ndarray, count: int, of_point: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """For each point, its information (3, 3), and beside that its ties to the `rest` of the columns."""
    sums = np.zeros((count, 3, 3 + rest.shape[2]))
    for n in range(len(point)):
        own = sums[point[n]]
        for r in range(rest.shape[1]):
            for i in range(3):
                for j in range(3):
                    own[i, j] += of_point[n, r, i] * of_point[n, r, j]
                for j in range(rest.shape[2]):
                    own[i, 3 + j] += of_point[n, r, i] * rest[n, r, j]
    return sums


@compiled
def _eliminate(
    order: np.ndarray,
    point: np.ndarray,
    viewer: np.ndarray,
    of_point: np.ndarray,
    of_own: np.ndarray,
    covariances: np.ndarray,
    couplings: np.ndarray,
    pairs: np.ndarray,
    blocks: np.ndarray,
    sides: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Take each point out of the cameras' system, half of which is in `blocks`. `order` has its sightings together."""
    size, first = of_own.shape[2], 0
    for at in range(len(order)):
        n = order[at]
        first = first if point[order[first]] == point[n] else at
        tie, covariance, coupling, side = ties[n], covariances[point[n]], couplings[point[n]], sides[viewer[n]]
        for i in range(size):
            a = b = c = 0.0
            for r in range(of_own.shape[1]):
                a += of_point[n, r, 0] * of_own[n, r, i]
                b += of_point[n, r, 1] * of_own[n, r, i]
                c += of_point[n, r, 2] * of_own[n, r, i]
            tie[0, i], tie[1, i], tie[2, i] = a, b, c
        for i in range(size):
            a = covariance[0, 0] * tie[0, i] + covariance[0, 1] * tie[1, i] + covariance[0, 2] * tie[2, i]
            b = covariance[1, 0] * tie[0, i] + covariance[1, 1] * tie[1, i] + covariance[1, 2] * tie[2, i]
            c = covariance[2, 0] * tie[0, i] + covariance[2, 1] * tie[1, i] + covariance[2, 2] * tie[2, i]
            for j in range(coupling.shape[1]):
                side[i, j] -= a * coupling[0, j] + b * coupling[1, j] + c * coupling[2, j]
            for earlier in range(first, at + 1):
                m, share = order[earlier], 0.5 if earlier == at else 1.0
                pair = pairs[viewer[n], viewer[m]]
                for j in range(size):
                    blocks[pair, i, j] -= share * (a * ties[m, 0, j] + b * ties[m, 1, j] + c * ties[m, 2, j])


def _pull(reduced: np.ndarray, shared: Prior) -> tuple[float, float]:
    stiffness = np.append([1.0, 1.0], shared.stiffness[2:])
    spread = np.linalg.inv(reduced[:-1, :-1] + np.diag(stiffness))[0]
    return float(-spread @ (reduced[:-1, -1] + stiffness * shared.strain)), float(np.sqrt(abs(spread[0])))


def _in_inverse_depth(moves: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The same moves to first order, but taken in inverse depth, in which parallax is linear."""
    squares = (rays**2).sum(1, keepdims=True) + 1e-18
    moves = moves / np.maximum(1, np.sqrt((moves**2).sum(1, keepdims=True) / squares) / MAPPING.longest_move)
    outward = (moves * rays).sum(1, keepdims=True) / squares
    at_infinity = (squares > MAPPING.farthest**2 * np.median(squares)) & (outward > 0)
    return np.where(at_infinity, moves - outward * rays, moves / (1 - outward))


def _inverse(symmetric: np.ndarray) -> np.ndarray:
    """Of (N, 3, 3), several times faster than LAPACK is on so many small matrices."""
    (a, b, c), (_, d, e), (_, _, f) = symmetric.transpose(1, 2, 0)
    x, y, z, w = d * f - e * e, c * e - b * f, b * e - c * d, b * c - a * e
    adjugate = np.array([x, y, z, y, a * f - c * c, w, z, w, a * d - b * b])
    return (adjugate / (a * x + b * y + c * z)).T.reshape(-1, 3, 3).copy()
