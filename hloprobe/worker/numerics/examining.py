"""Holds one compiled unit against its references, and follows up what differs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import arrays
from ..arrays import Array
from ..evidence import Examination, Narrowed, OutputCheck, Spot
from ..messages import Examine
from ..protocol import Refusal, Unit
from . import errors, noise, origins
from .checks import checks, noise_by_float64
from .expected import PLAIN, WIDE, own_inputs
from .graph import Block, Machine
from .interpreter import Interpreter
from .narrowing import Narrower, Suspects
from .noise import Noise

# A part of the program still differs if it gives this share of the whole's error.
STILL = 0.1
# A constant with more bytes may be the user's data.
_SMALL_CONSTANT = 256
# The share of the time that running the reference on nudged inputs may take.
_NUDGING_SHARE = 0.2


def examine(unit: Unit, request: Examine) -> Examination:
    try:
        return _examine(unit, request, time.monotonic() + request.seconds)
    except Refusal as refusal:
        return Examination(unit.id, failure=str(refusal))


def _examine(unit: Unit, request: Examine, deadline: float) -> Examination:
    machine, notes = unit.op_by_op(()), []
    machine.arguments = list(own_inputs(Path(request.folder)) or machine.arguments)
    main, needed = machine.main, machine.main.peak_bytes(machine.sizes)
    nodes = [node for node in main.walk() if not node.is_constant]
    is_exact = all(node.is_exact for node in nodes)
    if needed > request.free_bytes:
        raise Refusal(
            f"with nothing fused it needs {needed / 1e9:.3g} GB, and {request.free_bytes / 1e9:.3g} GB are free."
            " Use smaller inputs"
        )
    machine.prepare(wide=False)
    plain = Interpreter(machine)
    reference, wide = plain.outputs(main, machine.arguments), None
    arrays.save_all(Path(request.folder, PLAIN), reference)
    if not request.has_float64:
        notes.append("This device has no float64, so rounding was judged by moving its inputs alone.")
    elif 2 * needed > request.free_bytes:
        notes.append("There was no room to run it in float64, so rounding was judged by moving its inputs alone.")
    elif not is_exact:
        machine.prepare(wide=True)
        wide = Interpreter.wide(machine).outputs(main, machine.arguments)
        arrays.save_all(Path(request.folder, WIDE), wide)
    found = Examination(unit.id, len(nodes), is_exact, notes=notes)
    if request.only_references:
        return found
    noises = noise_by_float64(reference, wide)
    outputs = _checks(
        machine, main, machine.arguments, unit.outputs, reference, wide, noises, request, unit.output_names
    )
    found = replace(found, outputs=outputs)
    if any(output.not_finite[1] for output in outputs):
        found = replace(found, not_finite=origins.first_not_finite(machine, unit.parameter_names))
    if unexplained := [output for output in outputs if output.is_unexplained]:
        found = _narrowed(found, machine, reference, noises, unexplained, request, deadline)
    sensitive = [o for o in outputs if o.is_float and (o.reference_wide or 0) > (0.5 if o.differs else 1) * o.tolerance]
    sensitive = [output for output in sensitive if not output.should_be_zero]
    if wide and sensitive and not found.not_finite:
        # An output that should be zero is all rounding, so the largest in absolute terms is the one to follow.
        worst = max(sensitive, key=lambda o: errors.largest_difference(reference[o.number], wide[o.number]) or 0).number
        found = replace(found, magnifier=origins.magnifier(machine, worst, wide[worst], plain.steps, deadline))
    return found


def _checks(
    machine: Machine,
    block: Block,
    inputs: list[Array],
    run_compiled: Callable[[Sequence[Array]], list[Array]],
    reference: list[Array],
    wide: list[Array] | None,
    noises: list[Noise],
    request: Examine,
    names: Sequence[str] = (),
) -> list[OutputCheck]:
    """Holds a compiled block against its reference. What float64 does not explain is tried on nudged inputs."""
    compiled = [np.array(output) for output in run_compiled(inputs)]
    outputs = checks(names, compiled, reference, wide, noises, request.tolerance)
    is_exact = all(node.is_exact or node.is_constant for node in block.walk())
    if is_exact or not any(output.is_unexplained for output in outputs):
        return outputs

    def run_reference(nudged: Sequence[Array]) -> list[Array]:
        return Interpreter(machine).outputs(block, list(nudged))

    noise.learn(noises, reference, run_reference, inputs, request.tolerance, _NUDGING_SHARE * request.seconds)
    noise.learn_from_the_other_side(noises, compiled, lambda nudged: run_compiled(list(nudged)), inputs)
    return checks(names, compiled, reference, wide, noises, request.tolerance)


def _narrowed(
    found: Examination,
    machine: Machine,
    reference: list[Array],
    noises: list[Noise],
    unexplained: list[OutputCheck],
    request: Examine,
    deadline: float,
) -> Examination:
    def still_differs(outputs: list[Array]) -> bool:
        for check in unexplained:
            want, got = reference[check.number], outputs[check.number]
            gap = max(errors.error(got, want), noises[check.number].strays(want, got, check.tolerance).error)
            if gap > max(check.tolerance, STILL * min(check.error, 1)):
                return True
        return False

    narrower = Narrower(machine, still_differs, deadline)
    suspects = narrower.narrow(machine.main)
    if narrower.ran_out_of_time:
        found.notes.append("The bisection ran out of time, so fewer ops may do. A larger --budget goes further.")
    if suspects is None:
        return replace(found, compiles=narrower.compiles)
    inputs = narrower.worst_inputs(suspects)
    members = [node for node in Block([], suspects.nodes, []).walk() if not node.is_constant]
    narrowed = Narrowed(
        [Spot(node.tag, node.kind) for node in members],
        all(node.is_exact for node in members),
        _own_checks(machine, suspects, inputs, request),
        _save_reproducer(machine, suspects, inputs, request),
    )
    return replace(found, narrowed=narrowed, compiles=narrower.compiles)


def _own_checks(machine: Machine, suspects: Suspects, inputs: list[Array], request: Examine) -> list[OutputCheck]:
    def run_compiled(given: Sequence[Array]) -> list[Array]:
        return [np.asarray(value) for value in suspects.call([machine.put(array) for array in given])]

    plain, wide = (
        runner.outputs(suspects.alone, inputs) for runner in (Interpreter(machine), Interpreter.wide(machine))
    )
    return _checks(machine, suspects.alone, inputs, run_compiled, plain, wide, noise_by_float64(plain, wide), request)


def _save_reproducer(machine: Machine, suspects: Suspects, captured: list[Array], request: Examine) -> str:
    """With invented inputs if they show it too, so that it holds none of the user's data."""
    if (text := machine.text(suspects.alone)) is None:
        return ""
    nodes = list(suspects.alone.walk())
    has_data = any(
        not node.inputs and machine.sizes[node.outputs[0]] > _SMALL_CONSTANT
        for node in nodes
        if node.kind == "constant"
    )
    # A loop's length may be an input, and an invented one could make it endless.
    invented = (
        [] if any(node.blocks for node in nodes) else [arrays.invent([(a.dtype.name, a.shape) for a in captured])]
    )
    for inputs in [*invented, captured]:
        if any(check.is_unexplained for check in _own_checks(machine, suspects, inputs, request)):
            folder = Path(request.reproducer)
            arrays.save_all(folder / "inputs", inputs)
            arrays.save_all(folder / "expected", Interpreter(machine).outputs(suspects.alone, inputs))
            (folder / "module.mlir").write_text(text, encoding="utf-8")
            return "captured" if has_data or inputs is captured else "invented"
    return ""
