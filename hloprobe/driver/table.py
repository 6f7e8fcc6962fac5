"""The table of commands: what each takes, and whose runs it may go on from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    """One that `keeps_a_run` has a folder in commands/, with its `strategy` and its `result`."""

    name: str
    takes_a_script: bool = False
    keeps_a_run: bool = False
    follows: tuple[str, ...] = ()  # It adds to the runs of these.
    own_options: tuple[str, ...] = ()  # What it may change in a run that it adds to.
    compiles_only_once: bool = False  # Its run has asked no question yet, so the next command may set any option.
    accepts_shapes: bool = False  # In place of arrays.
    seeks_nan: bool = False  # A script is captured at the first call that makes one, and may fail after it.
    keeps_every_function: bool = False  # Of a script, however little time it takes, since its outputs count too.


def _measuring(name: str, **traits: object) -> Command:
    return Command(name, takes_a_script=True, keeps_a_run=True, **traits)  # type: ignore[arg-type]


COMMANDS = {
    command.name: command
    for command in (
        _measuring("profile", follows=("numerics",), compiles_only_once=True, accepts_shapes=True),
        _measuring("sweep", follows=("profile", "numerics")),
        _measuring(
            "fix", follows=("profile", "sweep", "fix", "numerics"), own_options=("cuts", "flags", "saves_memory")
        ),
        _measuring(
            "numerics",
            follows=("profile", "sweep", "fix", "numerics", "compare"),
            own_options=("taps", "tap_step", "tap_file"),
            compiles_only_once=True,
            seeks_nan=True,
        ),
        _measuring("compare", keeps_every_function=True),
        Command("lint", takes_a_script=True),
        Command("check", takes_a_script=True),
        Command("passes", accepts_shapes=True),
        *map(Command, ("why", "show", "diff", "report", "strip", "trust", "repro", "doctor")),
    )
}
