"""The code that has glibc's malloc keep freed memory. A worker runs the same text that a patch adds."""

KEEP_MEMORY = """import ctypes
import platform

if platform.libc_ver()[0] == "glibc":  # Keeps freed memory, to spare each call its page faults.
    for option, value in ((-8, 1), (-4, 0), (-1, -1)):  # M_ARENA_MAX, M_MMAP_MAX, M_TRIM_THRESHOLD
        ctypes.CDLL(None).mallopt(option, value)
"""


def keep_memory() -> None:
    exec(KEEP_MEMORY, {})
