"""XLA's options for each back end. They apply to our own programs alone."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax


class Target(NamedTuple):
    """A platform, and whether its blocks have too few chains to fill a vector."""

    platform: str
    narrow: bool = False


def options(target: Target) -> dict[str, Any] | None:
    if target.platform != "cpu":
        return None
    passes = ["cpu-parallel-task-assigner"]  # Blocks already fill the cores.
    if jax.__version_info__ < (0, 12) and not target.narrow:
        # Older JAX drops barriers before it fuses, and cannot compile a loop whole if they stay.
        passes += ["cse_barrier_expander", "small-while-loop-hoisting"]
    return {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": ",".join(passes)}


def program(**settings: Any) -> Callable[[Callable[..., Any]], Callable[[Target], Any]]:
    """Turn a function into a map from a target to the function jitted for it."""

    def decorate(function: Callable[..., Any]) -> Callable[[Target], Any]:
        @functools.cache
        def for_target(target: Target) -> Any:
            return jax.jit(function, compiler_options=options(target), **settings)

        return for_target

    return decorate
