"""HLO as it is pasted, logged, packed and piped."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, DUMPS, document, error, execute, run, workload

from hloprobe import HloprobeError, read_dump
from hloprobe.hlo import files
from hloprobe.hlo.files import read_modules
from hloprobe.hlo.fingerprint import fingerprint
from hloprobe.hlo.parser import parse
from hloprobe.hlo.printer import module_text

CLEAN = """HloModule m

sum {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  ROOT s = f32[] add(x, y)
}

ENTRY main {
  a = f32[8,4] parameter(0)
  t = f32[8,4] tanh(a)
  z = f32[] constant(0)
  ROOT r = f32[8] reduce(t, z), dimensions={1}, to_apply=sum
}
"""
INLINE = """main {
  ROOT r = reduce(tanh(f32[8,4] parameter(0)), f32[] constant(0)), dimensions={1}, to_apply={
    _ = f32[] add(f32[] parameter(0), f32[] parameter(1))
  }
}"""


def prefixed(prefix):
    return "".join(f"{prefix(number)}{line}\n" for number, line in enumerate(CLEAN.splitlines(), 5))


FORMS = {
    "warning before": f"WARNING:jax._src.xla_bridge: Falling back to cpu.\n{CLEAN}",
    "line after": f"{CLEAN}done",
    "prose": f"from my run, this HloModule below\nis slow (why?) {{see}}:\n\n{CLEAN}\nThanks! x = f(y)\n",
    "vlog": prefixed(lambda n: f"I0101 10:00:00.{n * 991} {n:3} dump.cc:12] "),
    "vlog with a title": prefixed(lambda n: "I0101 dump.cc:12] " + "after fusion: " * (n == 5)),
    "one log line": f"2026-01-01 10:00:00.1: I dump.cc:12] {CLEAN}2026-01-01 10:00:00.2: I dump.cc:13] done\n",
    "quoted": prefixed(lambda n: "> "),
    "numbered": prefixed(lambda n: f"{n:6}\t"),
    "coloured": prefixed(lambda n: "\x1b[36m(pid=12)\x1b[0m "),
    "gtest": f'TEST_F(A, B) {{\n  auto m = *Parse(R"(\n{CLEAN.rstrip()})");\n  EXPECT_EQ(x, 1);\n}}\n',
    "raw string": f'const char* hlo = R"hlo({CLEAN})hlo";\n',
    "python": f'import jax\ntext = """{CLEAN}"""\nprint(text)\n',
    "comment in a shape": CLEAN.replace(
        "ROOT r = f32[8] ", "u = (f32[], // first\n f32[]) tuple(z, z)\nROOT r = f32[8] "
    ),
}


def read(text):
    Path("m.txt").write_text(text)
    return read_modules(Path("m.txt"))


def reached(module):
    module.entry.instructions = [i for i in module.entry.instructions if i.name != "u"]
    return fingerprint(module)


@pytest.mark.parametrize("form", FORMS)
def test_the_module_inside_other_text_loads_with_nothing_to_note(form):
    [module] = read(FORMS[form])
    assert (module.name, reached(module), module.notes) == ("m", fingerprint(parse(CLEAN)[0]), ())


def test_inline_operands_and_computations_are_those_written_out():
    [module] = parse(module_text(read(INLINE)[0]))
    assert [f"{i.shape} {i.opcode}" for i in module.instructions()] == [
        f"{i.shape} {i.opcode}" for i in parse(CLEAN)[0].instructions()
    ]


def test_a_scalar_literal_is_one_attribute():
    [module] = read('e {\n a = f32[2] parameter(0)\n c = f32[2] custom-call(a), literal=s32[] -1, x="y"\n}')
    assert module.entry.root.attributes == {"literal": "s32[] -1", "x": '"y"'}


def test_a_fragment_loads_with_a_note_but_neither_runs_nor_passes_a_gate():
    Path("part.md").write_text(
        "The slow part:\n```\n%f (p: f32[4]) -> f32[4] {\n  %p = f32[4] parameter(0)\n"
        "  ROOT %c = f32[4] call(%p), to_apply=%lost\n}\n```\n"
    )
    assert document("show", "part.md")["warnings"] == [
        "In f, 1 computation is missing (`lost`), and counted as one unknown op each."
    ]
    assert "lacks the computation `lost`" in error("sweep", "part.md")
    Path("ops").write_text("add")
    run("lint", "part.md", "--allow", "ops", status=1)


def test_an_instruction_by_itself_takes_its_operands_as_parameters():
    [module] = read("From the profile:\n%d = f32[2,3]{1,0} add(f32[2,3]{1,0} %a, f32[2,3]{1,0} %b)\n")
    assert [(p.name, p.shape.bytes) for p in module.entry.parameters] == [("a", 24), ("b", 24)]


@pytest.mark.filterwarnings("ignore:In ")
@given(
    st.sampled_from([*FORMS.values(), INLINE]),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 30), st.sampled_from([*'{}()[]",=%#\n', "", "a("])), max_size=3
    ),
)
def test_mutated_text_gives_kernels_or_our_error(text, edits):
    for at, length, written in edits:
        text = text[:at] + written + text[at + length :]
    Path("m.txt").write_text(text)
    try:
        assert read_dump("m.txt").kernels is not None
    except HloprobeError as refusal:
        assert str(refusal).startswith("m.txt")


def test_a_dash_is_standard_input_and_errors_name_it():
    def piped(text):
        return execute([*COMMAND, "show", "-"], input=text, capture_output=True, text=True)

    assert piped(CLEAN).stdout.startswith("m (before_optimizations): 7 instructions")
    assert piped(CLEAN.replace("tanh(a)", "tanh(b)")).stderr.startswith("Error: standard input:11: operand `b`")


def test_a_small_file_needs_little_memory():
    Path("m.hlo").write_text(CLEAN)
    assert "7 instructions" in run("show", "m.hlo", prefix=["prlimit", f"--as={10**9}"]).stdout


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_reads_as_its_folder(kind):
    packed = shutil.make_archive("dump", kind, DUMPS, "every-pass")
    assert document("passes", packed) == document("passes", DUMPS / "every-pass")


def test_an_archive_writes_nothing_outside_and_stays_within_the_limit(monkeypatch, tmp_path):
    Path("m.hlo").write_text(CLEAN)
    with tarfile.open("bad.tar", "w") as archive:
        archive.add("m.hlo", "../" * 30 + str(tmp_path / "escaped"))
        archive.add("m.hlo")
    assert (len(read_dump("bad.tar")), Path("escaped").exists()) == (1, False)
    with zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m.hlo", " " * 100_000)
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(HloprobeError, match="beyond the limit"):
        read_dump("large.zip")


SCRIPT = """import jax, numpy as np
def f(x):
    return jax.numpy.sin(x) * 2 + 1
