"""Takes rounds: fresh workers, called in turn."""

import math
import platform
import random
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from hloprobe import policy
from hloprobe.analysis.verdicts.bounds import alike_in_memory
from hloprobe.analysis.verdicts.outcomes import unit_seconds
from hloprobe.errors import BaselineError
from hloprobe.execute import profiling
from hloprobe.execute.processes import Worker, WorkerFailed
from hloprobe.execute.workers import Workers
from hloprobe.run.records import BASELINE, Round, Samples, Setting
from hloprobe.worker import messages

# Tries one step of a setting in its worker. A setting whose step fails leaves the round.
Attempt = Callable[[Setting, Callable[[Worker], object]], None]


class Timer:
    def __init__(self, workers: Workers) -> None:
        self._workers, self._run = workers, workers.run
        self._unsafe: set[str] = set()  # Those that were in a shared process when it failed.

    def rounds(
        self, settings: Sequence[Setting], confirming: Collection[str], profiled: Collection[str]
    ) -> Iterator[Round]:
        """One sample of each setting, in as few rounds as memory allows."""
        results = self._run.results
        # A cut is proven against its control, or whatever gave the same program, so the two are timed side by side.
        controlled = {results[s.control].modules for s in settings if s.control and s.control in results}
        controls = [s for s in settings if not s.cuts and results[s.name].modules in controlled]
        sharing = [
            s for s in settings if not s.control and s not in controls and self._can_share(s, s.name in confirming)
        ]
        alone = [s for s in settings if s not in sharing and s not in controls]
        # A larger program changes how the allocator treats the others, so a win is not confirmed beside one.
        crowded = not all(alike_in_memory(results[s.name], results[BASELINE]) for s in sharing)
        winners = [s for s in sharing if crowded and s.name in confirming]
        room = self._workers.room(policy.MAX_SHARING) - 1
        for group in _groups([s for s in sharing if s not in winners], room) + _groups(winners, room):
            try:
                yield self._in_one_process(group, profiled)
            except WorkerFailed:
                self._unsafe.update(setting.name for setting in group)
                alone += group  # Processes of their own show whose fault it was.
        room = policy.MAX_PROCESSES if self._run.platform.one_process else self._workers.room(policy.MAX_PROCESSES)
        for group in _groups(alone, room - 1 - len(controls)) if settings else [[]]:
            yield self._in_own_processes(controls + group, profiled)

    def compile_round(self, settings: Sequence[Setting]) -> Round:
        """With no dump, and one at a time, unlike the compiles that gave the results."""
        round_ = Round(platform.node())
        for setting in _shuffled([self._run.setting(BASELINE), *settings]):
            with self._workers.spawn(setting) as worker:
                try:
                    costs = worker.ask(
                        self._workers.compile_message(setting, reuse=False), self._workers.limits.compile
                    )
                    round_.compile_seconds[setting.name] = sum(cost.seconds for cost in costs.values())
                except WorkerFailed as failure:
                    self._record_failure(round_, setting, worker, failure)
        return round_

    def _can_share(self, setting: Setting, is_confirming: bool) -> bool:
        """Only a program that has run correctly, and whose gain cannot lie in what a shared heap would hide."""
        result, baseline = self._run.results[setting.name], self._run.results[BASELINE]
        is_larger = (result.temp_bytes or 0) > (baseline.temp_bytes or 0)
        return (
            self._run.platform.shares_a_process
            and setting.only_changes_code
            and setting.name not in self._unsafe
            and bool(result.outputs and result.outputs.within)
            and (alike_in_memory(result, baseline) or (is_larger and not is_confirming))
            and all(map(self._workers.is_saved, (setting, self._run.setting(BASELINE))))
        )

    def _in_one_process(self, settings: list[Setting], profiled: Collection[str]) -> Round:
        """One thread pool and one heap serve every setting, so their luck drops out of the ratios."""
        round_, baseline = Round(platform.node(), shared_process=True), self._run.setting(BASELINE)
        order = _shuffled([baseline, *settings])
        with self._workers.spawn(baseline) as worker:
            for setting in order:
                self._load(setting, worker, saved_only=True)

            def attempt(_: Setting, step: Callable[[Worker], object]) -> None:
                step(worker)

            self._alternate(round_, order, attempt, policy.SHARED_SLICE)
            for setting in _to_profile(order, profiled):
                profiling.profile(self._workers, round_, setting, worker)
        return round_

    def _in_own_processes(self, settings: list[Setting], profiled: Collection[str]) -> Round:
        """Where the device takes one process at a time, settings take turns in place of alternating."""
        round_, device = Round(platform.node()), self._run.platform
        order = _shuffled([self._run.setting(BASELINE), *settings])
        to_profile = _to_profile(order, profiled)
        for group in [[setting] for setting in order] if device.one_process else [order]:
            self._side_by_side(round_, group, [] if device.profile_flags else to_profile)
        sampled = {samples.setting for samples in round_.samples}
        for setting in to_profile:
            if device.profile_flags and setting.name in sampled:
                with self._workers.spawn(setting, device.profile_flags) as worker:
                    profiling.profile(self._workers, round_, setting, worker, partial(self._load, setting, reuse=False))
        return round_

    def _side_by_side(self, round_: Round, settings: list[Setting], to_profile: list[Setting]) -> None:
        with ExitStack() as stack:
            alive = {setting.name: stack.enter_context(self._workers.spawn(setting)) for setting in settings}

            def attempt(setting: Setting, step: Callable[[Worker], object]) -> None:
                try:
                    if setting.name in alive:
                        step(alive[setting.name])
                except WorkerFailed as failure:
                    self._record_failure(round_, setting, alive.pop(setting.name), failure)

            list(self._workers.side_by_side(lambda s: attempt(s, partial(self._load, s)), settings))
            self._alternate(round_, settings, attempt, policy.SLICE)
            for setting in to_profile:
                if setting.name in alive:
                    profiling.profile(self._workers, round_, setting, alive[setting.name])

    def _load(self, setting: Setting, worker: Worker, reuse: bool = True, saved_only: bool = False) -> None:
        """Makes a worker ready to time the setting."""
        limits = self._workers.limits
        worker.ask(replace(self._workers.compile_message(setting, reuse=reuse), saved_only=saved_only), limits.compile)
        worker.ask(messages.Warm(setting.name), 2 * limits.call)

    def _alternate(self, round_: Round, settings: list[Setting], attempt: Attempt, seconds_each: float) -> None:
        """Calls the settings in random order, again and again, until each has had its time."""
        taken: dict[str, list[dict[str, messages.Sample]]] = {setting.name: [] for setting in settings}
        spent, baseline_call = dict.fromkeys(taken, 0.0), min(unit_seconds(self._run, BASELINE).values(), default=0.0)

        def call(name: str, worker: Worker) -> None:
            # A fast program that has waited out a slow one's call starts cold, so it gets a burst.
            message = messages.Call(name, min(policy.BURST_SHARE * baseline_call, policy.MAX_BURST))
            start = time.perf_counter()
            taken[name].append(worker.ask(message, self._workers.limits.call))
            spent[name] += time.perf_counter() - start

        for turn in range(policy.MAX_CALLS):
            due = [s for s in settings if turn < policy.MIN_CALLS or spent[s.name] < seconds_each]
            # Calls are paired with the baseline's, so those past its last would count for nothing.
            if BASELINE in taken and turn >= policy.MIN_CALLS and not (len(due) > 1 and spent[BASELINE] < seconds_each):
                break
            for setting in _shuffled(due):
                attempt(setting, partial(call, setting.name))
        failed = {failure.setting for failure in round_.failures}
        for setting in (setting for setting in settings if setting.name not in failed):
            device = self._run.captures[setting.capture].environment.device
            for unit in taken[setting.name][0]:
                calls = [sample[unit] for sample in taken[setting.name]]
                seconds, faults = [call.seconds for call in calls], [call.faults for call in calls]
                round_.samples.append(Samples(setting.name, unit, device, seconds, faults))

    def _record_failure(self, round_: Round, setting: Setting, worker: Worker, failure: WorkerFailed) -> None:
        result = self._workers.failed(setting, worker, failure)
        worker.close()
        if setting.is_baseline:
            raise BaselineError(f"The baseline failed while it was being timed:\n\n{failure}") from None
        round_.failures.append(result)


def _to_profile(settings: list[Setting], profiled: Collection[str]) -> list[Setting]:
    """The baseline is profiled only beside another, so that both profiles are of one moment; or if it is alone."""
    chosen = [setting for setting in settings if setting.name in profiled]
    return [] if len(settings) > 1 and all(setting.is_baseline for setting in chosen) else chosen


def _shuffled(settings: Sequence[Setting]) -> list[Setting]:
    return random.sample(settings, len(settings))


def _groups(settings: Sequence[Setting], most: int) -> list[list[Setting]]:
    """As few as will do, of even size."""
    count, order = math.ceil(len(settings) / max(most, 1)), _shuffled(settings)
    return [order[start::count] for start in range(count)]
