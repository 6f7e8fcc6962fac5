import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DUMPS, corpus

from hloprobe import HloprobeError
from hloprobe.hlo import files
from hloprobe.hlo.files import read_modules
from hloprobe.hlo.fingerprint import fingerprint
from hloprobe.hlo.kernels import kernels
from hloprobe.hlo.parser import parse
from hloprobe.hlo.printer import module_text
from hloprobe.hlo.shapes import parse_shape
from hloprobe.program.diff.changes import diff_programs
from hloprobe.program.program import Program

SMALL = """HloModule m, entry_computation_layout={(f32[4]{0})->f32[4]{0}}

body (p: f32[4]) -> f32[4] {
  p = f32[4]{0} parameter(0)
  ROOT s = f32[4]{0} sine(p), metadata={op_name="é{\\"(" source_file="a.py" source_line=3}
}

ENTRY main (x: f32[4]) -> f32[4] {
  x = f32[4]{0} parameter(0)
  ROOT f = f32[4]{0} fusion(x), kind=kLoop, calls=body
}
"""


def read(data):
    Path("m.hlo").write_bytes(data)
    return read_modules(Path("m.hlo"))


@pytest.mark.parametrize(
    "data",
    [
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.encode("utf-8-sig"),
        SMALL.replace("\n", "\r\n").encode("utf-16"),
        SMALL.encode("utf-16-le"),
        gzip.compress(SMALL.encode()),
        f"It is slow:\n```hlo\n{SMALL}```\nAny idea?\n```sh\nls\n```".encode(),
        f"// RUN: x\n/* note */\n{SMALL.replace('(x), ', '(x), // why' + chr(10))}// the end".encode(),
        SMALL.partition("\n")[2].encode(),
        SMALL.replace("fusion(x)", "fusion(f32[4]{0} %x)").encode(),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(data):
    [module] = read(data)
    assert fingerprint(module) == fingerprint(parse(SMALL)[0])
    assert module.computations[0].root.op_name == 'é{"('


def test_bytes_that_are_not_utf_8_change_only_the_names_that_hold_them():
    [module] = read(SMALL.encode("cp1252"))
    assert fingerprint(module) == fingerprint(parse(SMALL)[0])


def test_a_file_may_hold_several_modules():
    assert [m.name for m in parse(SMALL + "// -----\n" + SMALL.replace("HloModule m", "HloModule n"))] == ["m", "n"]


def test_unknown_opcodes_and_attributes_are_kept():
    [module] = parse(
        'e {\n a = q7[2] parameter(0)\n b = q7[2] warp-9(a), deep={{{{{{{1}}}}}}}, s="}", d=b01_01->b01\n}'
    )
    assert module.entry.root.opcode == "warp-9"
    assert module.entry.root.attributes == {"deep": "{{{{{{{1}}}}}}}", "s": '"}"', "d": "b01_01->b01"}


def test_an_attribute_may_hold_a_space_before_a_bracket():
    [module] = parse(
        "e {\n a = f32[2] parameter(0)\n b = f32[2] all-reduce(a), replica_groups=mesh['x'=2] {'x'}, n=1 }"
    )
    assert module.entry.root.attributes == {"replica_groups": "mesh['x'=2] {'x'}", "n": "1"}


def test_a_tuple_element_written_inside_its_user_is_an_instruction():
    [module] = parse("e {\n t = (f32[2], (s32[], f32[3])) parameter(0)\n n = f32[3] negate(%t#1#1)\n}")
    element = module.entry.root.operands[0]
    assert (element.opcode, str(element.shape), module.instruction_count) == ("get-tuple-element", "f32[3]", 4)


@given(st.integers(12, len(SMALL.rstrip()) - 1))
def test_a_file_cut_anywhere_is_refused_with_its_line(length):
    with pytest.raises(HloprobeError, match=r"^m\.hlo:\d+: "):
        parse(SMALL[:length], "m.hlo")


@given(st.integers(0, len(SMALL) - 1), st.sampled_from([*'{}()[]",=%#\n0', "", "/*"]))
def test_damage_gives_a_module_or_our_error(at, text):
    try:
        modules = parse(SMALL[:at] + text + SMALL[at + 1 :], "m.hlo")
    except HloprobeError as error:
        assert str(error).startswith("m.hlo:")
    else:
        assert not diff_programs(Program(modules[0]), Program(modules[0])).changes


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("sine(p)", "sine(q)", r":5: operand `q` is not defined"),
        ("  ROOT s", "  ...\n  ROOT s", r":5: `...` stands for lines that were left out"),
        ("body (p: f32[4]) -> f32[4] {\n", "", r":4: this instruction is in no computation"),
        ("sine(p)", "sine(s)", r":5: `s` depends on itself"),
        ("  x = f32[4]{0}", "  x = f32[four]", r":9: `f32\[four\]` is not a shape"),
        ("kind=kLoop", "kind=" + "{" * 100_000, r":10: brackets are nested beyond the limit of 40"),
    ],
    ids=["operand", "elided", "headless", "cycle", "shape", "nesting"],
)
def test_malformed_text_gives_its_line_and_cause(old, new, expected):
    with pytest.raises(HloprobeError, match=expected):
        parse(SMALL.replace(old, new))


