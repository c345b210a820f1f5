"""The exact matrix of a small kernel, from its `apply` on every state and every outcome.

Beside `Kernel.outcomes`, a kernel may have:

- `state_count`: how many positions there are, so that too many are refused before any work;
- `all_positions()`: every position (position, ...), reachable from a start or not;
- `stages`: kernels that make up its step in turn, and have fewer outcomes than the whole.
"""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxmc.engine import starts
from jaxmc.errors import InputError, LimitError
from jaxmc.finite.kernel import FiniteKernel
from jaxmc.finite.matrices import MOST_DENSE, Matrix, as_dense, as_sparse, require_dense
from jaxmc.finite.states import row_labels
from jaxmc.kernels.base import Kernel, as_kernel
from jaxmc.kernels.combinators import Combination, Mixture

MOST_STATES = 2**16
# Steps are states times outcomes, and each step makes all the numbers of a position.
MOST_STEPS, MOST_NUMBERS = 2**25, 2**27
_BATCH = 2**13


def exact_matrix(kernel: Any, start: Any) -> tuple[Matrix, Any]:
    """The float64 matrix on the states that `start` leads to, and their labels in rising order."""
    kernel = as_kernel(kernel)
    stages = list(_stages(kernel))
    if all(isinstance(stage, FiniteKernel) for stage in stages):
        matrices = {stage: as_sparse(stage.chain.matrix) for stage in stages}
        return _combined(kernel, matrices, stages[0].size), kernel.labels
    with jax.enable_x64(True):
        outcomes = {stage: stage.outcomes() for stage in stages}
        space = Space(first_position(kernel, start))
        for stage in stages:
            if hasattr(stage, "all_positions"):
                space.numbers(stage.all_positions())
        roots = len(space)
        matrices = _explore(space, outcomes)
    matrix = _combined(kernel, matrices, len(space))
    # A cycle's stages may pass through states that its whole step never ends in.
    kept = np.arange(len(space))
    if roots == 1:
        kept = csgraph.breadth_first_order(as_sparse(matrix), 0, return_predecessors=False)
    positions = space.positions(0, len(space))
    kept = kept[np.lexsort(positions[kept].reshape(len(kept), -1).T[::-1])]
    return matrix[kept][:, kept], row_labels(positions[kept])


class Space:
    """Numbers positions in the order in which they are met."""

    def __init__(self, first: np.ndarray) -> None:
        self._first, self._keys = first, list[bytes]()
        self._numbers = collections.defaultdict[bytes, int](itertools.count().__next__)
        self.numbers(first)

    def __len__(self) -> int:
        return len(self._keys)

    def positions(self, start: int, stop: int) -> np.ndarray:
        flat = np.frombuffer(b"".join(self._keys[start:stop]), self._first.dtype)
        return flat.reshape(-1, *self._first.shape)

    def numbers(self, positions: Any) -> np.ndarray:
        rows = np.ascontiguousarray(positions, self._first.dtype).reshape(-1, self._first.size)
        keys = rows.view(f"V{self._first.nbytes}").ravel().tolist()
        numbers = np.fromiter(map(self._numbers.__getitem__, keys), np.int32, len(keys))
        newest = itertools.islice(reversed(self._numbers), len(self._numbers) - len(self))
        self._keys += reversed(list(newest))
        _require(len(self))
        return numbers


def parts(kernel: Any) -> list[Any]:
    """The kernels inside that are not combinations."""
    if isinstance(kernel, Combination):
        return [part for inner in kernel.kernels for part in parts(inner)]
    return [kernel]


def _stages(kernel: Kernel) -> Iterator[Any]:
    """The parts, each split as far as it can be. One with too many states is refused here."""
    for part in parts(kernel):
        _require(states := getattr(part, "state_count", 0))
        if hasattr(type(part), "stages"):
            require_dense(states, "The exact law of a sweep", "Use a smaller model.")
        yield from getattr(part, "stages", [part])


