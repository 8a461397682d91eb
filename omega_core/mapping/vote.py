"""Which source of scale to believe, when they differ."""

import math
from typing import NamedTuple

from omega_core.mapping.config import MAPPING

NAMES = {"odom": "odometry", "imu": "the IMU", "depth_hint": "the depth hints", "camera_height": "the floor"}
"""In the order in which they win a tie. The floor may be a table, so it can support another but not contradict it."""


class Opinion(NamedTuple):
    log_factor: float
    noise: float
    readings: int

    def agrees(self, other: "Opinion") -> bool:
        return abs(self.log_factor - other.log_factor) < MAPPING.scale_miss + 2 * math.hypot(self.noise, other.noise)


AS_IT_IS = Opinion(0.0, 0.0, 0)


class Verdict(NamedTuple):
    winner: str
    losers: frozenset[str]
    seconded: bool
    """Whether a second opinion is on the winner's side."""
    disagreement: str


def vote(opinions: dict[str, Opinion], confirmed: bool) -> Verdict:
    """A map whose scale two sources have `confirmed` has an opinion too: it tells which of them has changed."""
    voters = [*opinions.values(), *[AS_IT_IS] * confirmed]
    support = {name: sum(map(opinions[name].agrees, voters)) for name in NAMES if name in opinions}
    contenders = [name for name in support if name != "camera_height"] or list(support)
    winner = max(contenders, key=support.__getitem__)
    losers = [name for name in contenders if not opinions[winner].agrees(opinions[name])]
    factors = {name: math.exp(opinions[name].log_factor - opinions[winner].log_factor) for name in losers}
    words = (f"distances by {NAMES[name]} are {x:.2g} times those by {NAMES[winner]}" for name, x in factors.items())
    return Verdict(winner, frozenset(losers), support[winner] > 1, "; ".join(words))
