"""The only communication between hosts. With one process, each call is a plain function call."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxmc import errors


def share(chains: int) -> range:
    """The chains that this process runs."""
    count, index = jax.process_count(), jax.process_index()
    if chains < count:
        raise errors.InputError(f"{count} processes need at least {count} chains; got {chains}.")
    return range(chains * index // count, chains * (index + 1) // count)


def is_leader() -> bool:
    return jax.process_index() == 0


def join(local: np.ndarray) -> np.ndarray:
    """Concatenate every process's array along the last axis, which may differ in length."""
    if jax.process_count() == 1:
        return local
    # As bytes, since JAX would narrow 64-bit values.
    parts = _gather(np.ascontiguousarray(np.moveaxis(local, -1, 0)).tobytes())
    whole = np.frombuffer(b"".join(parts), local.dtype).reshape(-1, *local.shape[:-1])
    return np.moveaxis(whole, 0, -1).copy()


def collect(value: Any) -> list[Any]:
    """Every process's small JSON value, in order."""
    if jax.process_count() == 1:
        return [value]
    return [json.loads(part) for part in _gather(json.dumps(value).encode())]


def on_leader(action: Callable[[], Any]) -> None:
    """Run `action` on the first process alone. If it fails, every process raises its error."""
    failure = None
    try:
        if is_leader():
            action()
    except errors.JaxmcError as error:
        failure = error
    report = collect(failure and [type(failure).__name__, str(failure)])[0]
    if report:
        raise failure or getattr(errors, report[0])(report[1])


def _gather(data: bytes) -> list[bytes]:
    from jax.experimental.multihost_utils import process_allgather

    # Sizes are sent in two halves, and padded to a power of two so that few shapes compile.
    halves = process_allgather(np.array(divmod(len(data), 2**30), np.int32))
    sizes = [int(high) * 2**30 + int(low) for high, low in halves]
    padded = np.frombuffer(data.ljust(2 ** max(sizes).bit_length(), b"\0"), np.uint8)
    return [row[:n].tobytes() for row, n in zip(process_allgather(padded), sizes, strict=True)]
