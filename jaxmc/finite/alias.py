"""Walker's alias tables, built for many rows at once in exact integer arithmetic.

A row of 2ᵇ cells shares 2⁶² units of probability. A cell is two words: the first holds the top
32 − b bits of the cell's threshold above the b bits of its alias, and the second holds the rest
of the threshold.
"""

import numpy as np
from scipy import sparse

UNIT_BITS = 62
# Rows are built in groups of about this many cells, which stay in the cache.
_GROUP = 2**15


def dense_cells(matrix: np.ndarray) -> np.ndarray:
    """The cells of every row, one row after another: (cell, 2)."""
    size = len(matrix)
    bits = (size - 1).bit_length()
    cells = np.empty((size, 2**bits, 2), np.uint32)
    for rows in _groups(np.arange(size), bits):
        cells[rows] = _cells(np.pad(matrix[rows], ((0, 0), (0, 2**bits - size))))
    return cells.reshape(-1, 2)


def sparse_cells(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's first cell and b, the cells, and the state that each cell stands for."""
    degrees = np.diff(matrix.indptr)
    row_bits = np.frexp(degrees - 1)[1].astype(np.int64)
    firsts = np.cumsum(1 << row_bits) - (1 << row_bits)
    # The room depends on the number of entries alone, so that their places compile nothing.
    cells, targets = np.zeros((2 * matrix.nnz, 2), np.uint32), np.zeros(2 * matrix.nnz, np.int32)
    for bits in np.flatnonzero(np.bincount(row_bits)).tolist():
        column = np.arange(2**bits)
        for rows in _groups(np.flatnonzero(row_bits == bits), bits):
            entries, places = matrix.indptr[rows, None] + column, firsts[rows, None] + column
            is_stored = column < degrees[rows, None]
            cells[places] = _cells(matrix.data.take(entries, mode="clip") * is_stored)
            targets[places] = matrix.indices.take(entries, mode="clip")
    return np.stack([firsts, row_bits], axis=1).astype(np.uint32), cells, targets


def _groups(rows: np.ndarray, bits: int) -> list[np.ndarray]:
    step = max(_GROUP >> bits, 1)
    return np.split(rows, range(step, len(rows), step))


def _cells(laws: np.ndarray) -> np.ndarray:
    """(row, column) probabilities to (row, column, 2) words.

    Heavy columns fill the light ones from left to right, and each makes up what it overspends
    from the next, so prefix sums decide every alias (Hübschle-Schneider and Sanders 2022).
    """
    count, width = laws.shape
    bits = width.bit_length() - 1
    full, base = 2 ** (UNIT_BITS - bits), width * np.arange(count)[:, None]
    units = np.rint(laws * 2.0**UNIT_BITS).astype(np.int64)
    units[np.arange(count), units.argmax(axis=1)] += 2**UNIT_BITS - units.sum(axis=1)
    is_heavy, lack = units > full, np.maximum(full - units, 0)
    lacking, spare = lack.cumsum(axis=1), (units - full + lack).cumsum(axis=1)
    alias = _first_above(spare, np.where(is_heavy, spare, lacking - lack)) - base
    overspent = lacking.take(_first_above(lacking, spare - 1)) - spare
    threshold = np.where(is_heavy, full - overspent, units)
    # A full cell's threshold needs one bit too many, so the cell is its own alias instead.
    alias = np.where(threshold == full, np.arange(width), alias)
    threshold = (threshold % full).astype(np.uint64) << np.uint64(64 - UNIT_BITS)
    high = threshold >> np.uint64(32) << np.uint64(bits) | alias.astype(np.uint64)
    return np.stack([high.astype(np.uint32), threshold.astype(np.uint32)], axis=-1)


def _first_above(rising: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the flat index of the first larger entry in its row, or else of the last."""
    count, width = rising.shape
    found = np.repeat(width * np.arange(count), width).reshape(count, width)
    while width := width // 2:
        found += width * (rising.ravel()[width - 1 :].take(found) <= values)
    return found
