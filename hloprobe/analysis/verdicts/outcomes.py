"""Each setting's verdict, computed from a run's measurements."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from hloprobe import policy
from hloprobe.analysis.verdicts.statistics import Judgement, Verdict, judge, log_ratio
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, Result, Round, Setting, Status


@dataclass(frozen=True)
class Outcome:
    setting: Setting
    result: Result | None
    verdict: Verdict
    timing: Judgement | None = None  # None unless it can be timed against the baseline.
    timed_as: str | None = None  # Itself, or the setting that gave the same program.
    ms: float | None = None
    faults: float | None = None
    message: str = ""
    log_ratios: tuple[float, ...] = field(default=(), repr=False)  # One for each round.
    against_control: Judgement | None = None  # For a cut: against its flags alone.
    compile_timing: Judgement | None = None

    @property
    def name(self) -> str:
        return self.setting.name

    @property
    def speedup(self) -> float | None:
        return self.timing.speedup if self.timing else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.timing.interval if self.timing else None

    @property
    def has_failed(self) -> bool:
        return self.verdict in (Verdict.FAILED, Verdict.TIMEOUT)

    @property
    def is_pending(self) -> bool:
        """Whether nothing is known of its speed, and nothing against it."""
        return self.verdict is Verdict.INCONCLUSIVE and not self.log_ratios

    @property
    def is_usable(self) -> bool:
        """Whether it compiled, and nothing shows that it computes something else."""
        return self.result is not None and not self.has_failed and self.verdict is not Verdict.DIFFERS

    @property
    def is_proven_cut(self) -> bool:
        """Whether its cuts, and not only the flags that they need, make it faster."""
        beats_control = self.against_control is not None and self.against_control.verdict is Verdict.FASTER
        return self.verdict is Verdict.FASTER and beats_control


def outcomes(run: Measurements) -> dict[str, Outcome]:
    """By setting, the baseline included."""
    failures = {failure.setting: failure for round_ in run.rounds for failure in round_.failures}
    twins, calls = _twins(run), _Calls(run)
    by_name: dict[str, Outcome] = {}
    for setting in run.header.settings:
        twin = twins[setting.name]
        by_name[setting.name] = _outcome(run, calls, setting, twin, failures.get(twin), by_name.get(BASELINE))
    for name, outcome in by_name.items():
        if outcome.setting.cuts and outcome.timing:
            ratios = calls.log_ratios(twins[name], twins.get(outcome.setting.control or BASELINE, ""))
            control = by_name.get(outcome.setting.control or BASELINE)
            if control and control.is_usable:
                by_name[name] = replace(outcome, against_control=judge(ratios, run.header.options.min_effect))
    return by_name


def spread(run: Measurements) -> float | None:
    """The typical standard deviation of the log ratio between rounds, among settings near the baseline."""
    calls = _Calls(run)
    series = (calls.log_ratios(setting.name) for setting in run.header.settings if not setting.is_baseline)
    near = [r for r in series if len(r) >= policy.MIN_ROUNDS and abs(statistics.fmean(r)) < 0.3]
    return statistics.median(map(statistics.stdev, near)) if near else None


def unit_seconds(run: Measurements, setting: str) -> dict[str, float]:
    """The time of one call of each unit: the median of its rounds."""
    medians = defaultdict(list)
    for samples in (samples for round_ in run.rounds for samples in round_.samples):
        if samples.setting == setting and samples.seconds:
            medians[samples.unit].append(statistics.median(samples.seconds))
    return {unit: statistics.median(values) for unit, values in medians.items()}


class _Calls:
    """Samples of the whole workload: its units, each as often as the workload calls it. By setting, then round."""

    def __init__(self, run: Measurements) -> None:
        self.seconds: dict[str, dict[int, list[float]]] = defaultdict(dict)
        self.faults: dict[str, dict[int, list[float]]] = defaultdict(dict)
        captures = {setting.name: run.captures.get(setting.capture) for setting in run.header.settings}
        for number, round_ in enumerate(run.rounds):
            for samples in round_.samples:
                units = capture.units if (capture := captures.get(samples.setting)) else ()
                calls = next((unit.calls for unit in units if unit.id == samples.unit), 1)
                for totals, values in ((self.seconds, samples.seconds), (self.faults, samples.faults)):
                    so_far = totals[samples.setting].get(number) or [0.0] * len(values)
                    if values:
                        totals[samples.setting][number] = [a + b * calls for a, b in zip(so_far, values, strict=False)]

    def log_ratios(self, setting: str, against: str = BASELINE) -> list[float]:
        reference = self.seconds[against]
        return [log_ratio(reference[n], values) for n, values in self.seconds[setting].items() if n in reference]


def _twins(run: Measurements) -> dict[str, str]:
    """For each setting, the one that is timed in its place: the baseline, one that has samples, or one that can."""
    sampled = {samples.setting for round_ in run.rounds for samples in round_.samples}
    runnable = {name for name, result in run.results.items() if result.has_code}
    first: dict[Hashable, str] = {}
    twins = {}
    for s in sorted(
        run.header.settings, key=lambda s: (not s.is_baseline, s.name not in sampled, s.name not in runnable)
    ):
        twin = first.setdefault(_program_key(run, s), s.name)
        twins[s.name] = s.name if s.name in sampled else twin
    return twins


def _program_key(run: Measurements, setting: Setting) -> Hashable:
    """Equal for settings that run the same code in the same way."""
    result = run.results.get(setting.name)
    if result is None or result.status is not Status.OK:
        return setting.name
    # Text that hides its large constants is the same program only if it gives the same outputs.
    hidden = any(module.elided_constants for module in result.modules)
    if hidden and not result.has_code:
        return setting.name
    outputs = result.outputs and (result.outputs.within, result.outputs.error if hidden else 0.0)
    code = tuple(module.fingerprint for module in result.modules)
    beyond_code = tuple(i for i in setting.interventions if not i.only_changes_code)
    return code, beyond_code, outputs or (True, 0.0)


def _outcome(
    run: Measurements, calls: _Calls, setting: Setting, twin: str, failure: Result | None, baseline: Outcome | None
) -> Outcome:
    result, min_effect = run.results.get(setting.name), run.header.options.min_effect
    if result is None:
        return Outcome(setting, None, Verdict.INCONCLUSIVE, message="It was not compiled before the run stopped.")
    if (failure := failure or result).status is not Status.OK:
        return Outcome(setting, result, Verdict(failure.status.value), message=failure.message)
    outcome = Outcome(
        setting, result, Verdict.INCONCLUSIVE, compile_timing=_compile_timing(run.rounds, setting, min_effect)
    )
    if run.setting(twin).is_baseline and not setting.is_baseline:
        return replace(outcome, verdict=Verdict.IDENTICAL)
    if run.header.compile_only:
        return replace(outcome, verdict=Verdict.ESTIMATED)
    if not run.results.get(twin, result).has_code:
        return outcome
    seconds, faults = (_median_of_medians(totals[twin]) for totals in (calls.seconds, calls.faults))
    outcome = replace(outcome, timed_as=twin, ms=seconds and seconds * 1e3, faults=faults)
    if setting.is_baseline:
        return replace(outcome, verdict=Verdict.SAME)
    ratios = calls.log_ratios(twin)
    timing = judge(ratios, min_effect)
    outcome = replace(outcome, verdict=timing.verdict, timing=timing, log_ratios=tuple(ratios))
    if timing.speedup and baseline and baseline.ms:
        # Its own median would also hold the machine's drift between rounds.
        outcome = replace(outcome, ms=baseline.ms / timing.speedup)
    if result.outputs and not result.outputs.within:
        detail = result.outputs.detail
        return replace(outcome, verdict=Verdict.DIFFERS, message=f"{detail[:1].upper()}{detail[1:]}.")
    if timing.nominated and timing.verdict is Verdict.INCONCLUSIVE:
        return replace(outcome, message="It looked faster, but fresh rounds have not confirmed it.")
    return outcome


def _compile_timing(rounds: list[Round], setting: Setting, min_effect: float) -> Judgement:
    timed = (r.compile_seconds for r in rounds if {BASELINE, setting.name} <= r.compile_seconds.keys())
    return judge([math.log(seconds[BASELINE] / seconds[setting.name]) for seconds in timed], min_effect)


def _median_of_medians(by_round: dict[int, list[float]]) -> float | None:
    return statistics.median(map(statistics.median, by_round.values())) if by_round else None
