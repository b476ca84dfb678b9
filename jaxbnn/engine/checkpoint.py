"""A fit's checkpoint folder: who may write there, when to save, and when to stop."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxbnn.engine import processes, run_record, snapshots
from jaxbnn.engine.environment import describe_environment
from jaxbnn.engine.run_record import RunRecord
from jaxbnn.engine.snapshots import Snapshots
from jaxbnn.engine.trace import Trace
from jaxbnn.support import storage
from jaxbnn.support.stopping import HeldSignals, Stopped

SHORTEST_INTERVAL, LONGEST_INTERVAL = 2.0, 45.0  # Seconds between saves.
RUNNING_OVER_SAVING = 60
SHARE_AT_RISK = 0.02  # Of the time so far. Each save makes a file, so long runs save less often.
LOCK_NAME = "run.lock"
REPLACEMENT_NAME = "replacement"  # The folder in which a fit runs while it leaves another whole.
MOST_DIFFERENCES = 4


class OtherFitError(ValueError):
    """The folder holds a fit of other data, or with other settings."""


class Checkpoint:
    """Use it inside `opened()`: `claim` it, then `load`, `visit` and `finish` each part in turn.

    Parameters
    ----------
    deadline
        The `time.monotonic()` after which to save and raise `Stopped`.
    replaces
        Whether to run beside another fit that the folder holds, until `settle` discards that one,
        or else to refuse.
    is_temporary
        Whether the folder is deleted after the fit, so that its end need not be saved.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        deadline: float = math.inf,
        replaces: bool = False,
        is_temporary: bool = False,
    ) -> None:
        self.folder, self._is_recorded = Path(folder), False
        self._deadline, self._replaces, self._is_temporary = deadline, replaces, is_temporary
        self._signals: HeldSignals | None = None
        self._replacement, self._place = self.folder / REPLACEMENT_NAME, self.folder

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder's lock, and any signal until the next save. Blocks may nest."""
        if self._signals:
            yield
            return
        with HeldSignals() as self._signals, ExitStack() as stack:
            stack.callback(setattr, self, "_signals", None)
            with processes.failing_together():
                if self.folder.exists() and not self.folder.is_dir():
                    raise ValueError(f"{self.folder} is a file. A checkpoint needs a folder.")
                if processes.is_lead():
                    stack.enter_context(self.locked())
                    for place in (self.folder, self._replacement):
                        storage.remove_partial_files(place)
            self._opened = time.monotonic()
            self._due = self._opened + SHORTEST_INTERVAL
            yield

    def locked(self) -> AbstractContextManager[None]:
        busy = f"Another process is writing to {self.folder}. Wait for it, or stop it."
        return storage.locked(self.folder / LOCK_NAME, busy)

    def held(self) -> dict[Path, RunRecord | None]:
        return {place: RunRecord.read(place) for place in (self._replacement, self.folder)}

    def claim(self, identity: dict[str, Any], draws: int, may_differ: list[str]) -> dict[str, Any]:
        """Return the identity to run with. Entries that `may_differ` take their stored values."""
        with processes.failing_together():
            held = self.held()
            differences = {
                place: own.differences(identity, may_differ) for place, own in held.items() if own
            }
            if differences.get(self.folder) and not self._replaces:
                raise OtherFitError(
                    f"{self.folder} holds another fit: "
                    f"{'; '.join(differences[self.folder][:MOST_DIFFERENCES])}. "
                    "Choose another folder."
                )
            same = [place for place, own in differences.items() if not own]
            self._place = (
                same[0] if same else self._replacement if held[self.folder] else self.folder
            )
            self._record = (held[self._place] if same else None) or RunRecord(identity)
        with processes.failing_together():
            if held[self._place] and not same and processes.is_lead():
                self.clear()
        started = datetime.now(UTC).isoformat(timespec="seconds")
        launch = {"started": started, "draws": draws, "environment": describe_environment()}
        self._record.launches.append(launch)
        return self._record.identity

    def load(self, part: str, forms: tuple) -> tuple[Any, Trace] | None:
        self._snapshots = Snapshots(self._place, part, self._record.digest)
        with processes.failing_together():
            saved = self._snapshots.load(forms)
        self._has_moved = False
        processes.check_same(
            (self._record.digest, self._snapshots.steps),
            f"The processes see different files in {self.folder}. Use a folder that all share.",
        )
        return saved

    def visit(self, states: Callable[[], Any], trace: Trace) -> None:
        """Between chunks: save if it is time to, and stop if asked to."""
        assert self._signals
        now, self._has_moved = time.monotonic(), True
        asked = self._signals.pending, now >= self._deadline, now >= self._due
        signal, is_late, is_due = processes.largest(*asked)
        if signal or is_late or is_due:
            self._save(states, trace)
        if signal:
            self._signals.pass_on(signal)
            if jax.process_count() > 1:  # Another's handler may not have returned.
                raise Stopped(signal)
        if is_late:
            raise Stopped

    def finish(self, states: Callable[[], Any], trace: Trace) -> None:
        if self._has_moved and not self._is_temporary:
            self._save(states, trace)

    def settle(self) -> None:
        """Put an ended fit in the place of the one it replaces. Hold the lock for this.

        Until its copy is whole it stays where it ran, and a rerun finds it there.
        """
        if self._place == self.folder:
            return
        _clear(self.folder)
        # A state counts the draws before it, and the record names them all.
        for path in [self._place / run_record.NAME, *reversed(snapshots.files(self._place))]:
            storage.write_atomically(self.folder / path.name, path.read_bytes())
        self._place = self.folder
        _remove(self._replacement)

    def clear(self) -> None:
        """Start the claimed fit again."""
        _clear(self._place)
        self._is_recorded = False

    def remove(self) -> None:
        _remove(self._replacement)
        (self.folder / LOCK_NAME).unlink(missing_ok=True)
        _remove(self.folder)

    def _save(self, states: Callable[[], Any], trace: Trace) -> None:
        began, fetched = time.monotonic(), states()
        with processes.failing_together():
            try:
                if processes.is_lead():
                    if not self._is_recorded:
                        self._record.write(self._place)
                    self._snapshots.save(fetched, trace)
            except OSError as error:
                reason = f"{error.strerror}. The last checkpoint is kept, and a rerun resumes it"
                raise OSError(error.errno, reason, str(self.folder)) from None
        now = time.monotonic()
        interval = max(RUNNING_OVER_SAVING * (now - began), SHARE_AT_RISK * (now - self._opened))
        self._due = now + float(np.clip(interval, SHORTEST_INTERVAL, LONGEST_INTERVAL))
        self._has_moved, self._is_recorded = False, True


def _clear(folder: Path) -> None:
    """Delete a folder's fit, and no other file. The record, which names it, goes last."""
    for path in [*snapshots.files(folder), folder / run_record.NAME]:
        path.unlink(missing_ok=True)


def _remove(folder: Path) -> None:
    _clear(folder)
    with suppress(OSError):  # It holds some other file.
        folder.rmdir()
