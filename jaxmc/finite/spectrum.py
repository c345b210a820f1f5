"""Eigenvalues, gaps and autocorrelations."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigs

from jaxmc.errors import InputError, LimitError
from jaxmc.finite.equilibrium import group_inverse
from jaxmc.finite.evolution import square, steps_per_squaring
from jaxmc.finite.matrices import Matrix, as_dense, keep_edges, require_dense
from jaxmc.finite.structure import Structure

SMALL_GAP = 1e-5  # below this, 1 − λ has lost too many digits
MOST_LAGS = 2**25
_NEGLIGIBLE = 1e-12


def eigenvalues(structure: Structure) -> np.ndarray:
    """All eigenvalues, by falling real part."""
    require_dense(structure.size, "The spectrum", "Use .tv(steps, start) to see the decay.")
    if not structure.is_closed.all():  # edges between classes change no eigenvalue
        structure = Structure(keep_edges(structure.graph, structure.inner))
    matrix = as_dense(structure.matrix)
    if not structure.matrix.size or structure.balancing_weights is not None:
        root = np.sqrt(matrix)
        return np.linalg.eigvalsh(root * root.T)[::-1].clip(-1, 1)
    return np.sort(np.linalg.eigvals(matrix))[::-1]


def small_gap(matrix: Matrix, law: np.ndarray) -> complex:
    """1 − λ for the eigenvalue λ nearest to 1, to relative precision however small it is.

    Its reciprocal is the largest eigenvalue of the group inverse of I − K.
    """
    inverse = group_inverse(matrix, law)
    if law.size <= 100:
        values = np.linalg.eigvals(inverse(np.eye(law.size)))
        return 1 / values[np.abs(values).argmax()]
    operator = LinearOperator(matrix.shape, inverse, dtype=float)
    start = np.random.default_rng(0).normal(size=law.size)
    return 1 / eigs(operator, 1, v0=start, tol=1e-12, return_eigenvectors=False)[0]


def standardise(values: np.ndarray, law: np.ndarray) -> np.ndarray:
    """`values` with mean 0 and variance 1 under `law`."""
    values = np.where(law > 0, values - values[law.argmax()], 0)
    if not values.any():
        raise InputError(
            "The observable is constant under the stationary law, so it has no autocorrelation. "
            "Choose one that varies."
        )
    values /= np.abs(values).max()
    values -= law @ values
    return values / np.sqrt(law @ values**2)


def autocorrelation(matrix: Matrix, law: np.ndarray, f: np.ndarray, lags: int | None) -> np.ndarray:
    """ρ_l = ⟨f, Kˡf⟩_π for a standardised f, up to `lags` or until ‖Kˡf‖_π is negligible.

    That norm never rises and bounds every later ρ. The work goes in blocks of m lags: the rows
    (πf)Kʲ for j < m meet the vector Kⁱᵐf, and m doubles whenever the steps so far would have paid
    for a squaring.
    """
    rows, blocks, done, steps = (law * f)[None], [], 0, 0
    while (law @ f**2 > _NEGLIGIBLE**2) if lags is None else (done <= lags):
        if done > MOST_LAGS:
            raise too_many_lags()
        blocks.append(rows @ f)
        done, steps = done + len(rows), steps + 1
        f = matrix @ f
        f -= law @ f
        if steps > 4 * steps_per_squaring(matrix) + 8 and rows.size < 2**20:
            matrix = as_dense(matrix)
            rows, matrix, steps = np.vstack([rows, rows @ matrix]), square(matrix), 0
    correlations = np.concatenate([*blocks, rows[:1] @ f])
    correlations[0] = 1
    if lags is None:  # the last block may have run well past the point of need
        lags = int(np.flatnonzero(np.abs(correlations) > _NEGLIGIBLE / 100)[-1]) + 1
    return correlations[: lags + 1]


def too_many_lags() -> LimitError:
    return LimitError(
        f"The autocorrelations would run past the limit of {MOST_LAGS:,} lags. Ask for fewer with "
        "`lags`, or call .autocorrelation_time, which needs none."
    )
