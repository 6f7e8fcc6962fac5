"""Measures a setting as its user would have it: as a patched copy of the workload."""

from collections.abc import Iterator

from hloprobe.commands.fix.recommendation import copies_of, holds
from hloprobe.commands.fix.spellings import patches
from hloprobe.errors import HloprobeError
from hloprobe.interventions import PatchedSource, SourceEdit
from hloprobe.race import cut_settings
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.goals import PatchHolds
from hloprobe.race.race import race
from hloprobe.run.records import BASELINE, Result, Setting, Status
from hloprobe.study.cut_effect import has_same_kernels
from hloprobe.study.study import Study
from hloprobe.verdicts.outcomes import outcomes
from hloprobe.verdicts.statistics import Verdict


def may_run_a_copy(context: Context) -> bool:
    kind = context.run.header.source.kind
    if not (kind == "function" or (kind == "script" and context.executor.may_rerun)):
        return False
    if why := context.executor.why_not_patched():
        context.run.note(why)
    return not why


def confirm(context: Context, setting: Setting) -> bool:
    """Gives a trial a verdict, and says whether it is faster."""
    race(context, [_promoted(context, setting)], context.any_faster)
    return outcomes(context.run)[setting.name].verdict is Verdict.FASTER


def hand_over(context: Context, setting: Setting) -> float:
    """The speed-up that can be promised for it, or 0."""
    run, study = context.run, Study(context.run)
    kind, setting = run.header.source.kind, _promoted(context, setting)
    spellings = [] if setting.is_its_own_patch else list(patches(study, setting))
    if spellings and not may_run_a_copy(context):
        spellings = []
    # A script may take long and have side effects, so it runs again only for a gain that is sure.
    if (kind == "script" or not spellings) and not confirm(context, setting):
        return 0.0
    unlike: list[Setting] = []  # Copies whose kernels are not the cut's. They may still have its gain.
    for copy in _usable_copies(context, setting, spellings):
        if (
            len(spellings) > 1
            and not setting.recipe.rewrites
            and not has_same_kernels(Study(run), copy.name, setting.name)
        ):
            unlike.append(copy)
            continue
        for other in unlike:
            run.add_result(Result(other.name, Status.FAILED, "Its edit gave other kernels than the cut."))
        return _measured(context, setting, [copy])
    if unlike:
        return _measured(context, setting, unlike)
    # With no patch, a flag is still advice, and so is a cut that no copy spoke against.
    is_advice = confirm(context, setting) and not (setting.cuts and spellings)
    return (outcomes(run)[setting.name].speedup or 0) if is_advice else 0.0


def _usable_copies(context: Context, setting: Setting, spellings: list[list[dict[str, str]]]) -> Iterator[Setting]:
    """Yields, for each way to write the cuts, the first patched copy that takes effect."""
    tried = iter([copy.setting for copy in copies_of(Study(context.run), setting)])
    for ways in spellings:
        for files in ways:
            if context.budget.left <= 0:
                return
            copy = next(tried, None) or captured(context, setting, files)
            if context.budget.left > 0 and _takes_effect(context, copy, setting):
                yield copy
                break


def _measured(context: Context, setting: Setting, copies: list[Setting]) -> float:
    """Returns the speed-up of the best copy that holds, or 0."""
    race(context, [setting, *copies], PatchHolds(context.options.min_effect))
    now = outcomes(context.run)
    return max((now[c.name].speedup or 0 for c in copies if holds(now[c.name], now[setting.name])), default=0.0)


def _promoted(context: Context, setting: Setting) -> Setting:
    settings = context.run.promote([*cut_settings.control_of(context.run, setting), setting])
    compile_all(context, settings)
    return next(promoted for promoted in settings if promoted.name == setting.name)


def captured(
    context: Context,
    setting: Setting,
    files: dict[str, str],
    edits: tuple[SourceEdit, ...] | None = None,
    mends_nans: bool = False,
) -> Setting:
    """Adds a setting for a copy of the workload with these files. They hold that setting's patch, and these edits.

    With `edits`, even none, it is a step of a search.
    """
    is_a_trial, edits = edits is not None, edits or ()
    run, edited = context.run, " + ".join(edit.name for edit in edits)
    context.say(f"Capturing a copy with {edited}" if edits else "Capturing the patched copy")
    number, failure = 0, ""
    try:
        number = context.executor.capture_patched(files)
    except HloprobeError as error:
        said = [line for line in str(error).splitlines() if line and not line.startswith(" ")]
        failure = next((line for line in said if "Error" in line), said[-1])
    patched = PatchedSource(number, of=setting.name, mends_nans=mends_nans)
    # A copy is replayed without its code, so what the patch does to its process is done to the worker.
    parts = (patched, *(part for part in setting.chosen if part.preamble), *edits)
    name = f"{edited} + {setting.name}".removesuffix(f" + {BASELINE}") if edits else patched.name
    [copy] = run.plan([Setting(cut_settings.unused_name(run.header.settings, name), parts, trial=is_a_trial)])
    if failure:
        run.add_result(Result(copy.name, Status.FAILED, f"It did not run: {failure}"))
    return copy


def _takes_effect(context: Context, copy: Setting, setting: Setting) -> bool:
    """Whether it runs, gives the same outputs, and changes the program if its setting does."""
    run = context.run
    compile_all(context, [copy])
    if not outcomes(run)[copy.name].is_usable:
        return False
    baseline, ours, theirs = (
        [m.fingerprint for m in run.results[n].modules] for n in (BASELINE, copy.name, setting.name)
    )
    if ours == baseline != theirs:
        run.add_result(Result(copy.name, Status.FAILED, "Its edit left the compiled program as it was."))
        return False
    return True
