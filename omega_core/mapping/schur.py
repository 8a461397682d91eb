"""One Gauss-Newton step of a bundle, with the points eliminated first."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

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

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each point, over its sightings."""
        return self._summing @ values / np.bincount(self.point)[:, None]

    def step(self, linear: Linearised, rays: np.ndarray, own: Prior, shared: Prior, links: Links | None = None) -> Step:
        """`rays` go from each sighting's camera to its point. `own` has a row for each camera that may move."""
        rays, rest = self.mean(rays), np.concatenate([linear.of_shared, linear.errors], 2)
        products = linear.of_point.transpose(0, 2, 1).copy() @ np.concatenate([linear.of_point, rest], 2)
        sums = (self._summing @ products.reshape(len(products), -1)).reshape(-1, *products.shape[1:])
        vague = np.eye(3) / (MAPPING.unknown_depth**2 * (rays**2).sum(1)[:, None, None] + 1e-18)
        covariances, couplings = _inverse(sums[..., :3] + MAPPING.damping * vague), sums[..., 3:]
        coupled, sides, solved = self._cameras(linear, rest, covariances, couplings, own, links)
        rest, flat = rest.reshape(-1, rest.shape[-1]), couplings.reshape(-1, rest.shape[-1])
        reduced = rest.T @ rest - flat.T @ (covariances @ couplings).reshape(flat.shape) - sides.T @ solved
        spread = np.linalg.inv(reduced[:-1, :-1] + np.diag(shared.stiffness))
        common = np.where(shared.stiffness < HELD, -spread @ (reduced[:-1, -1] + shared.stiffness * shared.strain), 0)
        common = np.append(common / max(1, np.abs(common).max() / MAPPING.longest_zoom), 1)
        cameras, more = np.split(-solved @ common, [own.strain.size])
        moves = -(covariances @ (couplings @ common[:, None] + (coupled.T @ cameras).reshape(-1, 3, 1)))[..., 0]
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
    ) -> tuple[sparse.bsr_matrix, np.ndarray, np.ndarray]:
        """Their ties to the points; their reduced system's ties to the shared unknowns and errors; those solved."""
        (count, size), moving = prior.strain.shape, len(linear.of_own)
        starts, point, shape = self.starts[: count + 1], self.point[:moving], (count * size, 3 * len(covariances))
        coupling = linear.of_own.transpose(0, 2, 1) @ linear.of_point[:moving]
        coupled = sparse.bsr_matrix((coupling, point, starts), shape)
        carried = sparse.bsr_matrix((coupling @ covariances[point], point, starts), shape)
        every = np.concatenate([linear.of_own, rest[:moving]], 2)
        rows = (part.reshape(-1, size + rest.shape[2]) for part in np.split(every, starts[1:-1]))
        blocks = np.array([part[:, :size].T @ part for part in rows])
        diagonal = blocks[..., :size] + (1e-9 * blocks[..., :size] + prior.stiffness[:, None] + 1e-3) * np.eye(size)
        blocks[..., -1] += prior.stiffness * prior.strain
        system = sparse.bsr_matrix((diagonal, np.arange(count), np.arange(count + 1))) - carried @ coupled.T
        sides = blocks[..., size:].reshape(shape[0], -1) - carried @ couplings.reshape(shape[1], -1)
        if links:
            (hessian, gradient), sides = links.normal(), np.pad(sides, ((0, links.width - len(sides)), (0, 0)))
            system = system.tocsc()
            system.resize(hessian.shape)
            system, sides[:, -1] = system + hessian, sides[:, -1] + gradient
        small = count <= MAPPING.dense_solve
        return coupled, sides, np.linalg.solve(system.toarray(), sides) if small else spsolve(system.tocsc(), sides)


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
    return (adjugate / (a * x + b * y + c * z)).T.reshape(-1, 3, 3)
