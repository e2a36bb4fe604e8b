"""Keeps freed memory in the process. Otherwise glibc gives each batch's maps back, and faults them in again."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """For cgda's own processes only: a program that imports cgda keeps its settings."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_THRESHOLD, 2**25)
        mallopt(TRIM_THRESHOLD, 2**30)
