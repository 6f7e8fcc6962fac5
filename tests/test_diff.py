import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hloprobe.hlo.parser import parse
from hloprobe.program.diff.changes import diff_programs
from hloprobe.program.diff.pairing import pair_up
from hloprobe.program.program import Program

UNARY, BINARY = ["sine", "negate", "tanh", "abs"], ["add", "multiply", "subtract"]


def random_kernels(rng):
    """Kernels as (operands, ops). Each reads the one before it, so that none is dead."""
    made = []
    for number in range(rng.randint(2, 12)):
        operands = [number + 1, rng.randrange(number + 2)]
        made.append((operands, [rng.choice(BINARY), *rng.choices(UNARY, k=rng.randint(0, 3))]))
    return made


def text_of(kernels, rng=None, metadata=False):
    """With `rng`, names are scrambled and instructions and computations shuffled."""
    names = {}

    def name(key):
        return names.setdefault(key, f"n{rng.getrandbits(40)}" if rng else f"v{len(names)}")

    def block(title, lines):
        lines[-1] = "ROOT " + lines[-1]
        return "\n".join([title + " {", *(rng.sample(lines, len(lines)) if rng else lines), "}"])

    blocks, entry = [], [f"{name(n)} = f32[8] parameter({n})" for n in (0, 1)]
    for number, (operands, ops) in enumerate(kernels):
        lines = [f"{name((number, n))} = f32[8] parameter({n})" for n in (0, 1)]
        for at, op in enumerate(ops):
            inputs = f"{name((number, 0))}, {name((number, 1))}" if at == 0 else name((number, at + 1))
            where = f', metadata={{op_name="f/{op}" source_file="m.py" source_line={number}}}' if metadata else ""
            lines.append(f"{name((number, at + 2))} = f32[8] {op}({inputs}){where}")
        blocks.append(block(name(("body", number)), lines))
        called = f"fusion({', '.join(map(name, operands))}), kind=kLoop, calls={name(('body', number))}"
        entry.append(f"{name(number + 2)} = f32[8] {called}")
    blocks.append(block("ENTRY main", entry))
    return "\n".join(rng.sample(blocks, len(blocks)) if rng else blocks)


def changes(before, after):
    return diff_programs(Program(parse(before)[0]), Program(parse(after)[0])).changes


@given(st.integers(), st.booleans(), st.booleans())
def test_renaming_and_reordering_gives_an_empty_diff(seed, first_has_metadata, second_has_metadata):
    rng = random.Random(seed)
    kernels = random_kernels(rng)
    assert not changes(text_of(kernels, None, first_has_metadata), text_of(kernels, rng, second_has_metadata))


@given(st.integers(), st.booleans(), st.sampled_from(["replace", "insert"]))
def test_one_edit_gives_one_change(seed, metadata, edit):
    rng = random.Random(seed)
    kernels = random_kernels(rng)
    before = text_of(kernels, None, metadata)
    ops = rng.choice(kernels)[1]
    if edit == "replace":
        ops[-1] = "maximum" if len(ops) == 1 else "sqrt"
    else:
        ops.insert(rng.randint(1, len(ops)), "sqrt")
    [change] = changes(before, text_of(kernels, rng, metadata))
    assert (change.kind, len(change.before), len(change.after)) == ("rewritten", 1, 1)


def chain(*groups, last=""):
    """One kernel for each group of unary ops."""
    bodies, entry = [], ["k0 = f32[8,8] parameter(0)"]
    for n, group in enumerate(groups):
        lines = [
            "o0 = f32[8,8] parameter(0)",
            *(f"o{i + 1} = f32[8,8] {op}(o{i})" for i, op in enumerate(group.split())),
        ]
        bodies.append(f"b{n} {{\n" + "\n".join(lines) + "\n}")
        entry.append(f"k{n + 1} = f32[8,8] fusion(k{n}), kind=kLoop, calls=b{n}")
    return "\n".join([*bodies, "ENTRY e {", *entry, last, "}"])


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (chain("sine", "tanh"), chain("sine tanh"), "merged"),
        (chain("sine tanh"), chain("sine", "tanh"), "split"),
        (chain("sine tanh", "abs"), chain("sine", "tanh abs"), "regrouped"),
        (chain("sine"), chain("cosine"), "rewritten"),
        (chain("sine"), chain("sine", last="c = f32[8,8] copy(k1)"), "added"),
        (chain("sine", last="c = f32[8,8] copy(k1)"), chain("sine"), "removed"),
        (chain("sine"), chain("sine").replace("[8,8] sine", "[8,8]{0,1} sine"), "layout"),
        (chain("sine"), chain("sine").replace("kLoop", "kCustom"), "emitter"),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_each_kind_of_change_is_told_apart(before, after, kind):
    assert [change.kind for change in changes(before, after)] == [kind]


def test_a_match_by_place_alone_says_that_it_is_a_guess():
    assert changes(chain("sine"), chain("cosine"))[0].match == "guess"
    assert changes(chain("sine", "tanh"), chain("sine tanh"))[0].match == "exact"


def test_modules_pair_although_their_numbers_and_order_differ():
    before = [("jit_f", "A"), ("jit_f", "B"), ("a_inference_g_12__.40", "C"), ("jit_gone", "D")]
    after = [("a_inference_g_97__.41", "E"), ("jit_f", "B"), ("jit_f", "A")]
    pairs = pair_up(before, after, lambda module: module[0], [lambda module: module[1]])
    assert [(a[1], b and b[1]) for a, b in pairs] == [("A", "A"), ("B", "B"), ("C", "E"), ("D", None)]
