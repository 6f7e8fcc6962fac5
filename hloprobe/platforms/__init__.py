"""How the kinds of device differ. Only this package and the worker know a platform by its name."""

from hloprobe.platforms import cpu, gpu, tpu
from hloprobe.platforms.base import Platform

_PLATFORMS = {platform.name: platform for platform in (cpu.CPU, gpu.GPU, tpu.TPU)}

__all__ = ["Platform", "named"]


def named(name: str) -> Platform:
    """A platform that is not in the table gets the cautious defaults."""
    return _PLATFORMS.get(name) or Platform(name)
