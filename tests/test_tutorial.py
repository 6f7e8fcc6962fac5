"""The tutorial's commands, as it prints them."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import EXAMPLES, ROOT, execute, require

pytestmark = [pytest.mark.slow, pytest.mark.timed]


def test_the_tutorial_ends_with_a_patched_script_that_gives_the_same_loss():
    require("flax", "optax")
    shutil.copytree(EXAMPLES / "tutorial", ".", dirs_exist_ok=True)
    commands = re.findall(r"(?m)^\$ (.*)", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    before, profiled, fixed, _, after = (
        execute(command, shell=True, env=env, check=True, capture_output=True, text=True).stdout for command in commands
    )
    assert "model.py:11" in profiled.splitlines()[0]
    assert fixed.startswith("Patch: ")
    assert "depthwise-as-shifts" in Path("train.py").read_text()
    assert float(after.split()[1].rstrip(",")) == pytest.approx(float(before.split()[1].rstrip(",")), abs=2e-3)
