"""Everything that is concluded from a run, each part computed when it is first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

from hloprobe.analysis.blame.causes import MIN_RATIO, UNEXPLAINED, Blamed, Cause, blame
from hloprobe.analysis.diff.changes import ModuleDiff, diff_programs, with_regenerated
from hloprobe.analysis.diff.pairing import pair_up, signature
from hloprobe.analysis.estimates import Signals, signals
from hloprobe.analysis.program import Program
from hloprobe.analysis.verdicts.outcomes import Outcome, log_ratios, outcomes
from hloprobe.analysis.verdicts.statistics import Verdict, judge
from hloprobe.hlo.module import Module
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE, PATCHED, Environment, ModuleRecord


@dataclass(eq=False, repr=False)
class Comparison:
    """One module, before and after."""

    module: str
    diff: ModuleDiff
    calls: int = 1  # Of the module, in one run of the workload.
    module_id: str = ""


@dataclass(frozen=True)
class Proof:
    setting: str  # The cut.
    recovered: float  # The share of the culprit's excess that the cut saves, at most 1.


@dataclass(frozen=True, eq=False)
class Culprit:
    """Kernels that cost more than their counterparts."""

    setting: str
    comparison: Comparison
    blamed: Blamed
    slower_is_before: bool = True
    outputs_differ: bool = False
    proof: Proof | None = None

    def __repr__(self) -> str:
        return f"<culprit {', '.join(self.kernels)}: {self.cause}, {self.excess_ms:.3g} ms>"

    @property
    def module(self) -> str:
        return self.comparison.module

    @property
    def kernels(self) -> list[str]:
        return [kernel.name for kernel in self.blamed.kernels]

    @property
    def counterparts(self) -> list[str]:
        return [kernel.name for kernel in self.blamed.counterparts]

    @property
    def cause(self) -> Cause:
        return self.blamed.cause

    @property
    def explanation(self) -> str:
        return self.blamed.explanation

    @property
    def source(self) -> list[str]:
        return self.blamed.source

    @property
    def ms(self) -> float:
        return self.blamed.seconds * self.comparison.calls * 1e3

    @property
    def counterpart_ms(self) -> float:
        return self.blamed.counterpart_seconds * self.comparison.calls * 1e3

    @property
    def excess_ms(self) -> float:
        return self.ms - self.counterpart_ms

    @property
    def evidence(self) -> str:
        return "proven" if self.proof else "suspected"

    def overlaps(self, other: "Culprit") -> bool:
        same_module = self.comparison.module_id == other.comparison.module_id and self.module == other.module
        return (
            same_module and self.slower_is_before == other.slower_is_before and bool({*self.kernels} & {*other.kernels})
        )


class Study:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._modules: dict[tuple[str, str], Module] = {}
        self._signals: dict[str, Signals] = {}
        self._comparisons: dict[str, list[Comparison]] = {}

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        return outcomes(self.run)

    @property
    def baseline(self) -> Outcome | None:
        return self.outcomes.get(BASELINE)

    @cached_property
    def ranked(self) -> list[Outcome]:
        """The settings that have a verdict, wins first."""
        own = [o for o in self.outcomes.values() if o.name != BASELINE and not o.setting.trial]
        tiers = {Verdict.FASTER: 0, Verdict.DIFFERS: 2, Verdict.FAILED: 3, Verdict.TIMEOUT: 3, Verdict.IDENTICAL: 4}
        return sorted(own, key=lambda o: (tiers.get(o.verdict, 1), -(o.speedup or 0)))

    @property
    def environment(self) -> Environment | None:
        return self.run.captures[0].environment if 0 in self.run.captures else None

    def records(self, setting: str) -> tuple[ModuleRecord, ...]:
        self.run.setting(setting)
        return self.run.results[setting].modules if setting in self.run.results else ()

    def program(self, setting: str, record: ModuleRecord, beside: str | None = None) -> Program:
        """With kernel times from the rounds that also profiled `beside`, so that both are of one host."""
        run, capture = self.run, self.run.setting(setting).capture
        if (setting, record.id) not in self._modules:
            self._modules[setting, record.id] = run.dumped(setting, record.id).stage().read()
        times = self._times(setting, record.id, beside or setting)
        platform = run.captures[capture].environment.platform if capture in run.captures else ""
        return Program(
            self._modules[setting, record.id], run.tags(capture, record.unit), times, run.header.directory, platform
        )

    def programs(self, setting: str) -> list[tuple[ModuleRecord, Program]]:
        return [(record, self.program(setting, record)) for record in self.records(setting)]

    def signals(self, setting: str) -> Signals:
        if setting not in self._signals:
            self._signals[setting] = signals(program for _, program in self.programs(setting))
        return self._signals[setting]

    def calls(self, setting: str, record: ModuleRecord) -> int:
        capture = self.run.captures.get(self.run.setting(setting).capture)
        return next((unit.calls for unit in capture.units if unit.id == record.unit), 1) if capture else 1

    def profiled_ms(self, setting: str) -> float | None:
        """The sum of its kernels' times, which leaves out dispatch and takes in the profiler's overhead."""
        own = [sum(p.times.values()) * self.calls(setting, record) for record, p in self.programs(setting) if p.times]
        return sum(own) * 1e3 if own else None

    def comparisons(self, setting: str) -> list[Comparison]:
        """Each module of the baseline against this setting's."""
        self.run.setting(setting)
        name = self.outcomes[setting].timed_as or setting
        own = self.run.setting(name)

        def compared(before: Program, after: Program) -> ModuleDiff:
            found = diff_programs(before, after)
            return with_regenerated(found) if own.capture or own.flags else found

        if name not in self._comparisons:
            before = [(record, self.program(BASELINE, record, name)) for record in self.records(BASELINE)]
            after = [(record, self.program(name, record, BASELINE)) for record in self.records(name)]
            pairs = pair_up(before, after, lambda p: p[0].name, [lambda p: p[0].id, lambda p: signature(p[1].module)])
            self._comparisons[name] = [
                Comparison(a[0].name, compared(a[1], b[1]), self.calls(BASELINE, a[0]), a[0].id)
                for a, b in pairs
                if a and b
            ]
        return self._comparisons[name]

    @cached_property
    def culprits(self) -> list[Culprit]:
        """Worst first; but those that rest on a setting with other outputs come last."""
        found = [culprit for outcome in self.ranked for culprit in self._culprits_of(outcome)]
        cuts = [(c, saved) for c in found if (saved := self.saved_ms(c.setting))]
        proven = []
        for culprit in found:
            # The narrowest cut that removes these kernels speaks most directly about them.
            tests = [(cut, saved) for cut, saved in cuts if cut.overlaps(culprit)]
            cut, saved = min(tests, key=lambda t: len(self.run.setting(t[0].setting).cuts), default=(None, 0.0))
            if cut:
                share = cut.excess_ms / sum(c.excess_ms for c, _ in cuts if c.setting == cut.setting)
                culprit = replace(culprit, proof=Proof(cut.setting, min(saved * share / self._loss_ms(culprit), 1.0)))
            proven.append(culprit)
        return sorted(proven, key=lambda culprit: (culprit.outputs_differ, -culprit.excess_ms))

    def saved_ms(self, setting: str) -> float | None:
        """What a cut saves against its flags alone, if fresh rounds confirmed that it saves anything."""
        outcome = self.outcomes[setting]
        if not outcome.setting.cuts or outcome.verdict is not Verdict.FASTER:
            return None
        control = self.outcomes[outcome.setting.control or BASELINE]
        control = self.outcomes[BASELINE] if control.verdict is Verdict.IDENTICAL else control
        if not (control.timed_as and control.ms and outcome.timed_as):
            return None
        proof = judge(log_ratios(self.run, outcome.timed_as, control.timed_as), self.run.header.options.min_effect)
        return control.ms * (1 - 1 / proof.speedup) if proof.verdict is Verdict.FASTER and proof.speedup else None

    def _loss_ms(self, culprit: Culprit) -> float:
        """Its excess on the scale of the timings, where the profiler has inflated it."""
        comparisons = self.comparisons(culprit.setting)
        profiled = sum(sum((c.diff.before.program.times or {}).values()) * c.calls for c in comparisons) * 1e3
        return culprit.excess_ms * min((self.outcomes[BASELINE].ms or profiled) / profiled, 1.0)

    def _culprits_of(self, outcome: Outcome) -> list[Culprit]:
        verdict = outcome.timing.verdict if outcome.timing else None
        reversed_ = verdict is Verdict.SLOWER and outcome.setting.capture != 0
        if outcome.name == PATCHED or (verdict is not Verdict.FASTER and not reversed_):
            return []
        # A slight win with no sign in the HLO may be an accident of code placement, and no kernel's fault.
        is_clear = max(outcome.speedup or 1, 1 / (outcome.speedup or 1)) >= MIN_RATIO
        return [culprit for culprit in self.blame(outcome, reversed_) if is_clear or culprit.cause not in UNEXPLAINED]

    def blame(self, outcome: Outcome, reversed_: bool = False) -> list[Culprit]:
        """What the profiles say of one setting, whatever its verdict."""
        return [
            Culprit(outcome.name, comparison, blamed, not reversed_, outcome.verdict is Verdict.DIFFERS)
            for comparison in self.comparisons(outcome.name)
            if comparison.diff.before.program.times and comparison.diff.after.program.times
            for blamed in blame(comparison.diff, not reversed_)
        ]

    def _times(self, setting: str, module: str, beside: str) -> dict[str, float] | None:
        """Each kernel's least time over the profiles, on the busiest device.

        A thread that waits for a core stalls whichever kernel it holds, and in one process that is often the same one.
        """
        taken, together = [], []
        for round_ in self.run.rounds:
            own = [p for p in round_.profiles if (p.setting, p.module) == (setting, module) and p.kernels]
            if own:
                taken.append((round_.host, max(own, key=lambda profile: sum(profile.kernels.values())).kernels))
                if any(p.setting == beside and p.kernels for p in round_.profiles):
                    together.append(taken[-1])
        # A winner has several profiles, and its culprit must be slow in every one of that host.
        # A single profile would only look slow beside the least of many.
        hosts = {host for host, _ in together or taken}
        chosen = [times for host, times in (together if len(together) == 1 else taken) if host in hosts]
        names = {name for times in chosen for name in times}
        return {name: min(times[name] for times in chosen if name in times) for name in names} or None
