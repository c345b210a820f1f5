"""BlackJAX under `vmap` and `scan`, as its docs run many chains."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Entry


def loop(algorithm: Any, steps: int, observe: Callable[[Any], Any] | None = None) -> Any:
    """A function from a key and positions to the last positions and each step's observed values."""

    def run(key: Any, positions: Any) -> Any:
        chains = len(jax.tree.leaves(positions)[0])

        def step(states: Any, key: Any) -> Any:
            states, _ = jax.vmap(algorithm.step)(jax.random.split(key, chains), states)
            return states, observe and jax.vmap(observe)(states.position)

        first = jax.vmap(algorithm.init)(positions)
        last, values = jax.lax.scan(step, first, jax.random.split(key, steps))
        return last.position, values

    return run


def walk(log_density: Any, scale: Any) -> Any:
    import blackjax

    return blackjax.normal_random_walk(log_density, jnp.asarray(scale, float))


def as_documented(algorithm: Any, starts: Any, steps: int, keep: bool = False) -> Entry:
    run = jax.jit(loop(algorithm, steps, (lambda x: x) if keep else None))
    chains, starts = len(jax.tree.leaves(starts)[0]), jax.device_put(starts)
    return Entry(lambda: jax.device_get(run(jax.random.key(0), starts))[0], chains * steps)


def expertly_tuned(algorithm: Any, starts: np.ndarray, steps: int, width: int) -> Entry:
    """With jaxmc's own devices on a CPU: blocks of chains, threads and wide vectors."""
    on_cpu = jax.default_backend() == "cpu"
    options = {"xla_cpu_prefer_vector_width": 512} if on_cpu else None
    run = jax.jit(loop(algorithm, steps), compiler_options=options)
    blocks = jax.device_put(np.split(starts, len(starts) // width if on_cpu else 1))

    def one(index: int) -> np.ndarray:
        return np.asarray(run(jax.random.key(index), blocks[index])[0])

    def call() -> np.ndarray:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.concatenate(list(pool.map(one, range(len(blocks)))))

    return Entry(call, len(starts) * steps)
