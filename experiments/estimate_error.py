"""Holds the estimate of `--target` against the runs that were recorded on an H200. python estimate_error.py"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from hloprobe.platforms.rates import rates_of
from hloprobe.program import time_by_line
from hloprobe.program.origins import Origins
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE
from hloprobe.study.study import Study


def compare(run: Path) -> dict:
    study = Study(RunFolder(run))
    [record] = study.records(BASELINE)
    program = replace(study.program(BASELINE, record), rates=rates_of({"name": "h200"}))
    measured, estimated = (
        time_by_line.totals(time_by_line.pieces(program, Origins(program), 1, is_measured), lambda p: p.origin.place)
        for is_measured in (True, False)
    )
    shares = [
        {line.name: line.amount / sum(own.amount for own in lines) for line in lines} for lines in (measured, estimated)
    ]
    return {
        "measured_ms": 1e3 * sum(program.times.values()),
        "floor_ms": 1e3 * sum(time_by_line.estimated_costs(program).values()),
        "measured_line": measured[0].name,
        "estimated_line": estimated[0].name,
        "worst_share_error": max(
            abs(shares[0].get(line, 0) - shares[1].get(line, 0)) for line in shares[0] | shares[1]
        ),
    }


if __name__ == "__main__":
    for archive in sorted(Path(__file__).parent.parent.glob("tests/data/h200-*.tar.xz")):
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(archive, folder)
            print(archive.name, compare(next(Path(folder).iterdir())))
