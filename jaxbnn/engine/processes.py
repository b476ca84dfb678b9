"""Keep the processes of one `jax.distributed` fit in step. With one process nothing is sent.

Every process must make the same calls in the same order.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxbnn.core.devices import available_devices

MESSAGE_BYTES = 4096


def count() -> int:
    """Asked first, `jax.process_count` would start JAX with one CPU device for all cores."""
    held = Counter(device.process_index for device in available_devices())
    if len(sizes := sorted(set(held.values()))) > 1:
        raise ValueError(
            f"The processes have from {sizes[0]} to {sizes[-1]} devices, and need equally many. "
            f"On CPUs, set JAX_NUM_CPU_DEVICES={sizes[0]} for all of them."
        )
    return len(held)


def is_lead() -> bool:
    """Whether this is the process that writes files and reports progress."""
    return count() == 1 or jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Each process's small JSON value."""
    if count() == 1:
        return [value]
    message = np.frombuffer(json.dumps(value).encode().ljust(MESSAGE_BYTES), np.uint8)
    return [json.loads(own.tobytes()) for own in process_allgather(message)]


def largest(*numbers: int) -> list[int]:
    """Each number's maximum over the processes."""
    return [max(column) for column in zip(*gather(numbers), strict=True)]


def check_same(value: Any, otherwise: str) -> None:
    first, *others = gather(value)
    if any(other != first for other in others):
        raise ValueError(otherwise)


@contextmanager
def failing_together() -> Iterator[None]:
    """Wait for all. If one fails here, so do the others, which would wait for it for ever."""
    try:
        yield
    except Exception as error:
        gather(str(error)[: MESSAGE_BYTES // 16])  # JSON spends up to 12 bytes on a character.
        raise
    for index, failure in enumerate(gather(None)):
        if failure is not None:
            raise ValueError(f"Process {index} failed: {failure}")
