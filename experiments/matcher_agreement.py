"""How often the matcher for foreign dumps agrees with the tags, on sweeps with their metadata stripped.

python experiments/matcher_agreement.py RUN...

A kernel agrees when both matchers give it the same partners: the same unchanged twin, or the same
kernels of the other side in its change.
"""

import sys
from pathlib import Path

from hloprobe.hlo.parser import parse
from hloprobe.hlo.printer import module_text
from hloprobe.program.diff.changes import ModuleDiff, diff_programs
from hloprobe.program.program import Program
from hloprobe.run.folder import RunFolder
from hloprobe.study.study import Study


def partners(diff: ModuleDiff) -> dict[tuple[int, str], frozenset[str]]:
    groups = [([x], [y]) for x, y in diff.unchanged] + [(change.before, change.after) for change in diff.changes]
    return {
        (side, kernel.name): frozenset(other.name for other in group[1 - side])
        for group in groups
        for side in (0, 1)
        for kernel in group[side]
    }


def main() -> None:
    agreed = total = 0
    for path in sys.argv[1:]:
        study, own = Study(RunFolder(Path(path))), []
        for outcome in (o for o in study.ranked if o.timed_as == o.name):
            for comparison in study.comparisons(outcome.name):
                sides = comparison.diff.before, comparison.diff.after
                bare = partners(diff_programs(*(Program(parse(module_text(s.program.module))[0]) for s in sides)))
                own += [bare[kernel] == tagged for kernel, tagged in partners(comparison.diff).items()]
        print(f"{Path(path).name}: {sum(own)} of {len(own)}")
        agreed, total = agreed + sum(own), total + len(own)
    print(f"all: {agreed} of {total} kernels, {agreed / total:.1%}")


if __name__ == "__main__":
    main()
