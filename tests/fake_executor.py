"""An executor that runs nothing. It plays back scripted times on a clock of its own, so strategies test exactly."""

import heapq
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from hloprobe.dump.logs import PassRecord
from hloprobe.execute.protocol import NeedsCode, Work
from hloprobe.hlo.fingerprint import fingerprint
from hloprobe.hlo.parser import parse
from hloprobe.run import records
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, ModuleRecord, Options, Profile, Result, Round, Samples, Setting, Status
from hloprobe.run.workload import Workload
from hloprobe.verdicts.outcomes import outcomes
from hloprobe.worker.evidence import Accuracy, Examination, Taps
from hloprobe.worker.messages import DeviceLimits, Outputs

UNIT, CALLS_A_ROUND = "jit_fn", 3
# The share of a compile that comes before its optimized HLO.
HLO_SHARE = 0.1


@dataclass(frozen=True)
class Script:
    """What one setting does."""

    ms: Sequence[float] = (10.0,)  # A call, in each of its rounds in turn, and then again from the first.
    device_ms: Sequence[float] = ()  # Likewise, where there is a device clock.
    hlo: str | None = None  # Optimized. By default, one kernel that no other setting has.
    kernel_ms: dict[str, float] | None = None  # By default, the kernels share the call equally.
    compile_seconds: float = 1.0
    temp_bytes: int = 0
    faults: float = 0.0
    fails: bool = False
    same_outputs: bool = True
    accuracy: Accuracy | None = None  # If they are not the same.
    changing_passes: frozenset[str] = frozenset()


@dataclass
class FakeExecutor:
    run: Measurements
    script_of: Callable[[Setting], Script]
    passes: Sequence[PassRecord] = ()
    needed_passes: set[str] = field(default_factory=set)
    round_seconds: float = 0.1  # What a round costs beyond its calls,
    sample_seconds: float = 0.0  # and each setting in it.
    compiles_at_once: int = 1

    limits: DeviceLimits | None = None
    examination: Examination = field(default_factory=lambda: Examination(UNIT))
    may_rerun: bool = False
    clock: float = 0.0
    compiled: list[str] = field(default_factory=list)
    rounds_of: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        [baseline] = self.run.plan([Setting(BASELINE)])
        if BASELINE not in self.run.results:
            self.run.add_result(replace(self._compile(baseline, None), passes=tuple(self.passes)))

    def now(self) -> float:
        return self.clock

    def compile(
        self, settings: Sequence[Setting], deadline: float, needs_code: NeedsCode | None = None
    ) -> Iterator[Result]:
        free_at = [self.clock] * self.compiles_at_once
        for setting in settings:
            self.clock = heapq.heappop(free_at)
            result = self._compile(setting, needs_code) if self.clock < deadline else None
            heapq.heappush(free_at, self.clock)
            self.clock = max(free_at)
            if result:
                yield result

    def changing_passes(self, settings: Sequence[Setting], deadline: float) -> dict[str, set[str]]:
        return {setting.name: set(self.script_of(setting).changing_passes) for setting in settings}

    def time(
        self, settings: Sequence[Setting], confirming: Collection[str], profiled: Collection[str]
    ) -> Iterator[Round]:
        round_ = Round("fake")
        self.clock += self.round_seconds
        for setting in [self.run.setting(BASELINE), *settings]:
            script = self.script_of(setting)
            turn = self.rounds_of[setting.name]
            seconds = script.ms[turn % len(script.ms)] / 1e3
            device = [script.device_ms[turn % len(script.device_ms)] / 1e3] if script.device_ms else []
            self.rounds_of[setting.name] += 1
            self.clock += self.sample_seconds + CALLS_A_ROUND * seconds
            calls, faults = [seconds] * CALLS_A_ROUND, [script.faults] * CALLS_A_ROUND
            round_.samples.append(Samples(setting.name, UNIT, "fake", calls, faults, device))
            if setting.name in profiled:
                round_.profiles.append(
                    Profile(setting.name, UNIT, "fake", self._kernel_seconds(setting, min([seconds, *device])), 0.0)
                )
        yield round_

    def profile(self) -> Iterator[Round]:
        return self.time([], (), {BASELINE})

    def device_limits(self) -> DeviceLimits | None:
        return self.limits

    def examine(self, seconds: float) -> Iterator[Examination]:
        yield self.examination

    def tap(self, names: dict[str, dict[str, str]], step: int | None, path: str) -> Taps:
        return Taps(path, [], 0.0, True, [tag for tags in names.values() for tag in tags])

    def find_changing_passes(self) -> None:
        """Its passes are scripted."""

    def time_compiling(self, settings: Sequence[Setting]) -> Iterator[Round]:
        seconds = {s.name: self.script_of(s).compile_seconds for s in [self.run.setting(BASELINE), *settings]}
        self.clock += sum(seconds.values())
        yield Round("fake", compile_seconds=seconds)

    def why_not_patched(self) -> str:
        return ""

    def capture_patched(self, files: dict[str, str]) -> int:
        return self.run.add_variant(
            {**self.run.manifest(0), "source": self.run.header.source.replace(overlay=files).as_dict()}
        )

    def share_out(self, settings: Sequence[Setting], work: Work, deadline: float) -> None:
        work(self.run, self, settings, deadline)

    def failed_before(self) -> set[str]:
        return self.needed_passes

    def _compile(self, setting: Setting, needs_code: NeedsCode | None) -> Result:
        script = self.script_of(setting)
        self.clock += HLO_SHARE * script.compile_seconds
        if script.fails:
            return Result(setting.name, Status.FAILED, "The process crashed: Aborted.")
        unique = f"f32[{self.run.header.settings.index(setting) + 2}]"
        [module] = parse(script.hlo or f"ENTRY e {{ p = {unique} parameter(0)\n k = {unique} negate(p) }}")
        self.run.modules[setting.name, UNIT] = module
        record = ModuleRecord(UNIT, UNIT, UNIT, fingerprint(module), module.has_elided_constants)
        result = Result(setting.name, Status.OK, modules=(record,), temp_bytes=script.temp_bytes, has_code=False)
        if needs_code and not needs_code(result):
            return result
        self.clock += (1 - HLO_SHARE) * script.compile_seconds
        self.compiled.append(setting.name)
        is_noise = bool(script.accuracy and script.accuracy.is_within_noise)
        other = Outputs(0.5, is_noise, "output 0 is off", 1, accuracy=script.accuracy)
        outputs = Outputs(0.0, True, "", 1) if script.same_outputs else other
        seconds = script.compile_seconds
        return replace(result, has_code=True, outputs=outputs, compile_seconds=seconds, compile_cpu_seconds=seconds)

    def _kernel_seconds(self, setting: Setting, call_seconds: float) -> dict[str, float]:
        if scripted := self.script_of(setting).kernel_ms:
            return {name: ms / 1e3 for name, ms in scripted.items()}
        ops = [i.name for i in self.run.optimized(setting.name, UNIT).entry.instructions if i.opcode != "parameter"]
        return dict.fromkeys(ops, call_seconds / len(ops))


