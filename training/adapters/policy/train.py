"""`omega train policy`."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from omega_core.errors import OmegaError
from training.adapters.fit import fit
from training.adapters.policy.data import Demonstrations
from training.adapters.policy.model import Policy, PolicyConfig
from training.destination import claim, destination

LONGEST_CHUNK = 1000
STILL = 1e-6
"""A number of the state that varied less than this in training is ignored, so that its noise cannot steer."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "episodes", type=Path, nargs="+", help="folders with registers.omega, actions.txt and any state.txt"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--tolerance", type=float, default=0.1, help="seconds by which an action may follow its frame")
    parser.add_argument("--chunk", type=int, default=8, help="actions to predict at once, a frame's period apart")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    if len(args.episodes) < 2:
        raise OmegaError("give at least two episodes: the last fifth of them is held out")
    if not 1 <= args.chunk <= LONGEST_CHUNK:
        raise OmegaError(f"--chunk must be from 1 to {LONGEST_CHUNK}, not {args.chunk}")
    claim(args.out, "policy")
    split = len(args.episodes) - max(1, len(args.episodes) // 5)
    data = Demonstrations(args.episodes, args.tolerance, args.chunk)
    seen, fingerprint = data.count_before(split), data.header["fingerprint"]
    policy = clone(
        data.registers, data.chunks[:seen], fingerprint, args.steps, args.seed, data.states[:seen], data.period
    )
    with torch.no_grad():
        held_out = torch.arange(seen, len(data)).split(256)
        predicted = torch.cat([policy(data.registers(rows), data.states[rows]) for rows in held_out])
    policy.save(out := destination(args.out))
    misses, constant = ((guess - data.chunks[seen:]).square() for guess in (predicted, policy.action_mean))
    now, whole, mean = (squares.nanmean().sqrt() for squares in (misses[:, 0], misses, constant[:, 0]))
    print(f"held-out action error {now:.4f} RMS, {whole:.4f} over a chunk; the mean action scores {mean:.4f}: {out}")


def clone(
    registers_of: Callable[[Tensor], Tensor],
    chunks: Tensor,
    fingerprint: str,
    steps: int,
    seed: int,
    states: Tensor | None = None,
    period: float = 0.0,
) -> Policy:
    """`chunks` are (N, chunk, A), with NaN for later actions that are unknown."""
    torch.manual_seed(seed)
    (count, chunk, actions), known = chunks.shape, chunks[:, 0, :0] if states is None else states
    sample = registers_of(torch.randperm(count)[:1000])
    sizes = {"registers": sample.shape[1], "state": known.shape[1], "chunk": chunk}
    policy = Policy(PolicyConfig(fingerprint, sample.shape[2], actions, **sizes, period=period))
    policy.projector.calibrate(sample)
    policy.action_mean, policy.action_spread = chunks[:, 0].mean(0), chunks[:, 0].std(0) + 1e-6
    if policy.config.state:
        policy.state_mean, policy.state_spread = (
            known.mean(0),
            torch.where(known.std(0) > STILL, known.std(0), 1 / STILL),
        )

    def loss(rows: Tensor) -> Tensor:
        guess, want = (
            policy(registers_of(rows), known[rows]) / policy.action_spread,
            chunks[rows] / policy.action_spread,
        )
        return F.smooth_l1_loss(guess[want.isfinite()], want[want.isfinite()])

    fit(policy, loss, count, steps, batch=64, rate=1e-3)
    return policy
