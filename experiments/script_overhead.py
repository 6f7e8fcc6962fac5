"""What `profile` of a script takes, against the script by itself. python script_overhead.py"""

import subprocess
import sys
import tempfile
import time

from common import ROOT, hloprobe

SCRIPTS = ("remedies/dropout", "remedies/nnx_overhead", "remedies/tf_lengths", "decode", "flax_train")

if __name__ == "__main__":
    for name in SCRIPTS:
        command = [sys.executable, ROOT / f"tests/workloads/{name}.py"]
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            alone = time.perf_counter() - start
            _, profiled = hloprobe("profile", "--", *command, cwd=folder)
        print(f"{name}: {alone:.1f} s alone, {profiled:.1f} s in profile")
