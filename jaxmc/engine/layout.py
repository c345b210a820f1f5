"""Which chains run where: blocks of equal width, over threads or sharded over devices."""

import functools
import math
import queue
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from jaxmc.compiler import VECTOR, Target, along_chains
from jaxmc.engine import hosts, plan
from jaxmc.noise import is_wide
from jaxmc.threads import share_out, thread_count

# A block's largest array must be this big before a second thread pays.
_LEAST_BYTES = 1024
# An array this small travels quicker with each call than by a transfer of its own.
_SENT_WITH_CALL = 2**15


class Layout:
    """This process's share of the chains, cut into blocks.

    The last block is filled up with copies of its last chain, which `gather` drops again.
    """

    def __init__(self, chains: int, cost: plan.Cost, devices: list[Any]) -> None:
        self.devices = devices
        self.platform = self.devices[0].platform
        self.budget = plan.budget(self.platform)
        own, shards = hosts.share(chains), len(self.devices)
        self.threads = thread_count() if self.platform == "cpu" and shards == 1 else 1
        # Every process takes the same width, so that they cut their segments alike.
        each = math.ceil(chains / jax.process_count() / shards)
        self.device_width = _width(each, self.threads, cost, self.budget)
        self.width = self.device_width * shards
        self.target = Target(self.platform, self.device_width < VECTOR, tuple(devices))
        self.own = own
        self.blocks = [own[i : i + self.width] for i in range(0, len(own), self.width)]

    def map(self, function: Callable[[int], Any], compiles: bool) -> list[Any]:
        """`function` of each block's index, on all the threads.

        If it `compiles`, the first block goes ahead, or else every thread would compile it too.
        """
        ahead = [function(0)] if compiles else []
        return ahead + self.share(function, range(len(ahead), len(self.blocks)))

    def share(self, work: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
        """`work` of each job, on all the threads, which would not inherit JAX's settings."""
        wide, device = is_wide(), _chosen_device()

        def call(job: Any) -> Any:
            with jax.enable_x64(wide), jax.default_device(device):
                return work(job)

        return share_out(call, jobs, self.threads)

    def cut(self, tree: Any, index: int) -> Any:
        """One block's columns of host arrays (..., chain) that cover all the chains."""
        block = self.blocks[index]

        def columns(x: np.ndarray) -> np.ndarray:
            part = np.empty((*x.shape[:-1], self.width), x.dtype)
            part[..., : len(block)] = x[..., block.start : block.stop]
            part[..., len(block) :] = x[..., block.stop - 1 : block.stop]
            return part

        return jax.tree.map(columns, tree)

    def place(self, tree: Any) -> Any:
        """Put a block's arrays (..., chain) on the devices."""
        return jax.tree.map(lambda x: self._put(x, np.ndim(x)), tree)

    def borrow(self, values: Any, rows: int) -> tuple[Any, Callable[[Any], None]]:
        """Arrays (row, ..., chain) for one chain's `values`, and a function that takes them back.

        They are recycled, since fresh pages cost more than the draws that are written to them.
        """
        leaves, tree = jax.tree.flatten(values)
        shapes = tuple(((rows, *x.shape, self.width), x.dtype) for x in leaves)
        spare = _spare_buffers(tree, shapes, *self.devices)
        try:
            return spare.get_nowait(), spare.put
        except queue.Empty:
            return self.place(jax.tree.unflatten(tree, [np.zeros(*s) for s in shapes])), spare.put

    def replicate(self, tree: Any) -> Any:
        """Copies, since a CPU device may share an array's memory, which its owner may change."""
        return jax.tree.map(lambda x: self._put(x.copy() if _can_change(x) else x, 0), tree)

    def gather(self, trees: Sequence[Any]) -> Any:
        """Host arrays (..., chain) over all the chains of all processes, from each block's."""

        def join(*parts: Any) -> np.ndarray:
            return hosts.join(np.concatenate(parts, axis=-1)[..., : len(self.own)])

        return jax.tree.map(join, *trees)

    def _put(self, x: Any, rank: int) -> Any:
        if mesh := self.target.mesh:
            return jax.device_put(x, NamedSharding(mesh, along_chains(rank)))
        if isinstance(x, np.ndarray) and x.nbytes <= _SENT_WITH_CALL:
            return x
        return jax.device_put(x, self.devices[0])


def local_devices() -> list[Any]:
    """Every local device, or the one chosen with `jax.default_device`."""
    chosen = _chosen_device()
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def _chosen_device() -> Any:
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def _can_change(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.flags.writeable


def _width(chains: int, threads: int, cost: plan.Cost, budget: plan.Budget) -> int:
    if budget is not plan.CPU:
        widest = min(max(budget.working // cost.working, 1), budget.most_chains)
        return math.ceil(chains / math.ceil(chains / widest))
    few = chains <= VECTOR // 2 or (chains <= VECTOR and cost.working >= 32)
    if few or cost.working >= 8 * budget.working:
        return 1  # Vectorise along the state instead.
    # Narrower blocks suit a long step, but each block costs the host some time.
    suited = max(budget.working // cost.alive, chains // (4 * threads), 8 * VECTOR)
    # A local update hardly touches its state, which may then lie in a slower cache.
    room = budget.working * (4 if cost.working > 5 * max(cost.alive, cost.noise) else 1)
    widest = min(max(min(room // cost.working, suited), 4 * VECTOR), budget.most_chains)
    threads = min(threads, max(chains * cost.working // _LEAST_BYTES, 1))
    width = math.ceil(chains / (threads * math.ceil(chains / widest / threads)))
    # A loop over fewer than 32 bytes of chains is not vectorised.
    grain = 4 * VECTOR if width > 8 * VECTOR else max(VECTOR, 32 // cost.entry)
    return grain * math.ceil(width / grain)


@functools.lru_cache(maxsize=4)
def _spare_buffers(*kind: Any) -> queue.SimpleQueue[Any]:
    return queue.SimpleQueue()
