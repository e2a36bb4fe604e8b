"""Telling whether a process still runs."""

import psutil


def is_alive(pid: int, started: float | None = None) -> bool:
    """`started` tells the process from a later one that was given its number."""
    try:
        process = psutil.Process(pid)
        return (
            process.status() != psutil.STATUS_ZOMBIE
            and abs(process.create_time() - (started or process.create_time())) < 2
        )
    except psutil.NoSuchProcess:
        return False
