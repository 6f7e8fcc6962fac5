"""Holds one compiled unit against its references, and follows up what differs."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import arrays
from ..arrays import Array
from ..evidence import Examination, Narrowed, OutputCheck, Spot
from ..messages import Examine
from ..protocol import Refusal, Unit
from . import errors, origins
from .graph import Block, Machine
from .interpreter import Interpreter
from .narrowing import Narrower, Suspects

PLAIN, WIDE = "op-by-op", "float64"
# A part of the program still differs if it gives this share of the whole's error.
STILL = 0.1
# A constant with more bytes may be the user's data.
_SMALL_CONSTANT = 256


def examine(unit: Unit, request: Examine) -> Examination:
    try:
        return _examine(unit, request, time.monotonic() + request.seconds)
    except Refusal as refusal:
        return Examination(unit.id, failure=str(refusal))


def _examine(unit: Unit, request: Examine, deadline: float) -> Examination:
    machine, notes = unit.op_by_op(()), []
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
    if 2 * needed > request.free_bytes:
        notes.append("There was no room to run it in float64, so rounding was judged by moving its inputs alone.")
    elif not is_exact:
        machine.prepare(wide=True)
        wide = Interpreter.wide(machine).outputs(main, machine.arguments)
        arrays.save_all(Path(request.folder, WIDE), wide)
    found = Examination(unit.id, len(nodes), is_exact, notes=notes)
    if request.only_references:
        return found
    compiled = unit.outputs()
    outputs = errors.checks(unit.output_names, compiled, reference, wide, None, request.tolerance)
    if any(output.is_unexplained for output in outputs) and not is_exact:
        nudged = Interpreter(machine).outputs(main, arrays.nudged(machine.arguments, 0))
        outputs = errors.checks(unit.output_names, compiled, reference, wide, nudged, request.tolerance)
    del compiled
    found = replace(found, outputs=outputs)
    if any(output.not_finite[1] for output in outputs):
        found = replace(found, not_finite=origins.first_not_finite(machine, unit.parameter_names))
    if unexplained := [output for output in outputs if output.is_unexplained]:
        found = _narrowed(found, machine, reference, unexplained, request, deadline)
    sensitive = [o for o in outputs if o.is_float and (o.reference_wide or 0) > (0.5 if o.differs else 1) * o.tolerance]
    if wide and sensitive and not found.not_finite:
        # An output that should be zero is all rounding, so the largest in absolute terms is the one to follow.
        worst = max(sensitive, key=lambda o: errors.largest_difference(reference[o.number], wide[o.number]) or 0).number
        found = replace(found, magnifier=origins.magnifier(machine, worst, wide[worst], plain.steps, deadline))
    return found


def _narrowed(
    found: Examination,
    machine: Machine,
    reference: list[Array],
    unexplained: list[OutputCheck],
    request: Examine,
    deadline: float,
) -> Examination:
    def still_differs(outputs: list[Array]) -> bool:
        gaps = ((errors.error(outputs[o.number], reference[o.number]), o) for o in unexplained)
        return any(gap > max(output.tolerance, STILL * min(output.error, 1)) for gap, output in gaps)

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
        _own_checks(machine, suspects, inputs, request.tolerance),
        _save_reproducer(machine, suspects, inputs, request),
    )
    return replace(found, narrowed=narrowed, compiles=narrower.compiles)


def _own_checks(
    machine: Machine, suspects: Suspects, inputs: list[Array], tolerance: float | None
) -> list[OutputCheck]:
    compiled = [np.asarray(value) for value in suspects.call([machine.put(array) for array in inputs])]
    plain, nudged = (
        Interpreter(machine).outputs(suspects.alone, given) for given in (inputs, arrays.nudged(inputs, 0))
    )
    return errors.checks(
        (), compiled, plain, Interpreter.wide(machine).outputs(suspects.alone, inputs), nudged, tolerance
    )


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
        if any(check.is_unexplained for check in _own_checks(machine, suspects, inputs, request.tolerance)):
            folder = Path(request.reproducer)
            arrays.save_all(folder / "inputs", inputs)
            arrays.save_all(folder / "expected", Interpreter(machine).outputs(suspects.alone, inputs))
            (folder / "module.mlir").write_text(text, encoding="utf-8")
            return "captured" if has_data or inputs is captured else "invented"
    return ""
