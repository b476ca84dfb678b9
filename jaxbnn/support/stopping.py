"""Signals that ask a run to stop, and the exit statuses that say why it did."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

OUT_OF_TIME = 75  # EX_TEMPFAIL of sysexits.h: try again later.
SIGNALS = [own for own in signal.Signals if own.name in ("SIGINT", "SIGTERM", "SIGUSR2")]
INSISTING_SECONDS = 1.0  # Tools such as `timeout` send one signal twice in quick succession.


class Stopped(KeyboardInterrupt):
    """A signal, or with none the time limit, has ended a run that can be continued."""

    def __init__(self, number: int | None = None) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}" if number else "Out of time")
        self.status = OUT_OF_TIME if number is None else 128 + number


class HeldSignals:
    """Keeps a signal from the program's own handlers until `pass_on`, or the end of the block."""

    def __init__(self) -> None:
        self.pending, self._since = 0, 0.0

    def __enter__(self) -> Self:
        self._earlier = _handle_all(self._hold)
        return self

    def __exit__(self, kind: object = None, error: object = None, _: object = None) -> None:
        _restore(self._earlier)
        if self.pending and not isinstance(error, OSError):  # A failed save is no clean stop.
            number, self.pending = self.pending, 0
            signal.raise_signal(number)

    def pass_on(self, number: int) -> None:
        """This returns only if the program's handler does, as submitit's for SIGTERM does."""
        self.pending = self.pending or number
        try:
            self.__exit__()
        finally:
            self.__enter__()

    def _hold(self, number: int, _: object) -> None:
        if not self.pending:
            self.pending, self._since = number, time.monotonic()
            if number == signal.SIGINT:  # `print` may be what was interrupted.
                os.write(2, b"Saving first. Press Ctrl-C again to stop at once.\n")
        elif number == signal.SIGINT and time.monotonic() > self._since + INSISTING_SECONDS:
            self.pass_on(number)
        elif number != signal.SIGTERM:  # It may be the one that makes a scheduler requeue.
            self.pending = number


@contextmanager
def signals_raise_stopped() -> Iterator[None]:
    """For a command: each signal raises `Stopped`, whatever code it finds running."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise Stopped(number)

    def repeat_if_swallowed(unraisable: Any) -> None:
        # Python drops what is raised in a garbage collection, and JAX runs code in every one.
        if isinstance(unraisable.exc_value, Stopped):
            threading.Timer(0.01, signal.raise_signal, received[-1:]).start()
        else:
            earlier_hook(unraisable)

    earlier_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_swallowed
    earlier = _handle_all(stop)
    try:
        yield
    except Exception:
        if received:  # An interrupted import or query raises an error of its own.
            raise Stopped(received[-1]) from None
        raise
    finally:
        _restore(earlier)
        sys.unraisablehook = earlier_hook


def _handle_all(handler: Callable[[int, Any], None]) -> dict[int, Any]:
    """Return the handlers that were replaced. An ignored signal stays ignored."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    heard = [own for own in SIGNALS if signal.getsignal(own) not in (signal.SIG_IGN, None)]
    return {number: signal.signal(number, handler) for number in heard}


def _restore(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)
