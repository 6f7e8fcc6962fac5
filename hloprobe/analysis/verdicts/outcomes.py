"""Each setting's verdict, computed from a run's measurements."""

import statistics
from collections.abc import Hashable
from dataclasses import dataclass

from hloprobe.analysis.verdicts.statistics import Judgement, Verdict, judge, log_ratio
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE, Result, Round, Setting, Status

# At this spread between rounds, MAX_ROUNDS no longer show that a difference is within 5%.
NOISY_SPREAD = 0.09


@dataclass(frozen=True)
class Outcome:
    setting: Setting
    result: Result | None
    verdict: Verdict
    timing: Judgement | None = None
    timed_as: str | None = None  # Itself, or the setting that gave the same program.
    ms: float | None = None
    faults: float | None = None
    message: str = ""

    @property
    def name(self) -> str:
        return self.setting.name

    @property
    def speedup(self) -> float | None:
        return self.timing.speedup if self.timing else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.timing.interval if self.timing else None


def outcomes(run: RunFolder) -> dict[str, Outcome]:
    """By setting, the baseline included."""
    failures = {failure.setting: failure for round_ in run.rounds for failure in round_.failures}
    sampled = {samples.setting for round_ in run.rounds for samples in round_.samples}
    timed_as: dict[Hashable, str] = {}
    for setting in sorted(run.header.settings, key=lambda s: (s.name != BASELINE, s.name not in sampled)):
        timed_as.setdefault(program_key(run, setting), setting.name)
    found: dict[str, Outcome] = {}
    for setting in run.header.settings:
        twin = setting.name if setting.name in sampled else timed_as[program_key(run, setting)]
        baseline_ms = found[BASELINE].ms if BASELINE in found else None
        found[setting.name] = _outcome(run, setting, twin, failures.get(twin), baseline_ms)
    return found


def program_key(run: RunFolder, setting: Setting) -> Hashable:
    """Equal for settings that run the same code in the same way."""
    result = run.results.get(setting.name)
    if result is None or result.status is not Status.OK:
        return setting.name
    # Text that hides its large constants is the same program only if it gives the same outputs.
    hidden = any(module.elided_constants for module in result.modules)
    outputs = result.outputs and (result.outputs.within, result.outputs.error if hidden else 0.0)
    code = tuple(module.fingerprint for module in result.modules)
    how = setting.flags, tuple(setting.env.items()), setting.threads, setting.capture, setting.xla
    return code, how, outputs or (True, 0.0)


def totals(run: RunFolder, round_: Round, setting: str, faults: bool = False) -> list[float]:
    """Each sample of the whole workload: its units, each as often as the workload calls it."""
    capture = run.captures.get(run.setting(setting).capture)
    calls = {unit.id: unit.calls for unit in capture.units} if capture else {}
    columns = [
        [value * calls.get(samples.unit, 1) for value in (samples.faults if faults else samples.seconds)]
        for samples in round_.samples
        if samples.setting == setting
    ]
    return [sum(row) for row in zip(*columns, strict=False)]


def log_ratios(run: RunFolder, setting: str, against: str = BASELINE) -> list[float]:
    pairs = ((totals(run, r, against), own) for r in run.rounds if (own := totals(run, r, setting)))
    return [log_ratio(reference, own) for reference, own in pairs if reference]


def spread(run: RunFolder) -> float | None:
    """The typical standard deviation of the log ratio between rounds, among settings near the baseline."""
    series = [ratios for s in run.header.settings if s.name != BASELINE and len(ratios := log_ratios(run, s.name)) >= 3]
    near = [statistics.stdev(ratios) for ratios in series if abs(statistics.fmean(ratios)) < 0.3]
    return statistics.median(near) if near else None


def _outcome(run: RunFolder, setting: Setting, twin: str, failure: Result | None, baseline_ms: float | None) -> Outcome:
    result = run.results.get(setting.name)
    if result is None:
        return Outcome(setting, None, Verdict.INCONCLUSIVE, message="It was not compiled before the run stopped.")
    if (failure := failure or result).status is not Status.OK:
        return Outcome(setting, result, Verdict(failure.status.value), message=failure.message)
    if twin == BASELINE and setting.name != BASELINE:
        return Outcome(setting, result, Verdict.IDENTICAL)
    if run.header.compile_only:
        return Outcome(setting, result, Verdict.ESTIMATED)
    seconds, faults = (
        [statistics.median(values) for r in run.rounds if (values := totals(run, r, twin, kind))]
        for kind in (False, True)
    )
    ms, fault_count = (statistics.median(seconds) * 1e3, statistics.median(faults)) if seconds else (None, None)
    if setting.name == BASELINE:
        return Outcome(setting, result, Verdict.SAME, None, twin, ms, fault_count)
    timing = judge(log_ratios(run, twin), run.header.options.min_effect)
    if timing.speedup and baseline_ms:
        ms = baseline_ms / timing.speedup  # Its own median would also hold the machine's drift between rounds.
    if result.outputs and not result.outputs.within:
        detail = result.outputs.detail
        return Outcome(
            setting, result, Verdict.DIFFERS, timing, twin, ms, fault_count, f"{detail[:1].upper()}{detail[1:]}."
        )
    message = "It looked faster, but fresh rounds have not confirmed it." if timing.confirming else ""
    return Outcome(setting, result, timing.verdict, timing, twin, ms, fault_count, message)
