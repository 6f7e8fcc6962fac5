"""`compare --bisect` on a scan that jax 0.11.1 slowed. It fetches three releases of JAX, and needs uv.

make new-jax
../.venv/bin/python bisect_releases.py
"""

import tempfile
from pathlib import Path

from common import ROOT, hloprobe

if __name__ == "__main__":
    releases = ["--jax", "0.10.2", "--jax", "0.11.1", "--python", ROOT / ".venv-new-jax/bin/python"]
    with tempfile.TemporaryDirectory() as folder:
        workload = ROOT / "tests/workloads/stacked_scan.py"
        document, seconds = hloprobe("compare", workload, *releases, "--bisect", "--min-effect", "1", cwd=Path(folder))
    found = document["bisect"]
    print(f"{found['last_fast']} is fast and {found['first_slow']} is slow, found in {seconds:.0f} s")
    assert (found["last_fast"], found["first_slow"]) == ("0.11.0", "0.11.1")
    assert ["small-while-loop-hoisting"] in [setting["disabled"] for setting in found["undone_by"]]
