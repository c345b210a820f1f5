"""Sizes that suit a kernel and a back end: chains in a block, steps of noise, rows of draws."""

import functools
import math
from typing import Any, NamedTuple

import jax

from jaxmc.batching import footprint
from jaxmc.engine.loop import Loop
from jaxmc.engine.programs import trial_noise
from jaxmc.kernels.base import Kernel


class Budget(NamedTuple):
    """Bytes for one block on one device, and the loop's limits."""

    working: int  # What a step has in use at once.
    noise: int
    kept: int
    most_chains: int
    most_steps: int
    least_fuse: int


# A CPU block stays in the core's own cache. An accelerator wants few, large launches.
CPU = Budget(128 * 2**10, 384 * 2**10, 4 * 2**20, 2048, 256, 1)
ACCELERATOR = Budget(2**30, 2**27, 2**28, 2**24, 64, 8)
MOST_ROWS = 2**15
_LARGE_STATE = 256


class Cost(NamedTuple):
    """Bytes for one chain."""

    working: int  # The largest value.
    alive: int  # An estimate of all the values in use at once.
    noise: int
    entry: int  # One entry of the state's largest array.


def budget(platform: str) -> Budget:
    return CPU if platform == "cpu" else ACCELERATOR


def size(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def cost(kernel: Kernel, position: Any) -> Cost:
    leaves, tree = jax.tree.flatten((kernel, position))
    return _cost(
        tree, tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in map(jax.typeof, leaves))
    )


@functools.lru_cache(maxsize=256)
def _cost(tree: Any, shapes: tuple[Any, ...]) -> Cost:
    kernel, position = tree.unflatten(shapes)
    state = jax.eval_shape(lambda k, x: k.init(x), kernel, position)
    noise = jax.eval_shape(trial_noise, kernel, state)
    if indexed := kernel.with_tables():
        kernel, state = indexed, jax.eval_shape(indexed.init, state)
    values = footprint(lambda k, s, z: k.apply(s, z), kernel, state, noise)
    # Most values fuse away and are never stored, but a long step has several alive at once.
    alive, entry = sum(values) // 12 + 1, max(jax.tree.leaves(state), key=size).dtype.itemsize
    return Cost(max([*values, 1]), alive, max(size(noise), 1), entry)


def loop(kernel: Kernel, cost: Cost, width: int, limits: Budget) -> Loop:
    steps = min(max(limits.noise // (cost.noise * width), 4), limits.most_steps)
    block = 2 ** int(math.log2(steps))
    fuse = min(max(kernel.fuse, limits.least_fuse), block)
    # In a pass over a large state, XLA would read a small noise again for each entry, unvectorised.
    sweeps = fuse == 1 and _LARGE_STATE <= cost.working <= 3 * cost.alive
    apart = cost.working // 16 if sweeps else 0
    return Loop(block, fuse, limits is CPU, apart, spare=block * cost.noise // 16)


def rows(values: Any, width: int, limits: Budget) -> int:
    """How many draws a segment may keep."""
    return min(max(limits.kept // (size(values) * width), 1), MOST_ROWS)
