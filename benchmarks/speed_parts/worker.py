"""One measurement's process, and its clock. This also runs in bde's environment, without jaxbnn.

python -m speed_parts.worker MODULE FUNCTION ARGUMENTS.pickle RESULT.json
"""

import json
import pickle
import resource
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import jax
from tabular_methods import use_every_core


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    """On exit: all `seconds`, those spent `compiling` or `running`, and XLA's `compilations`."""
    spans, times = [], {}

    def note(event: str, start: float, end: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end, event))

    jax.monitoring.register_event_time_span_listener(note)
    began = time.perf_counter()
    yield times
    seconds = time.perf_counter() - began
    jax.monitoring.unregister_event_time_span_listener(note)
    compiling, reached = 0.0, 0.0
    for start, end, _ in sorted(spans):  # Traces nest, and threads compile side by side.
        compiling += max(0, end - max(start, reached))
        reached = max(reached, end)
    times |= {"seconds": seconds, "compiling": compiling, "running": seconds - compiling}
    times["compilations"] = sum("backend_compile" in event for *_, event in spans)


def peak_gigabytes() -> float:
    """The most host memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main(module: str, function: str, arguments: str, result: str) -> None:
    use_every_core()
    jax.config.update("jax_enable_compilation_cache", False)
    warnings.simplefilter("ignore")  # The parts report R-hat themselves.
    values = getattr(import_module(module), function)(**pickle.loads(Path(arguments).read_bytes()))
    Path(result).write_text(json.dumps(values))


if __name__ == "__main__":
    main(*sys.argv[1:])
