"""What a run of each format shows. Change a pinned file only where its result was wrong."""

import json
import shutil

import pytest
from support import ROOT

import hloprobe
from hloprobe.report import terminal_runs

DATA = ROOT / "tests/data"


def holds(new, old, where=""):
    """Fields may be added, and none may change."""
    if isinstance(old, dict):
        for key, value in old.items():
            holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for at, pair in enumerate(zip(new, old, strict=True)):
            holds(*pair, f"{where}[{at}]")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), where


@pytest.fixture
def loaded():
    shutil.copytree(DATA / "run-format-1", "run")
    return hloprobe.load("run")


def test_the_json_is_as_pinned(loaded):
    holds(loaded.to_dict(), json.loads((DATA / "run-format-1.json").read_text()))


def test_the_terminal_text_is_as_pinned(loaded):
    text = terminal_runs.run_text(loaded._answer, loaded.to_dict())
    assert text == (DATA / "run-format-1.txt").read_text().splitlines()
