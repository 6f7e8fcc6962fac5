"""Times settings against the baseline in rounds."""

import math
import random
import time
from collections.abc import Callable
from contextlib import ExitStack

from hloprobe.analysis.verdicts.outcomes import Outcome, outcomes
from hloprobe.analysis.verdicts.statistics import MIN_ROUNDS, Verdict
from hloprobe.analysis.wording import count, some
from hloprobe.errors import BaselineError
from hloprobe.harness import profiling
from hloprobe.harness.capturing import check_disk
from hloprobe.harness.lab import Lab
from hloprobe.harness.processes import Worker, WorkerFailed
from hloprobe.run.records import BASELINE, Result, Round, Samples, Setting, Status

# Live workers in a round. More would hold more memory, and put paired calls further apart.
MAX_WORKERS = 9
# A worker is called for about this long in a round, within these numbers of calls.
SLICE_SECONDS = 0.25
MIN_CALLS, USUAL_CALLS, MAX_CALLS = 3, 5, 25
# With no --budget, rounds that can only turn `inconclusive` into `same` stop after this long.
DEFAULT_SECONDS = 30.0


def is_open(outcome: Outcome) -> bool:
    """A setting with other outputs is never recommended, so only a win is worth pinning down."""
    timing = outcome.timing
    if timing is None or not timing.open:
        return False
    return outcome.verdict is not Verdict.DIFFERS or may_win(outcome)


def may_win(outcome: Outcome) -> bool:
    timing = outcome.timing
    if timing is None or not timing.open:
        return False
    return timing.confirming or (timing.speedup or math.inf) > (1.05 if timing.rounds < MIN_ROUNDS else 1.15)


def measure(lab: Lab, settings: list[Setting], wanted: Callable[[Outcome], bool] = is_open) -> None:
    """Runs rounds until every verdict is settled, or the time is up."""
    start, last_round = time.monotonic(), 0.0
    while lab.has_device:
        now = outcomes(lab.run)
        patient = lab.options.budget is not None or time.monotonic() - start < DEFAULT_SECONDS
        pending = [
            now[s.name]
            for s in settings
            if wanted(now[s.name]) and (patient or may_win(now[s.name]) or not now[s.name].interval)
        ]
        if lab.run.rounds and (not pending or lab.time_left() < last_round):
            return
        # A cut is proven against its flags alone, so those are timed beside it.
        pending += [now[o.setting.control] for o in pending if o.setting.control and now[o.setting.control].timing]
        names = list(dict.fromkeys(o.timed_as for o in pending if o.timed_as))
        began = time.monotonic()
        time_together(lab, [lab.run.setting(name) for name in names])
        last_round = time.monotonic() - began


def time_together(lab: Lab, settings: list[Setting], profile: bool = True) -> None:
    """One more sample of each setting, in as few rounds as memory allows."""
    room = max(lab.room(MAX_WORKERS) - 1, 1) if lab.platform != "tpu" else MAX_WORKERS
    controls = [s for s in settings if any(other.control == s.name for other in settings)]
    others = random.sample([s for s in settings if s not in controls], len(settings) - len(controls))
    rounds = max(math.ceil(len(others) / max(room - len(controls), 1)), 1)
    for number in range(rounds):
        if number and lab.time_left() < 0:
            return
        group = controls + others[number::rounds]
        names = [setting.name for setting in group]
        said = some(names or [BASELINE], 3) if len(names) < 5 else count(len(names), "setting")
        lab.say(f"Round {len(lab.run.rounds) + 1}: {said}")
        lab.run.add_round(
            _round(lab, [lab.run.setting(BASELINE), *group], profiling.due(lab, group) if profile else set())
        )


def _round(lab: Lab, settings: list[Setting], profiled: set[str]) -> Round:
    """Where the device takes one process at a time, settings take turns in place of alternating."""
    round_ = Round(lab.host)
    order = random.sample(settings, len(settings))
    for group in [[setting] for setting in order] if lab.platform == "tpu" else [order]:
        with ExitStack() as alive:
            workers = {setting.name: alive.enter_context(lab.spawn(setting)) for setting in group}

            def load(setting: Setting, workers: dict[str, Worker] = workers) -> None:
                _attempt(lab, round_, workers, setting.name, lambda worker: lab.load(worker, setting))

            list(lab.in_parallel(load, group))
            _alternate(lab, round_, workers)
            for name in profiled & workers.keys() if lab.platform != "gpu" else ():
                profiling.profile(lab, round_, lab.run.setting(name), workers[name])
    for name in profiled & {s.setting for s in round_.samples} if lab.platform == "gpu" else ():
        # Command buffers hide kernels from the profiler; they stay on for timing, as the user has them.
        with lab.spawn(lab.run.setting(name), ["--xla_gpu_enable_command_buffer="]) as worker:
            profiling.profile(lab, round_, lab.run.setting(name), worker, compile_first=True)
    return round_


def _alternate(lab: Lab, round_: Round, workers: dict[str, Worker]) -> None:
    taken: dict[str, list[dict[str, list[float]]]] = {name: [] for name in workers}
    spent = dict.fromkeys(workers, 0.0)

    def call(name: str) -> None:
        def once(worker: Worker) -> None:
            start = time.perf_counter()
            taken[name].append(worker.ask("call", lab.call_limit()))
            spent[name] += time.perf_counter() - start

        _attempt(lab, round_, workers, name, once)

    for turn in range(MAX_CALLS):
        allowed = math.inf if turn < MIN_CALLS else 4 * SLICE_SECONDS if turn < USUAL_CALLS else SLICE_SECONDS
        due = [name for name in workers if spent[name] < allowed]
        if BASELINE in workers and (BASELINE not in due or (len(due) == 1 < len(workers))):
            break
        for name in random.sample(due, len(due)):
            call(name)
    for name in workers:
        device = lab.run.captures[lab.run.setting(name).capture].environment.device
        for unit in taken[name][0]:
            seconds, faults = zip(*(sample[unit] for sample in taken[name]), strict=True)
            round_.samples.append(Samples(name, unit, device, list(seconds), list(faults)))


def _attempt(lab: Lab, round_: Round, workers: dict[str, Worker], name: str, step: Callable[[Worker], object]) -> None:
    try:
        step(workers[name])
    except WorkerFailed as failure:
        check_disk(lab, str(failure))
        if name == BASELINE:
            raise BaselineError(f"The baseline failed while it was being timed:\n\n{failure}") from None
        workers.pop(name).close()
        round_.failures.append(Result(name, Status(failure.status), str(failure)))
