"""Word of long work, on standard error: a bar on a terminal, and elsewhere a line every half minute."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import length_hint
from time import monotonic
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 30.0
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@dataclass(eq=False)
class Task:
    description: str
    total: int | None
    started: float
    done: int = 0

    def __str__(self) -> str:
        elapsed = monotonic() - self.started
        count = f"{self.done:,} of {self.total:,}" if self.total else f"{self.done:,} done"
        if self.total and self.done:
            left = elapsed / self.done * max(self.total - self.done, 0)
            return f"{self.description}: {count}, about {duration(left)} left"
        return f"{self.description}: {f'{count}, ' if self.total or self.done else ''}{duration(elapsed)} so far"


_tasks: list[Task] = []  # those under way, the outermost first


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and show how far they have got."""
    if console.is_terminal:
        yield from track(items, description, total, console=console, transient=True)
        return
    with working(description, total or length_hint(items)) as task:
        for item in items:
            yield item
            task.done += 1


@contextmanager
def working(description: str, total: int | None = None) -> Iterator[Task]:
    """Keep a log informed while the block runs. A thread speaks, since one step may take minutes."""
    task, finished = Task(description, total, monotonic()), threading.Event()

    def speak() -> None:
        while not finished.wait(SECONDS_BETWEEN_LINES):
            if _tasks[:1] == [task] and not console.is_terminal:
                console.print("  " + "; ".join(map(str, _tasks)))

    _tasks.append(task)
    threading.Thread(target=speak, daemon=True).start()
    try:
        yield task
    finally:
        finished.set()
        _tasks.remove(task)


def printable(line: str) -> str:
    """So that a file's or a class's name cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
