"""Pieces of sentences that several views share."""

from collections import Counter

from hloprobe.analysis.blame.culprits import Culprit
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.coverage import Coverage, Standing
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.analysis.wording import count, duration, ratio, some
from hloprobe.interventions import Cut, DisablePasses, Donate
from hloprobe.run.records import BASELINE, Setting

# For the first place where each appears.
INTERVAL = "[a, b] is the range that holds the true speed-up, with 95% confidence."
CUT = "A cut is an optimization barrier: XLA must compute a value once and store it, not fuse it into its users."
EMITTER = (
    "An emitter is what generates a kernel's code: the same ops may get another library, tiling or number of threads."
)


def action(setting: Setting) -> str:
    """The subject of "... is 2x faster"."""
    if setting.cuts:
        others = [part for part in setting.chosen if not isinstance(part, Cut)]
        also = "".join(f" {'without' if isinstance(p, DisablePasses) else 'with'} `{p.name}`" for p in others)
        return f"Cutting at {some(list(dict.fromkeys(cut.place for cut in setting.cuts)), 3)}{also}"
    parts = setting.interventions
    if any(isinstance(part, DisablePasses | Donate) for part in parts) and (len(parts) == 1 or _is_joined(setting)):
        first, *rest = (p.action if isinstance(p, DisablePasses | Donate) else f"Setting `{p.name}`" for p in parts)
        return " and ".join([first, *(said[0].lower() + said[1:] for said in rest)])
    return f"`{setting.name}`"


def _is_joined(setting: Setting) -> bool:
    """Whether its name is only those of its parts."""
    return setting.name == " ".join(part.name for part in setting.chosen)


def searched(study: Study) -> str:
    """What `fix` tried on the whole program."""
    kinds: Counter[str] = Counter()
    for outcome in study.outcomes.values():
        setting = outcome.setting
        if outcome.result and not (setting.is_baseline or setting.is_patched or outcome.has_failed):
            is_single = len({part.name for part in setting.chosen}) == 1 and (setting.cuts or len(setting.disabled) < 2)
            kind = "cut" if setting.cuts else "pass" if setting.is_ablation else "flag" if setting.flags else "donation"
            kinds[kind if is_single else "combination"] += 1
    counts = [count(kinds[kind], kind) for kind in ("cut", "pass", "flag", "donation", "combination") if kinds[kind]]
    return f"The search tried {some(counts, 5)}" if counts else "The search had nothing to try"


def label(setting: Setting) -> str:
    """For use after "without", if it is an ablation; it may have been named by a flag."""
    return ",".join(setting.disabled) if setting.is_ablation else setting.name


def title(setting: Setting) -> str:
    """For a row. A pass's bare name would read as if it were on."""
    if setting.is_ablation:
        return f"without {label(setting)}"
    is_mixed = len(setting.chosen) > 1 and any(isinstance(part, DisablePasses) for part in setting.chosen)
    if is_mixed and _is_joined(setting):
        return " + ".join(f"without {p.name}" if isinstance(p, DisablePasses) else p.name for p in setting.chosen)
    return setting.name


def times(factor: float, interval: tuple[float, float] | None) -> str:
    return f"{ratio(factor)}x" + (f" [{ratio(interval[0])}, {ratio(interval[1])}]" if interval else "")


def speedup(outcome: Outcome) -> str:
    return times(outcome.speedup, outcome.interval) if outcome.speedup else ""


def verdict(standing: Standing, min_effect: float) -> str:
    """The verdict or, where that is `inconclusive`, the part that is known."""
    if standing.outcome.verdict is not Verdict.INCONCLUSIVE:
        return standing.outcome.verdict
    if standing.coverage is not Coverage.TIMED:
        return standing.coverage.replace("-", " ")
    if standing.max_gain and standing.max_gain <= 1 + min_effect:
        return "not faster"
    return standing.outcome.verdict


def why_open(standing: Standing, min_effect: float) -> str:
    """Why a row is `inconclusive`; empty for any other."""
    outcome, timing = standing.outcome, standing.outcome.timing
    if verdict(standing, min_effect) != Verdict.INCONCLUSIVE or timing is None:
        return ""
    if outcome.clocks_differ:
        return "the two clocks disagree"
    if timing.verdict is Verdict.FASTER:
        return "it may only be doing less work"
    if timing.interval is None:
        return "it had too few rounds"
    if timing.interval[0] > 1 + min_effect:
        return "no fresh rounds have confirmed it"
    return f"the gain may be over or under {min_effect * 100:g}%"


