from collections.abc import Callable, Sequence
from dataclasses import dataclass


def _needs_nothing(passes: Sequence[str], has_loops: bool) -> tuple[str, ...]:
    return ()


@dataclass(frozen=True)
class Platform:
    name: str
    # Whether only one process at a time can hold the device, or even its compiler.
    one_process: bool = False
    # Whether compiling times kernels, so that two compiles would disturb each other. The flag shares the results.
    autotune_cache_flag: str = ""
    # Whether settings that have run safely can be timed in one process.
    shares_a_process: bool = False
    # Whether the optimized HLO is dumped before code is generated, so that a compile can stop there.
    dumps_before_code: bool = False
    # Flags that the profiler needs to see each kernel. A profile is then taken in a process of its own.
    profile_flags: tuple[str, ...] = ()
    profiler_start_seconds: float = 60.0
    # Whether generated code lifts work out of an inner loop that does not change it.
    lifts_invariants: bool = True
    # Whether the fusion pass gives its reasons only to a log.
    logs_fusion_reasons: bool = False
    # The flag that makes XLA write its estimates, where it does not by itself.
    estimates_flag: str = ""
    # The flag that brings back `fusion_merger`, in versions that have it.
    old_pipeline_flag: str = ""
    # From the passes in order, and whether the program has loops: the passes to disable for a barrier to hold.
    barrier_needs: Callable[[Sequence[str], bool], tuple[str, ...]] = _needs_nothing
