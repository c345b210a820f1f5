"""The compiled programs. Each works on one block of chains, with the chain axis last."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmc.batching import over_chains
from jaxmc.compiler import program
from jaxmc.engine.bulk import noise_block
from jaxmc.engine.clock import Clock
from jaxmc.engine.loop import Loop
from jaxmc.engine.observer import Observer
from jaxmc.errors import InputError
from jaxmc.kernels.base import Info, Kernel
from jaxmc.kernels.functions import Function
from jaxmc.noise import U32, streams


@program(per_chain=("own", "ids"))
def begin(kernel: Kernel, shared: Any, own: Any, key: Array, ids: Array) -> tuple[Any, Any]:
    """The first states and their faults, from a `shared` start or from each chain's `own`."""

    def one(chain: Array, position: Any) -> tuple[Any, Any]:
        if isinstance(shared, Function):
            position = shared(streams(key, chain, U32(0))[0].key())
        elif own is None:
            position = shared
        position = kernel.cast(position)
        return kernel.init(position), kernel.faults(position)

    return over_chains(one, ids.shape)(ids, own)


@program(per_chain=("state", "ids"))
def view(kernel: Kernel, observer: Observer, state: Any, ids: Array) -> Any:
    """The observed values of the present states."""
    return over_chains(lambda one: observer(kernel, one), ids.shape)(state)


@program(per_chain=("ids", "state", "kept"), donate_argnames="kept")
def segment(
    loop: Loop,
    kernel: Kernel,
    observer: Observer,
    words: Array,
    phases: Any,
    ids: Array,
    state: Any,
    kept: Any,
) -> tuple[Any, Info, Any]:
    """Run the steps on the Clock in `words`, and write each kept value in a row of `kept`."""
    clock, key = Clock(*words), words[:2]
    shapes = one_chain(state)
    indexed = kernel.with_tables()
    tables = indexed or Kernel()  # The base class leaves a state as it is.
    enter, leave = (over_chains(f, ids.shape) for f in (tables.init, tables.position))
    apply = over_chains(functools.partial(_checked_step, indexed or kernel), ids.shape)
    is_copy = observer.functions is None and _is_small_part(kernel, shapes, loop.spare)

    def record(state: Any, kept: Any, row: Array) -> Any:
        draws = jax.tree.map(lambda phase: phase + row + 1, phases)
        values = over_chains(lambda one: observer(kernel, one, draws), ids.shape)(leave(state))
        return jax.tree.map(
            lambda k, v: lax.dynamic_update_index_in_dim(k, v, row, 0), kept, values
        )

    def record_if(is_due: Array, state: Any, kept: Any, row: Array) -> Any:
        if is_copy:  # The row is written again when it is due.
            return record(state, kept, row)
        return lax.cond(is_due, record, lambda _, kept, row: kept, state, kept, row)

    def run_block(carry: Any) -> Any:
        first = carry[0] & ~U32(loop.block - 1)
        end = jnp.minimum(first + loop.block, clock.stop)
        noise = noise_block(kernel, shapes, key, ids, first, loop)

        def step(t: Array, moving: Any, odd: int | None = None) -> Any:
            state, info = apply(moving[0], noise(t - first, odd))
            return state, _add(moving[1], info)

        def fused_steps(group: Array, moving: Any) -> Any:
            for i in range(loop.fuse):
                moving = step(group * loop.fuse + i, moving, i % 2)
            return moving

        def run_leg(carry: Any) -> Any:
            """Step to the next kept state or to the end of the noise, whichever comes first."""
            t, due, moving, kept = carry
            stop = jnp.minimum(end, due)
            if loop.fuse > 1:
                reach = jnp.where(t % loop.fuse == 0, stop & ~U32(loop.fuse - 1), t)
                moving = lax.fori_loop(t // loop.fuse, reach // loop.fuse, fused_steps, moving)
                t, stop = reach, jnp.minimum(stop, (reach | (loop.fuse - 1)) + 1)
            moving = lax.fori_loop(t, stop, step, moving)
            row = (due - clock.due) // clock.thin
            kept = record_if(stop == due, moving[0], kept, row)
            return stop, jnp.where(stop == due, due + clock.thin, due), moving, kept

        return lax.while_loop(lambda carry: carry[0] < end, run_leg, carry)

    counted = jax.eval_shape(functools.partial(trial_step, kernel), shapes)[1]
    tally = jax.tree.map(lambda x: jnp.zeros(ids.shape, x.dtype), counted)
    start = clock.start, clock.due, (enter(state), tally), kept
    *_, (state, tally), kept = lax.while_loop(lambda c: c[0] < clock.stop, run_block, start)
    return leave(state), tally, kept


def one_chain(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), tree)


def trial_noise(kernel: Kernel, state: Any) -> Any:
    """One step's noise, to be traced for its shapes."""
    return kernel.draw(streams(jnp.zeros(2, U32), U32(0), U32(0))[0], state)


def trial_step(kernel: Kernel, state: Any) -> tuple[Any, Info]:
    return _checked_step(kernel, state, trial_noise(kernel, state))


def _is_small_part(kernel: Kernel, state: Any, most: int) -> bool:
    """Whether the position is a part of the state as it lies, of at most `most` bytes."""
    traced = jax.make_jaxpr(kernel.position)(state)
    return not traced.eqns and sum(x.size * x.dtype.itemsize for x in traced.out_avals) <= most


def _checked_step(kernel: Kernel, state: Any, noise: Any) -> tuple[Any, Info]:
    moved, info = kernel.apply(state, noise)
    before, after = (
        jax.tree.map(lambda x: f"{jnp.result_type(x)}{list(jnp.shape(x))}", s)
        for s in (state, moved)
    )
    if before != after:
        raise InputError(
            f"A step of {type(kernel).__name__} turns a state of type {before} into {after}. "
            "Give a start of the shape and dtype that the step returns."
        )
    dtypes: tuple[Any, ...] = (U32, U32, jnp.float32)
    counts = (x if x is None else jnp.asarray(x, t) for x, t in zip(info, dtypes, strict=True))
    return moved, Info(*counts)


def _add(tally: Info, info: Info) -> Info:
    return jax.tree.map(lax.add, tally, info)
