"""`omega bench`."""

import argparse
import json
import sys
from dataclasses import replace
from typing import Any

from omega_core.bench import table
from omega_core.bench.rows import METHODS
from omega_core.cli import options
from omega_core.network.backends import choice

HEADING = "window layout       method    mean ms  median     p95 speed-up encode fuse depth GFLOP/s depth error peak GB"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Methods: " + "; ".join(f"{name}, {about}" for name, about in METHODS.items()) + "."
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--windows", type=int, nargs="+", default=[4, 8, 16], metavar="N")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS)[1:], help="default: all, but no engine for 1b")
    parser.add_argument("--seconds", type=float, default=3.0, help="to spend on each row, at least")
    model = f"a model, or {table.STAND_IN} for the 1B architecture with stand-in weights in all three layouts"
    options.add_settings(parser, {"model": model} | {name: options.NETWORK[name] for name in ("backend", "device")})


def run(args: argparse.Namespace) -> None:
    settings = options.settings(args)
    for length in args.windows:
        replace(settings, window=length)  # refuses a bad one
    engines = settings.model != table.STAND_IN and choice.compiler(settings) is not None
    methods = args.methods or [name for name in list(METHODS)[1:] if name != "engine" or engines]
    facts = table.machine_facts(settings)
    rows = []
    out = sys.stderr if args.json else sys.stdout
    rates = ", ".join(f"{rate:.0f} GFLOP/s in {precision}" for precision, rate in facts["matrix_gflops"].items())
    print(f"{settings.model} on {facts['processor']} ({rates})\n{HEADING}", file=out)
    for row in table.rows(settings, args.windows, methods, max(args.seconds, 1e-3)):
        rows.append(row)
        print(_line(row), file=out, flush=True)
    if args.json:
        print(json.dumps({"model": settings.model, **facts, "rows": rows}, indent=1))


def _line(row: dict[str, Any]) -> str:
    shares = "".join(
        f"{row['stage_share'][s]:6.0%}" if row["stage_share"] else " " * 6 for s in ("encode", "fuse", "depth")
    )
    times = "".join(f"{row[name]:8.1f}" for name in ("mean_ms", "median_ms", "p95_ms"))
    rate = f"{row['gflops']:8.0f}" if row["gflops"] else " " * 8
    start = f"{row['window']:6} {row['layout']:12} {row['method']:9}"
    return f"{start}{times}{row['speed_up']:8.1f}x{shares}{rate}{row['depth_error']:12.2%}{row['peak_gb']:8.2f}"