@pytest.mark.parametrize(
    ("data", "seems"),
    [
        (b"", "empty"),
        (b"module @jit_f {\n func.func @main() {}\n}", "StableHLO"),
        (b"; ModuleID = 'a'\n", "LLVM IR"),
        (b'{"a": 1}', "JSON"),
        (b"\n\x06jit_fn\x12\x04main\x00", "binary"),
        (b"import jax\n", "Python"),
        (gzip.compress(SMALL.encode())[:-20], "damaged gzip"),
    ],
)
def test_a_file_that_is_not_hlo_says_what_it_seems_to_be(data, seems):
    with pytest.raises(HloprobeError, match=seems):
        read(data)


def test_a_file_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(HloprobeError, match="beyond the limit"):
        read(gzip.compress(b" " * 100_000))


def test_a_graph_100000_deep_is_parsed_and_diffed():
    chain = [f"v{n + 1} = f32[2] negate(v{n})" for n in range(100_000)]
    text = "ENTRY e {\nv0 = f32[2] parameter(0)\n%s\n}"
    before = Program(parse(text % "\n".join(chain))[0])
    chain[500] = chain[500].replace("negate", "sine")
    chain[-1] = "ROOT " + chain[-1]
    after = Program(parse(text % "\n".join(reversed(chain)))[0])
    assert [[k.name for k in change.after] for change in diff_programs(before, after).changes] == [["v501"]]


@pytest.mark.parametrize(
    ("text", "size"),
    [("pred[3]", 3), ("s4[3]", 2), ("bf16[<=4,2]{0,1:T(8,128)}", 16), ("(c64[], /*index=5*/token[])", 8)],
)
def test_shapes_know_their_bytes(text, size):
    assert parse_shape(text).bytes == size


def test_the_fingerprint_ignores_names_and_metadata_but_not_ops():
    same = SMALL.replace("body", "other").replace("source_line=3", "source_line=9")
    prints = [fingerprint(parse(text)[0]) for text in (SMALL, same, SMALL.replace("sine", "tanh"))]
    assert prints[0] == prints[1] != prints[2]


def test_kernels_in_a_loop_run_once_a_trip():
    [module] = parse(
        """c { p = f32[2] parameter(0) \n t = pred[] constant(true) }
        b { p = f32[2] parameter(0) \n n = f32[2] negate(p) }
        ENTRY e { x = f32[2] parameter(0)
          w = f32[2] while(x), condition=c, body=b, backend_config={"known_trip_count":{"n":"7"}} }"""
    )
    assert [(k.name, k.runs, k.in_loop) for k in kernels(module)] == [("n", 7, True)]


@pytest.mark.jax
@pytest.mark.parametrize("path", [*corpus("*/*.hlo"), *sorted(DUMPS.glob("*/*_optimizations.txt"))])
def test_names_opcodes_and_operands_agree_with_xlas_parser(path):
    from jaxlib import _hlo

    modules = read_modules(path)
    assert fingerprint(parse(module_text(modules[0]))[0]) == fingerprint(modules[0])
    try:
        theirs = _hlo.hlo_module_from_text(path.read_text())
    except Exception:  # XLA refuses other versions' text; ours has loaded, which is the point.
        return
    written = {instruction.name for instruction in modules[0].instructions()}

    def name(instruction):  # XLA numbers a name that two computations share.
        return instruction.name if instruction.name in written else instruction.name.rpartition(".")[0]

    expected = {
        (c.name, name(i)): (i.opcode.name[1:].lower(), list(map(name, i.operands())))
        for c in theirs.computations()
        for i in c.instructions()
    }
    short = {"exponential": "exp", "sine": "sin", "cosine": "cos", "log-plus-one": "log1p"}
    short |= {"exponential-minus-one": "expm1", "opt-barrier": "optimizationbarrier"}
    ours = {
        (c.name, i.name): (short.get(i.opcode, i.opcode).replace("-", ""), [o.name for o in i.operands])
        for c in modules[0].computations
        for i in c.instructions
    }
    assert ours == expected