def opening(study: Study) -> str:
    """What was measured, where, and how long it takes."""
    environment, result = study.environment, study.run.results.get(BASELINE)
    if environment is None or result is None:
        return "The baseline was not compiled."
    passes = [record for record in result.passes if not record.pipeline]
    changing = sum(bool(record.changed) for record in passes)
    changed = f" {changing} of {len(passes)} passes change this program." if passes else ""
    if any(record.changed is None for record in passes):  # Nothing has asked yet.
        changed = ""
    elif passes and changing == len(passes):  # The compiler logged none, so only those that left a dump are known.
        changed = f" {changing} passes left a dump."
    modules = some([record.name for record in result.modules], 2)
    return f"{modules} on {environment.device} ({versions(study)}): {_baseline_time(study)}.{changed}"


def is_total(study: Study) -> bool:
    """Whether times are sums over the calls that a script made."""
    return 0 in study.run.captures and sum(unit.calls for unit in study.run.captures[0].units) > 1


def time_titles(study: Study) -> tuple[str, str, str]:
    """For the columns of the device's time, the wall time and the speed-up."""
    total = "total " if is_total(study) else ""
    if not (study.baseline and study.baseline.device_ms):
        return f"{total}device time", f"{total}time", "speed-up"
    return f"{total}device time", f"{total}wall time", f"speed-up ({study.baseline.clock})"


def other_clock(study: Study, outcome: Outcome) -> str:
    """A mark for a speed-up that is not by the clock in its column's title."""
    is_other = outcome.speedup and study.baseline and outcome.clock is not study.baseline.clock
    return f" ({outcome.clock})" if is_other else ""


def versions(study: Study, capture: int = 0) -> str:
    captured = study.run.captures.get(capture)
    return " ".join(next(iter(captured.environment.versions.items()))) if captured else "an unknown version"


def software(study: Study) -> list[str]:
    """Each environment once, however many copies of the source were captured in it."""
    described = (
        ", ".join([*map(" ".join, own.versions.items()), f"Python {own.python}", f"for {own.device}"])
        for own in (capture.environment for capture in study.run.captures.values())
    )
    return list(dict.fromkeys(described))


def regressed(culprit: Culprit) -> str:
    where = f", at {culprit.source[0]}" if culprit.source else ""
    why = culprit.explanation[0].lower() + culprit.explanation[1:].rstrip(".")
    return f"{some([f'`{name}`' for name in culprit.kernels])} regressed{where}: {why}."


def evidence(culprit: Culprit) -> str:
    if culprit.proof:
        return (
            "Proven: with every fusion pass left on,"
            f" `{culprit.proof.setting}` recovers {culprit.proof.recovered:.0%} of the loss."
        )
    if culprit.is_against_a_cut:
        return "Suspected: the cut is faster than the baseline, but was not shown to beat the flags that it needs."
    return "Suspected: the profile points here, and no cut has confirmed it."


def distinct(culprits: list[Culprit]) -> list[tuple[Culprit, list[str]]]:
    """Each culprit once, with the other settings that expose it."""
    groups: list[tuple[Culprit, list[str]]] = []
    for culprit in culprits:
        group = next((g for g in groups if g[0].overlaps(culprit) and g[0].setting != culprit.setting), None)
        if group is None:
            groups.append((culprit, []))
        elif not culprit.outputs_differ and culprit.setting not in group[1]:
            group[1].append(culprit.setting)
    return groups


def _baseline_time(study: Study) -> str:
    if not study.baseline_ms:
        return "not timed"
    time = duration(study.baseline_ms)
    if study.baseline and study.baseline.device_ms:
        time = f"{duration(study.baseline.device_ms)} on the device and {time} by the wall"
    if not is_total(study):
        return time
    seconds, units = study.call_seconds(BASELINE), study.run.captures[0].units
    each = [
        f"{count(unit.calls, 'call')} of {f'{unit.name} at ' if len(units) > 1 else ''}"
        + duration(seconds.get(unit.id, 0) * 1e3)
        for unit in sorted(units, key=lambda unit: -unit.calls * seconds.get(unit.id, 0))
    ]
    return f"{time} in total, for {some(each, 3)}"
