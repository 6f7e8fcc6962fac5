from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import document, error

from hloprobe import HloprobeError
from hloprobe.commands.lint.allow_list import read_allow_list

MODULE = """HloModule m, is_scheduled=true
ENTRY main {
  a = f32[8] parameter(0)
  t = f32[8] tanh(a)
  s = f32[8] sine(t)
  ROOT r = f32[8] add(s, a)
}"""


def read(text, encoding="utf-8"):
    Path("ops").write_bytes(text.encode(encoding))
    return read_allow_list(Path("ops"))[0]


@pytest.mark.parametrize(
    "text",
    [
        "dot f32 bf16\nshift-left\n",
        "# ours\nOp\n  StableHLO.Dot_General: float32, bfloat16  // fast\n\n stablehlo.shift_left \n",
        'op,types,notes\r\ndot,"f32,bf16",on the matrix unit\r\nshift_left,,\r\n',
        "Operator;Supported;dtypes\ndot;yes;f32 bf16\nfft;no;\nshift left;yes;\n",
        "Our chip's ops\n\n- dot (f32, bf16)\n- shift-left\n",
        "| op | types |\n| --- | --- |\n| `dot` | f32, bf16 |\n| shift-left | any |\n",
        ",op,types\n0,dot,f32,bf16\n1,shift-left,\n",
        '{"dot": ["f32", "bf16"], "shift_left": []}',
        '{"target": "x", "ops": [{"op": "dot", "types": ["f32", "bf16"]}, "shift-left"]}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_reads_the_same_however_it_is_written(text, encoding):
    assert read(text, encoding) == {"dot": {"f32", "bf16"}, "shift-left": set()}


WITHOUT_SINE = [
    "op,supported\nadd,yes\ntanh,yes\nsine,no\n",
    "Op,Supported?\nadd,yes\ntanh,yes\nsine,no\n",
    "Accelerator op support\nop,types,supported\nadd,,yes\ntanh,,yes\nsine,f32,no\n",
    "op,status\nadd,supported\ntanh,supported\nsine,unsupported\n",
    "op,supported\nadd,x\ntanh,x\nsine,\n",
    "op,supported\nadd,yes\ntanh,yes\nsine,not yet\n",
    "# op,supported\nadd,TRUE\ntanh,TRUE\nsine,FALSE\n",
    '{"unsupported_ops": ["sine"], "supported_ops": ["add", "tanh"]}',
    '{"add": true, "tanh": "yes", "sine": "no"}',
    '{"add": {"supported": true}, "tanh": {}, "sine": {"supported": false}}',
]


@pytest.mark.parametrize("text", WITHOUT_SINE)
def test_an_op_that_is_marked_as_not_supported_is_not_allowed(text):
    assert read(text) == {"add": set(), "tanh": set()}


def test_the_gate_fails_and_says_how_it_read_the_list():
    Path("m.hlo").write_text(MODULE)
    Path("ops.csv").write_text(WITHOUT_SINE[1])
    found = document("lint", "m.hlo", "--allow", "ops.csv", status=1)
    assert [finding["message"].split()[0] for finding in found["findings"]] == ["`sine`"]
    assert found["warnings"] == ["ops.csv was read as 2 ops allowed and 1 not (sine)."]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("op,works on v2\nadd,yes\nsine,no\n", "`works on v2`"),
        ("op,unsupported\nadd,no\nsine,yes\n", "`unsupported`"),
        ("op,f32,bf16\nadd,yes,no\n", "`f32`"),
        ("op,supported\nadd,yes\nsine,partial\n", "`partial`"),
        ("op,supported\nadd,✓\nsine,x\n", "`x`"),
        ("op,notes\nadd,\nsine,not supported yet\n", "`sine` has the note"),
        ("op,types\nadd,f32\nsine,none\n", "`none` is not a type"),
        ("add\ntanh\nUnsupported:\nsine\n", "`Unsupported`"),
        ("Unsupported ops\nsine\n", "the title"),
        ("add\nsine, coming soon\n", "`coming soon`"),
        ("add,x\nsine,\n", "Mark every op"),
        ("op,supported\nsine,yes\nsine,no\n", "both as supported and as not"),
        ('{"unsupported_ops": ["sine"]}', "allows no ops"),
        ('{"ops": ["sine"], "mode": "deny"}', "`mode`"),
        ('{"add": true, "sine": null}', "`None`"),
        ("", "allows no ops"),
        ("[1, 2]", "`1`"),
        ('["add"', "not a list of ops"),
        ("=cmd()", "`=cmd`"),
    ],
)
def test_what_is_not_understood_is_named(text, named):
    with pytest.raises(HloprobeError, match="one op a line") as refusal:
        read(text)
    assert named in str(refusal.value)


@given(st.sampled_from(WITHOUT_SINE), st.integers(0, 80), st.sampled_from([*'{}[]",;:|\t\n#\0 ', "", "null", "3"]))
def test_a_damaged_list_is_read_or_refused(text, at, written):
    try:
        assert read(text[:at] + written + text[at + 1 :])
    except HloprobeError as refusal:
        assert str(refusal).startswith("ops")


def test_a_module_that_does_not_load_does_not_pass_the_gate():
    Path("dump").mkdir()
    Path("dump/module_0001.a.cpu_after_optimizations.txt").write_text(MODULE)
    Path("dump/module_0002.b.cpu_after_optimizations.txt").write_text(MODULE[:-20])
    Path("ops").write_text("add\ntanh\nsine")
    assert "module_0002" in error("lint", "dump", "--allow", "ops")
