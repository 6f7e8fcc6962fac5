"""Finds a captured program's parameters by the names that the user knows them by."""

from collections.abc import Iterable

from hloprobe.errors import HloprobeError
from hloprobe.interventions import Donate
from hloprobe.run.records import Capture, Setting, Unit
from hloprobe.worker.protocol import argument_of


def bound_parameters(capture: Capture, arguments: Iterable[str]) -> dict[str, list[int]]:
    """The parameters of each unit that these cover. An argument is a name, a path in a pytree or a position."""
    bound: dict[str, list[int]] = {}
    for argument in arguments:
        found = {unit.id: numbers for unit in capture.units if (numbers := _numbers(unit, argument))}
        if not found:
            names = dict.fromkeys(argument_of(p.name) for unit in capture.units for p in unit.parameters if p.name)
            choice = f"Pick from: {', '.join(list(names)[:20])}; or give" if names else "Give"
            raise HloprobeError(f"The program has no argument `{argument}`. {choice} a position from 0.")
        for unit, numbers in found.items():
            bound[unit] = sorted({*bound.get(unit, []), *numbers})
    return bound


def donated_arguments(unit: Unit, setting: Setting) -> tuple[str, ...]:
    donations = (part for part in setting.interventions if isinstance(part, Donate))
    named = (name for part in donations if unit.id in (part.units or [unit.id]) for name in part.arguments)
    return tuple(name for name in dict.fromkeys(named) if _numbers(unit, name))


def donated_parameters(capture: Capture, setting: Setting) -> dict[str, list[int]]:
    return {
        unit.id: sorted({number for name in names for number in _numbers(unit, name)})
        for unit in capture.units
        if (names := donated_arguments(unit, setting))
    }


def _numbers(unit: Unit, argument: str) -> list[int]:
    if argument.isdecimal():
        position = int(argument)
        if not unit.argument_names:
            return [position] if position < len(unit.parameters) else []
        names = unit.argument_names
        argument = names[position] if position < len(names) else ""
    inside = (f"{argument}[", f"{argument}.")
    return [n for n, p in enumerate(unit.parameters) if argument and (p.name == argument or p.name.startswith(inside))]
