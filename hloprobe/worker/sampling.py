"""Times the calls of one unit."""

import resource
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from .messages import TINY_CALL_SECONDS, Sample
from .protocol import Unit

# A call shorter than this mostly measures the process waking up, so it is timed in a burst.
BURST_SECONDS = 0.002
# The scheduler needs longer bursts to settle which cores a tiny call's threads wake on.
TINY_BURST_SECONDS = 0.007
MAX_BURST, MAX_BURST_SECONDS = 200, 0.06
# The allocator takes several calls to stop asking the system for pages, and some programs never do.
MAX_WARM_CALLS, MAX_WARM_SECONDS, SETTLED_FAULTS = 12, 0.4, 16
PROBE_SECONDS = 0.15
FAULT_SECONDS = 2e-6  # In a virtual machine.
# At this rate faults are under 5% of a call, too little for a verdict.
HARMLESS_FAULTS_A_SECOND = 0.05 / FAULT_SECONDS


class Probes(NamedTuple):
    """Calls that are bound by memory and by arithmetic. Neither waits for the device."""

    copy: Callable[[], object]  # It works in place, since new pages cost more.
    product: Callable[[str], Callable[[], object]]  # Makes the call for a type.
    wait: Callable[[object], object]


def least_seconds(call: Callable[[], object], wait: Callable[[object], object], queued: int) -> float:
    """Returns the best time of one call, where so many are queued before each wait."""
    wait(call())
    times: list[float] = []
    while len(times) < 3 or sum(times) < PROBE_SECONDS:
        start = time.perf_counter()
        for _ in range(queued):
            result = call()
        wait(result)
        times.append(time.perf_counter() - start)
    return min(times) / queued


class Sampler:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._last_seconds = 1.0

    def warm(self) -> None:
        spent, settled = 0.0, 0
        for number in range(MAX_WARM_CALLS):
            call = self.call()
            self._last_seconds, spent = call.seconds, spent + call.seconds
            # A first call is slow for other reasons, which would make its faults look harmless.
            harmless = HARMLESS_FAULTS_A_SECOND * call.seconds if number else 0
            settled = settled + 1 if call.faults < max(SETTLED_FAULTS, harmless) else 0
            if spent > MAX_WARM_SECONDS or settled >= (3 if spent < MAX_WARM_SECONDS / 8 else 1):
                break

    def sample(self, burst_seconds: float) -> Sample:
        """One call, or the median of a burst without its first."""
        seconds = TINY_BURST_SECONDS if self._last_seconds < TINY_CALL_SECONDS else BURST_SECONDS
        burst = min(MAX_BURST, int(max(seconds, burst_seconds) / self._last_seconds))
        calls: list[Sample] = []
        # A donated argument is copied before each call, which can take a hundred times as long as the call.
        end = time.perf_counter() + MAX_BURST_SECONDS
        while len(calls) <= burst and (len(calls) < 3 or time.perf_counter() < end):
            calls.append(self.call())
        calls = calls[1 if burst else 0 :]
        self._last_seconds = statistics.median(call.seconds for call in calls)
        return Sample(self._last_seconds, statistics.median(call.faults for call in calls))

    def queued_sample(self, burst_seconds: float) -> Sample:
        """Launches overlap the kernels, as in a user's loop. A call that consumes its arguments cannot queue."""
        self.unit.prepare()
        calls = max(min(MAX_BURST, int(burst_seconds / self._last_seconds)), 1) if self.unit.can_queue() else 1
        sample = self.call(calls)
        self._last_seconds = sample.seconds
        return sample

    def call(self, times: int = 1) -> Sample:
        self.unit.prepare()
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        start = time.perf_counter()
        result = self.unit.run(times)
        seconds = time.perf_counter() - start
        del result
        return Sample(seconds / times, (resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults) / times)
