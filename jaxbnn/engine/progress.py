"""Progress of one fit, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(total: int, visible: bool) -> Iterator[Callable[[str, int], None]]:
    """Yield `advance(label, steps)`."""
    with Progress(console=Console(stderr=True), disable=not visible) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda label, steps: bar.update(task, description=label, advance=steps)
