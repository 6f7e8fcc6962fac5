"""A default sweep of programs with nothing planted: its wall time and its bound, in turn with another checkout's.

python experiments/ordinary_sweeps.py [OTHER_CHECKOUT [REPEATS]]

The other checkout runs in this environment, which must have its packages too.
"""

import os
import sys
import tempfile
from pathlib import Path

from common import EXAMPLES, ROOT, hloprobe

PROGRAMS = ("pair_forces", "selective_scan", "weno_flow")


def main() -> None:
    checkouts = {"this": ROOT} | ({"other": Path(sys.argv[1]).resolve()} if sys.argv[1:] else {})
    for repeat in range(int(sys.argv[2]) if sys.argv[2:] else 1):
        for program in PROGRAMS:
            for label in sorted(checkouts, reverse=repeat % 2 == 1):
                os.environ["PYTHONPATH"] = str(checkouts[label])
                with tempfile.TemporaryDirectory() as folder:
                    found, seconds = hloprobe("sweep", EXAMPLES / f"{program}.py", cwd=folder)
                wins = [f"{s['name']} {s['speedup']:.2f}x" for s in found["settings"] if s["verdict"] == "faster"]
                print(f"{program}, {label}: {seconds:.1f} s, max_gain {found.get('max_gain')}, wins {wins}", flush=True)


if __name__ == "__main__":
    main()
