import re

from hloprobe.hlo.module import Module
from hloprobe.platforms.base import Platform

GPU = Platform(
    "gpu",
    autotune_cache_flag="--xla_gpu_per_fusion_autotune_cache_dir",
    # Command buffers hide kernels from the profiler. They stay on for timing, as the user has them.
    profile_flags=("--xla_gpu_enable_command_buffer=",),
    # A thread computes few elements, so it has no inner loop.
    lifts_invariants=False,
    estimates_flag="--xla_gpu_collect_cost_model_stats=true",
    old_pipeline_flag="--xla_gpu_enable_priority_fusion=false",
)


def made_for_gpu(module: Module, filename: str) -> bool:
    """For a dump, which does not name its platform."""
    marks = ("operation_queue_id", "__cublas", "__cudnn", "__triton")
    sample = (i.attribute_text for i in module.entry.instructions[-2000:])
    return "gpu_after" in filename or any(mark in text for text in sample for mark in marks)


def has_fusion_merger(framework: str, version: str) -> bool:
    last = (0, 4, 35) if framework == "jax" else (2, 18, 99)
    return tuple(map(int, re.findall(r"\d+", version)[:3])) <= last


def lacks_cost_tables(failure: str) -> bool:
    """Some versions can write estimates only for cards whose tables they ship, and fail on the others."""
    return "Cannot find key" in failure
