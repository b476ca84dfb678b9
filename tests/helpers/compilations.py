"""See what XLA compiles, on any thread: `jax.log_compiles` hears only its own."""

from contextlib import contextmanager

import jax


@contextmanager
def compilations():
    names = []

    def note(event, seconds, fun_name=None, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
