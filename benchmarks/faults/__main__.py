"""Puts every kind of fault into every video under `OMEGA_DATA/data/sequences`: `python -m benchmarks.faults`."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy.__main__ import SEQUENCES
from benchmarks.faults.faults import NEEDS
from benchmarks.faults.trial import offers, trial
from omega_core.io import tables
from omega_core.stamps import SECOND

COUNTS = ("frames", "tracking", "wrong", "doubted", "clean", "clean_tracking")


def is_video(folder: Path) -> bool:
    """Photographs have no time in which a fault could begin or be noticed."""
    return np.median(np.diff([stamp for stamp, _ in tables.read_listing(folder / "rgb.txt")])) < SECOND / 2


def row(name: str, trials: list[dict]) -> str:
    total = sum((Counter({count: each[count] for count in COUNTS}) for each in trials), Counter())
    pairs = ("tracking", "frames"), ("wrong", "tracking"), ("doubted", "frames"), ("clean_tracking", "clean")
    shares = [f"{total[part] / total[whole]:.1%}" if total[whole] else "" for part, whole in pairs]
    return f"| {name} | {total['frames']} | {' | '.join(shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the sequences whose names hold one of these")
    parser.add_argument("--faults", nargs="+", choices=[fault.__name__ for fault in NEEDS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--every-frame", action="store_true", help="do not thin 30 Hz footage to 15 Hz")
    parser.add_argument("--verbose", action="store_true", help="show each run: d degraded, l lost, a capital if wrong")
    parser.add_argument("--out", type=Path, default=Path("out/accuracy"), help="for faults.json, and kept answers")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    folders = [path.parent for path in sorted(SEQUENCES.glob("*/groundtruth.txt")) if is_video(path.parent)]
    folders = [folder for folder in folders if not args.names or any(name in folder.name for name in args.names)]
    if not folders:
        raise SystemExit(f"no such sequence in {SEQUENCES}: set OMEGA_DATA")
    faults, trials = [fault for fault in NEEDS if not args.faults or fault.__name__ in args.faults], []
    for seed, fault, folder in ((s, fault, folder) for s in args.seeds for fault in faults for folder in folders):
        if offers(folder) >= set(NEEDS[fault]):
            trials.append(found := trial(folder, fault, seed, args.every_frame, args.out))
            if args.verbose:
                print(
                    *(found[name] for name in ("fault", "sequence", "seed", "sensors", "last")),
                    "\n ",
                    found["timeline"],
                )
                print(
                    *(f"    {count} {reason}\n" for reason, count in found["reasons"].items()),
                    sep="",
                    end="",
                    flush=True,
                )
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "faults.json").write_text(json.dumps(trials, indent=1))
    print("| Fault | Frames | `tracking` | Of those, wrong | Right but doubted | Clean frames `tracking` |")
    print("|---" * 6 + "|")
    for name in dict.fromkeys(each["fault"] for each in trials):
        print(row(name.replace("_", " "), [each for each in trials if each["fault"] == name]))
    print(row("**all**", trials))


if __name__ == "__main__":
    main()
