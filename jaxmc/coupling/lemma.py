"""The coupling lemma: P(X ≠ Y) ≥ ‖p − q‖_TV for every coupling, with equality for the best one."""

from typing import Any

import numpy as np

from jaxmc.errors import InputError
from jaxmc.finite.matrices import require_dense
from jaxmc.finite.states import as_law


def tv_distance(p: Any, q: Any) -> float:
    """‖p − q‖_TV = ½ Σ |p(x) − q(x)|, for two laws of shape (states,).

    >>> round(tv_distance([0.2, 0.5, 0.3], [0.3, 0.4, 0.3]), 12)
    0.1
    """
    p, q = _laws(p, q)
    return min(float(np.abs(p - q).sum() / 2), 1.0)


def optimal(p: Any, q: Any) -> np.ndarray:
    """The joint table P(X = x, Y = y) of a coupling with P(X ≠ Y) = ‖p − q‖_TV: (states, states).

    The diagonal is min(p, q); what is left of p and of q is paired independently (Levin and Peres,
    *Markov Chains and Mixing Times*, 2017, Proposition 4.7).

    >>> optimal([0.2, 0.5, 0.3], [0.3, 0.4, 0.3])
    array([[0.2, 0. , 0. ],
           [0.1, 0.4, 0. ],
           [0. , 0. , 0.3]])
    """
    p, q = _laws(p, q)
    shared = np.minimum(p, q)
    table = _outer(p - shared, (q - shared) / ((q - shared).sum() or 1))
    np.fill_diagonal(table, shared)
    return table


def independent(p: Any, q: Any) -> np.ndarray:
    """The joint table p(x)q(y): (states, states). Its trace is P(X = Y).

    >>> round(float(independent([0.2, 0.5, 0.3], [0.3, 0.4, 0.3]).trace()), 12)
    0.35
    """
    return _outer(*_laws(p, q))


def _outer(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    require_dense(p.size, "A joint table", "tv_distance needs none.")
    return np.outer(p, q)


def _laws(p: Any, q: Any) -> tuple[np.ndarray, np.ndarray]:
    p, q = as_law("p", p), as_law("q", q)
    if p.size != q.size:
        raise InputError(
            f"p has {p.size} states and q has {q.size}. Give both laws over the same states, "
            "with zeros where needed."
        )
    return p, q