def first_position(kernel: Kernel, start: Any) -> np.ndarray:
    """`start` or the default, checked. Of a random start, one value."""
    start, _ = starts.resolve(kernel, start, 1)
    position = kernel.cast(start(jax.random.key(0)) if callable(start) else start)
    if not hasattr(position, "dtype") or position.dtype.kind not in "biu":
        raise InputError("An exact matrix needs a start that is one array of integers.")
    for reason, holds in _faults(kernel, position).items():
        if holds:
            raise InputError(f"The chain cannot start there: {reason}. Give another start.")
    return np.asarray(position)


_faults = jax.jit(lambda kernel, position: kernel.faults(position))


def _explore(space: Space, outcomes: dict[Kernel, tuple[Any, Any]]) -> dict[Kernel, Matrix]:
    """Each kernel's matrix, on all the states that any of them leads to."""
    counts = [len(chances) for _, chances in outcomes.values()]
    batch, done = min(max(_BATCH // max(counts), 1), 256), 0
    targets: dict[Kernel, list[np.ndarray]] = {kernel: [] for kernel in outcomes}
    while done < len(space):
        positions = space.positions(done, done + batch)
        _require(len(space), sum(counts), positions[0].size)
        padded = np.resize(positions, (batch, *positions.shape[1:]))
        for kernel, (noise, chances) in outcomes.items():
            moved = np.asarray(_successors(kernel, padded, noise))[: len(positions)]
            targets[kernel].append(space.numbers(moved[:, np.asarray(chances) > 0]))
        done += len(positions)
    return {k: _matrix(np.concatenate(targets[k]), outcomes[k][1], done) for k in outcomes}


@jax.jit
def _successors(kernel: Kernel, positions: Any, noises: Any) -> Any:
    def step(position: Any, noise: Any) -> Any:
        return kernel.position(kernel.apply(kernel.init(position), noise)[0])

    return jax.vmap(jax.vmap(step, (None, 0)), (0, None))(positions, noises)


def _matrix(targets: np.ndarray, chances: Any, size: int) -> Matrix:
    chances = np.extract(np.asarray(chances) > 0, chances).astype(float)
    firsts = np.arange(size + 1) * len(chances)
    matrix = sparse.csr_array((np.tile(chances, size), targets, firsts), shape=(size, size))
    matrix.sum_duplicates()
    return matrix


def _combined(kernel: Kernel, matrices: dict[Any, Matrix], size: int) -> Matrix:
    if kernel in matrices:
        return matrices[kernel]
    inner = kernel.kernels if isinstance(kernel, Combination) else getattr(kernel, "stages", ())
    terms = [_combined(part, matrices, size) for part in inner]
    if isinstance(kernel, Mixture):
        terms.append(sparse.eye_array(size, format="csr"))
        return sum(weight * term for weight, term in zip(kernel.weights, terms, strict=False))
    return functools.reduce(_product, terms)


def _product(left: Matrix, right: Matrix) -> Matrix:
    size = left.shape[0]
    if size > MOST_DENSE:
        entries = int(np.diff(right.indptr)[left.indices].sum())
        if entries > MOST_DENSE**2:
            raise LimitError(
                f"The steps of this cycle on {size:,} states multiply to {entries:,} terms, past "
                f"the limit of {MOST_DENSE**2:,}. Use a model of at most {MOST_DENSE:,} states."
            )
        return left @ right
    is_full = sparse.issparse(right) and right.nnz > size**2 / 32
    return as_dense(left) @ (as_dense(right) if is_full else right)


def _require(states: int, outcomes: int = 1, length: int = 1) -> None:
    if states > MOST_STATES or states * outcomes > min(MOST_STEPS, MOST_NUMBERS // length):
        raise LimitError(
            f"An exact matrix is limited to {MOST_STATES:,} states, {MOST_STEPS:,} steps (states "
            f"times outcomes of the noise) and {MOST_NUMBERS:,} numbers in their results; this "
            "kernel has more. Use a smaller model, simulate it with mc.mixing.tv_curve, or bound "
            "it with mc.coupling.tv_upper_bound."
        )
