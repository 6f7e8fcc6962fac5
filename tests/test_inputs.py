from pathlib import Path

import numpy as np
import pytest
from support import document

from hloprobe.worker.arrays import Saved
from hloprobe.worker.inputs import read_inputs
from hloprobe.worker.protocol import Refusal

NAMES, TYPES = [["a.1"], ["b.2"]], [("float32", []), ("float32", [])]


@pytest.mark.parametrize(
    ("saved", "has_note"),
    [
        ({"b": 2, "a": 1}, False),
        ({"arr_1": 2, "arr_0": 1}, False),
        ({"b": 2, "arr_0": 1}, False),
        ({"y": 1, "x": 2}, True),
    ],
)
def test_arrays_go_by_name_or_else_in_order(saved, has_note):
    np.savez("in.npz", **saved)
    notes = []
    assert (read_inputs("in.npz", TYPES, NAMES, notes), bool(notes)) == ([1, 2], has_note)


def test_names_that_match_only_in_part_are_refused():
    np.savez("in.npz", b=2, first=1)
    with pytest.raises(Refusal, match=r"it has b, first, and the program takes a\.1, b\.2"):
        read_inputs("in.npz", TYPES, NAMES, [])


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**31 + 5, "int32"),
        (-1, "uint64"),
        (9, "int4"),
        (2, "bool"),
        (1e39, "float32"),
        (7e4, "float16"),
        (1j, "float32"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(value, dtype):
    np.savez("in.npz", value)
    with pytest.raises(Refusal, match=dtype):
        read_inputs("in.npz", [(dtype, [])], [[]], [])


@pytest.mark.jax
def test_an_hlo_files_parameters_get_the_arrays_of_their_names():
    Path("m.hlo").write_text("e {\n a = s32[1] parameter(0)\n b = s32[1] parameter(1)\n c = s32[1] subtract(a, b)\n}")
    np.savez("in.npz", b=[2], a=[2**31 - 1])
    document("profile", "m.hlo", "--inputs", "in.npz", "-o", "run")
    assert [array[0] for array in Saved(next(Path("run").glob("captures/0/*/inputs")))] == [2**31 - 1, 2]
