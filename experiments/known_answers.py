"""Sweeps the examples whose answers are known, and keeps the runs in FOLDER.

python experiments/known_answers.py FOLDER
"""

import sys
from pathlib import Path

from common import EXAMPLES, first_line, hloprobe

# Example -> the passes of which one must win, and the lines of which one must be blamed first.
SWEEPS = {
    "trig_broadcast": (["fusion"], [13]),
    "trig_fanout": (["fusion"], [11]),
    "encoder": (["fusion", "algsimp"], [30]),
    "row_swap": (["fusion"], [12, 13]),
    "outer_dot": (["algsimp"], [11]),
    "hamming": (["tree_reduction_rewriter"], [12, 13]),
    "total_variation": (["dot-library-rewriter"], [11, 12]),
    "rotary_training": (["fusion"], [14]),
    "ring_buffer": (["fusion"], [14, 15]),
    "palette_lookup": (["fusion"], [11]),
    "stencil": ([], [None]),
    "magic_round": ([], [None]),
}


def sweeps(folder: Path) -> None:
    for name, (passes, lines) in SWEEPS.items():
        found, wall = hloprobe("sweep", EXAMPLES / f"{name}.py", "-o", folder / name)
        own = {s["name"]: s for s in found["settings"]}
        wins = [p for p in passes if own[p]["verdict"] in ("faster", "differs") and own[p]["interval"][0] > 1.05]
        right = (bool(wins) or not passes) and first_line(found) in lines
        shown = {
            p: f"{own[p]['verdict']} {own[p]['speedup']:.3g}x"
            for p in passes or ["fusion", "algsimp"]
            if own.get(p, {}).get("speedup")
        }
        print(f"{name}: {'right' if right else 'WRONG'}; {shown}; line {first_line(found)}; {wall:.0f} s", flush=True)


if __name__ == "__main__":
    sweeps(Path(sys.argv[1]).resolve())
