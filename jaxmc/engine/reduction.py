"""Reducers at work: one for each observed array, with a carry for each block."""

from collections.abc import Sequence
from typing import Any

import jax

from jaxmc.engine.chains import Chains, Chunk
from jaxmc.reducers.base import Reducer


class Reduction:
    """`carries`, if given, are merged ones from `export`, and are left as they were."""

    def __init__(
        self, chains: Chains, reducers: Sequence[Reducer], carries: Sequence[Any] | None = None
    ) -> None:
        self._reducers, self._layout = reducers, chains.layout
        shapes = [(*x.shape, self._layout.width) for x in jax.tree.leaves(chains.value_shapes)]
        self._carries = [
            [reducer.init(shape) for reducer, shape in zip(reducers, shapes, strict=True)]
            if carries is None
            else self._layout.cut(list(carries), block)
            for block in range(len(self._layout.blocks))
        ]

    def absorb(self, chunk: Chunk) -> None:
        """Blocks have their own carries, so threads may call this at once."""
        parts = zip(
            self._reducers, self._carries[chunk.block], jax.tree.leaves(chunk.values), strict=True
        )
        carries = [r.update(carry, values, chunk.first, chunk.count) for r, carry, values in parts]
        # The next segment writes over the values.
        self._carries[chunk.block] = jax.block_until_ready(carries)

    def export(self) -> list[Any]:
        """Each reducer's carry, merged over all chains, in NumPy."""
        return self._layout.gather(self._carries)