f.__name__ = "{}"
lowered = jax.jit(f).lower(np.ones(8, np.float32))
open("lowered.txt", "w").write(lowered.as_text())
lowered.compile()
"""


def dumped(flags, name="f"):
    return execute(
        ["env", f"XLA_FLAGS={flags}", COMMAND[0], "-c", SCRIPT.format(name)], capture_output=True, check=True
    ).stdout


def stages(path):
    return [(module["name"][:5], module["stage"], module["fusions"]) for module in document("show", path)["modules"]]


@pytest.mark.jax
def test_what_xla_and_jax_write_reads_as_a_text_dump_does():
    Path("printed.log").write_bytes(b"step 1\n" + dumped("--xla_dump_to=- --xla_dump_hlo_as_text"))
    dumped("--xla_dump_to=protos --xla_dump_hlo_as_proto")
    dumped("--xla_dump_to=long --xla_dump_hlo_pass_re=.*", "f" * 180)
    dumped("", "f" * 215)
    for path in (
        "printed.log",
        "protos",
        next(Path("protos").glob("*after_optimizations.hlo.pb")),
        "lowered.txt",
        "long",
    ):
        assert stages(path) == [("jit_f", "after_optimizations", 1)], path
    assert document("diff", "lowered.txt", "protos")["changes"] == []
    assert document("profile", "protos")["modules"] == ["jit_f"]


def test_a_word_with_no_dash_in_xla_flags_is_refused():
    flags = {"XLA_FLAGS": "--xla_cpu_enable_fast_math true"}
    assert "`true`, which has no dash" in error("sweep", workload("fn = jnp.sin"), env=flags)