def new_run(kind: str = "sweep", options: Options | None = None, platform: str = "cpu", calls: int = 1) -> Measurements:
    """A run in memory, with a captured JAX function and nothing measured."""
    source, machine = Workload("function", "model.py"), records.Machine("fake", "none", 1, "none")
    header = records.Header(records.FORMAT, "", kind, [], "", "", machine, source, ["python"], "", options or Options())
    environment = {"python": "3", "versions": {"jax": "1"}, "platform": platform, "device": platform, "devices": 1}
    manifest = {
        "framework": "jax",
        "source": source.as_dict(),
        "environment": environment,
        "live": "",
        "env": {},
        "notes": [],
    }
    run = Measurements(header, Path("run"))
    run.add_capture(0, manifest | {"units": [{"id": UNIT, "name": UNIT, "calls": calls}]})
    return run


def playback(recorded: Measurements, seconds_a_compile: float = 0.0) -> FakeExecutor:
    """A new run of a recorded one's single module, whose settings compile to the same HLO and take the same times.

    `seconds_a_compile` is what a worker costs beyond XLA's recorded time.
    """
    [unit], by_name = recorded.captures[0].units, outcomes(recorded)
    run = new_run(platform=recorded.platform.name)
    run.source_ops[0, UNIT] = recorded.tags(0, unit.id)

    def script_of(setting: Setting) -> Script:
        outcome = by_name.get(setting.name)
        if outcome is None or outcome.result is None or outcome.has_failed:
            return Script(fails=True, compile_seconds=seconds_a_compile / HLO_SHARE)
        name = outcome.timed_as or BASELINE
        samples = [s for round_ in recorded.rounds for s in round_.samples if s.setting == name]
        profiles = [p for round_ in recorded.rounds for p in round_.profiles if p.setting == name]
        return Script(
            ms=[statistics.median(sample.seconds) * 1e3 for sample in samples],
            device_ms=[(sum(profile.kernels.values()) + profile.unmatched) * 1e3 for profile in profiles],
            hlo=recorded.dumped(setting.name, unit.id).stage().path.read_text(encoding="utf-8"),
            kernel_ms={kernel: seconds * 1e3 for kernel, seconds in profiles[0].kernels.items()},
            compile_seconds=seconds_a_compile + (outcome.result.compile_seconds or 0),
            temp_bytes=outcome.result.temp_bytes or 0,
        )

    return FakeExecutor(run, cache(script_of), recorded.results[BASELINE].passes)
