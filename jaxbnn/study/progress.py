"""Progress and time left on standard error: a bar in a terminal, plain lines elsewhere."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from jaxbnn.study.cells import Cell, Method


class Forecast:
    """Predicts the time left from the cells done so far, allowing for the cost to grow with n."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.waiting = Counter((cell.method, cell.n) for cell in cells)
        self.timings: dict[Method, dict[int, list[float]]] = defaultdict(dict)

    def record(self, cell: Cell, seconds: float) -> None:
        self.waiting[cell.method, cell.n] -= 1
        self.timings[cell.method].setdefault(cell.n, []).append(seconds)

    def seconds_left(self) -> float:
        sampling = sum(count * self._cost(*group) for group, count in self.waiting.items())
        uncompiled = sum(n not in self.timings.get(method, {}) for method, n in self.waiting)
        return sampling + uncompiled * self._compilation_cost()

    def _compilation_cost(self) -> float:
        groups = [times for sizes in self.timings.values() for times in sizes.values()]
        extra = [times[0] - np.median(times[1:]) for times in groups if len(times) > 1]
        return max(float(np.median(extra)), 0.0) if extra else 0.0

    def _cost(self, method: Method, n: int) -> float:
        # A method not yet timed borrows the timings of the first one.
        timings = self.timings.get(method) or next(iter(self.timings.values()))
        # The first fit at each size also compiles, so it counts only until there is a second.
        typical = {size: float(np.median(times[1:] or times)) for size, times in timings.items()}
        if n in typical:
            return typical[n]
        sizes = sorted(size for size in typical if len(timings[size]) > 1) or [max(typical)]
        growth = 0.0
        if len(sizes) > 1:
            small, large = sizes[-2:]
            growth = np.log(typical[large] / typical[small]) / np.log(large / small)
        return typical[sizes[-1]] * (n / sizes[-1]) ** float(np.clip(growth, 0, 1))


class SweepProgress:
    """Shows the cells as they are run. Use it as a context manager."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.total = len(cells)
        self.done = 0
        self.forecast = Forecast(cells)
        self.console = Console(stderr=True)
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
        )
        self.task = self.bar.add_task("", total=self.total, left="")

    def __enter__(self) -> Self:
        if self.console.is_interactive:
            self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.console.is_interactive:
            self.bar.stop()

    def start(self, cell: Cell) -> None:
        self.bar.update(self.task, description=str(cell))
        self.started = time.perf_counter()

    def finish(self, cell: Cell, failure: str | None = None) -> None:
        seconds = time.perf_counter() - self.started
        self.forecast.record(cell, seconds)
        self.done += 1
        left = f"about {timedelta(seconds=round(self.forecast.seconds_left()))} left"
        self.bar.update(self.task, completed=self.done, left=left)
        if failure is not None or not self.console.is_interactive:
            status = f"{seconds:.1f} s" if failure is None else f"FAILED ({failure})"
            line = f"[{self.done}/{self.total}] {cell}: {status}, {left}"
            self.console.out(line, highlight=False)
