"""How cgda's own processes manage memory. A program that imports cgda keeps its settings."""

import atexit
import ctypes
import gc
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """Otherwise glibc gives each batch's maps back to the kernel, and faults them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_THRESHOLD, 2**25)
        mallopt(TRIM_THRESHOLD, 2**30)


def collect_rarely() -> None:
    """Python would spend a second looking for cycles among torch's modules, as they load and again at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
