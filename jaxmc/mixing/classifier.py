"""A learned statistic: the log odds that a position is from step t and not from stationarity."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import special

from jaxmc.kernels.base import Pytree, static

BINS = 32
FEATURES, _IN_ROUND = 192, 64
_HIDDEN, _BATCH, _UPDATES = 16, 256, 300
# With a mean error this small, more features would add nothing to the distance.
_SEPARATED = 0.005
# The most candidates of each kind, and the z-score that one needs.
_MOST_CANDIDATES, _TELLING = 4096, 4.0
_PRODUCT, _ORDER, _LEVEL = range(3)
# Rows after the coordinates: a constant, their mean and their mean square.
_POOLED = 3


class Encoding(Pytree):
    """Turns values (component, chain) into the rows from which features are made."""

    centre: Any
    scale: Any
    is_permutation: bool = static()

    def __call__(self, values: Array) -> tuple[Array, Array]:
        """The raw rows, then standardised ones whose far tails are pulled in."""
        z = jnp.nan_to_num((values - self.centre) / self.scale).clip(-1e6, 1e6).astype(np.float32)
        z = z * lax.rsqrt(1 + z * z / 64)
        size = math.sqrt(len(z))
        pooled = jnp.ones_like(z[0]), z.sum(axis=0) / size, (z * z - 1).sum(axis=0) / size
        rows = [values]
        if self.is_permutation:
            place, chain = (lax.broadcasted_iota(values.dtype, values.shape, i) for i in (0, 1))
            rows.append(jnp.zeros_like(values).at[values, chain].set(place, unique_indices=True))
        return jnp.concatenate(rows), jnp.concatenate([z, jnp.stack(pooled)])


class Scorer(NamedTuple):
    """Chosen features (kind, i, j), their standardisation, a network, and its score's bins."""

    features: Any
    shift: Any
    gain: Any
    weights: Any
    edges: Any = None

    def inputs(self, rows: tuple[Array, Array]) -> Array:
        """(feature, chain). A scaling after the loop would be fused into slower code."""

        def scaled(chosen: tuple[Array, Array, Array]) -> Array:
            return (_feature(chosen[0], *rows) - chosen[1]) * chosen[2]

        return lax.map(scaled, (self.features, self.shift, self.gain))


class LearnedCells(Pytree):
    """Bins of the score, by the last of the stacked `scorers` whose step in `knots` has come."""

    encoding: Encoding
    knots: Any
    scorers: Scorer

    @property
    def size(self) -> int:
        return BINS + 1

    def __call__(self, values: Array, step: Array) -> Array:
        scorer = jax.tree.map(lambda x: x[jnp.sum(self.knots <= step) - 1], self.scorers)
        score = _score(scorer.weights, scorer.inputs(self.encoding(values)))
        cell = jnp.searchsorted(scorer.edges, score, method="compare_all")
        return jnp.where(jnp.isnan(values).any(axis=0), BINS, cell)


class Learner:
    """Fits scorers that tell other values (component, chain) from the `stationary` ones.

    The candidate features are products of two coordinates and, for integers, their order and their
    levels. A weight on each of these thousands would add more noise than signal. So each round
    takes the few that best explain the errors of the fit so far.
    """

    def __init__(self, stationary: np.ndarray) -> None:
        d, discrete = len(stationary), stationary.dtype.kind != "f"
        is_permutation = discrete and d > 2 and (np.arange(d) == np.sort(stationary, 0).T).all()
        low, centre, high = np.quantile(stationary[:, :1024].astype(float), [0.16, 0.5, 0.84], 1)
        scale = np.where(high > low, (high - low) / 2, 1)
        self.encoding = Encoding(centre[:, None], scale[:, None], bool(is_permutation))
        self._rows = _encode(self.encoding, stationary)
        self._candidates = _candidates(stationary, bool(is_permutation))
        self._usual = self._measure(self._rows, 0, 1)
        # A few coordinates are always taken: the network may find what their means do not show.
        self._always = list(range(d if d <= _IN_ROUND // 2 else 0))

    def fit(self, values: np.ndarray, random: np.random.Generator) -> Scorer:
        """Threads may call this at once."""
        rows = _encode(self.encoding, values), self._rows
        sizes = np.array([[raw.shape[1]] for raw, _ in rows])
        means, variances = np.stack([self._measure(rows[0], 0, 1), self._usual], axis=1)
        shift, sd = means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0) + 1e-12)
        chosen = self._always + _telling(means, variances / sizes, self._always)
        while True:
            scorer, scores = self._train(chosen, shift, sd, rows, random)
            # A position's error is the probability that it is given of the wrong class.
            errors = special.expit(-scores[0]), special.expit(scores[1])
            if len(chosen) + _IN_ROUND > FEATURES or max(map(np.mean, errors)) < _SEPARATED:
                break
            weighted = [
                self._measure(r, shift, e / e.mean()) for r, e in zip(rows, errors, strict=True)
            ]
            means, variances = np.stack(weighted, axis=1)
            if not (more := _telling(means, variances / sizes, chosen)):
                break
            chosen += more
        edges = np.quantile(np.concatenate(scores), np.arange(1, BINS) / BINS)
        # Edges that tie on an atom, such as the start, part to give it a bin of its own.
        edges = np.sort(edges + np.resize([-1e-3, 1e-3], len(edges)))
        return scorer._replace(edges=edges.astype(np.float32))

    def _measure(self, rows: tuple[Array, Array], shift: Any, weights: Any) -> np.ndarray:
        """The mean and variance (2, candidate) of each feature, shifted and weighted."""
        shift = np.full(len(self._candidates), shift, np.float32)
        weights = np.full(rows[0].shape[1], weights, np.float32)
        return np.asarray(_moments(self._candidates, shift, weights, *rows), float).T

    def _train(
        self, chosen: list[int], shift: np.ndarray, sd: np.ndarray, rows: Any, random: Any
    ) -> tuple[Scorer, list[np.ndarray]]:
        slots, normal = np.resize([*chosen, 0], FEATURES), random.standard_normal
        weights = {
            "linear": np.zeros(FEATURES),
            "bias": np.zeros(()),
            "inner": normal((FEATURES, _HIDDEN)) / math.sqrt(len(chosen) + 1),
            "offsets": normal(_HIDDEN),
            "outer": np.zeros(_HIDDEN),
        }
        gain = (np.arange(FEATURES) < len(chosen)) / sd[slots]
        numbers = jax.tree.map(np.float32, (shift[slots], gain, weights))
        batches = [random.integers(raw.shape[1], size=(_UPDATES, _BATCH)) for raw, _ in rows]
        return jax.device_get(_descend(Scorer(self._candidates[slots], *numbers), rows, batches))


def _telling(means: np.ndarray, variances: np.ndarray, taken: list[int]) -> list[int]:
    """The new candidates whose two means (2, candidate) differ most surely."""
    z = np.abs(means[0] - means[1]) / np.sqrt(variances.sum(axis=0) + 1e-12)
    z[taken] = 0
    best = np.argsort(-z, kind="stable")[:_IN_ROUND]
    return best[z[best] > _TELLING].tolist()


def _candidates(stationary: np.ndarray, is_permutation: bool) -> np.ndarray:
    """(candidate, 3), the coordinates first. Of many pairs, the nearest in the array are taken."""
    d = len(stationary)
    reach = min(d, _MOST_CANDIDATES // d + 1)
    pairs = [(i, i + gap) for gap in range(1, reach) for i in range(d - gap)]
    singles = [i for i in range(d + _POOLED) if i != d]
    found = [(_PRODUCT, i, d) for i in singles] + [(_PRODUCT, i, i) for i in singles]
    found += [(_PRODUCT, i, j) for i, j in pairs]
    if stationary.dtype.kind != "f":
        levels = np.unique(stationary).astype(int)
        if len(levels) > 2:
            found += [(_ORDER, i, j) for i, j in pairs]
        if is_permutation:
            found += [(_ORDER, d + i, d + j) for i, j in pairs]
        if 2 < len(levels) <= _MOST_CANDIDATES // d:
            found += [(_LEVEL, i, level) for i in range(d) for level in levels]
        elif is_permutation:
            found += [(_LEVEL, i, i) for i in range(d)]
    return np.array(found).astype(np.int32)


def _feature(feature: Array, raw: Array, z: Array) -> Array:
    kind, i, j = feature
    forms = (
        lambda: z[i] * z[j],
        lambda: (raw[i] < raw[j]).astype(np.float32),
        lambda: (raw[i] == j).astype(np.float32),
    )
    return lax.switch(kind, forms)


_encode = jax.jit(lambda encoding, values: encoding(values))


@jax.jit
def _moments(features: Array, shifts: Array, weights: Array, raw: Array, z: Array) -> Array:
    def of(candidate: tuple[Array, Array]) -> Array:
        x = (_feature(candidate[0], raw, z) - candidate[1]) * weights
        mean = x.mean()
        return jnp.stack([mean, jnp.maximum(x @ x / len(x) - mean**2, 0)])

    return lax.map(of, (features, shifts))


def _score(weights: dict[str, Array], inputs: Array) -> Array:
    """Logistic regression plus one hidden layer, on inputs (feature, chain)."""
    hidden = jax.nn.relu(weights["inner"].T @ inputs + weights["offsets"][:, None])
    return weights["linear"] @ inputs + weights["outer"] @ hidden + weights["bias"]


@jax.jit
def _descend(scorer: Scorer, rows: Any, batches: Any) -> tuple[Scorer, list[Array]]:
    import optax

    inputs = [scorer.inputs(part) for part in rows]
    by_chain = [x.T for x in inputs]
    decayed = {name: name in ("inner", "outer") for name in scorer.weights}
    rate = optax.cosine_decay_schedule(0.02, _UPDATES)
    optimiser = optax.adamw(rate, weight_decay=0.3, mask=decayed)

    def loss(weights: Any, batch: Any) -> Array:
        ours, theirs = (_score(weights, x[i].T) for x, i in zip(by_chain, batch, strict=True))
        return jnp.mean(jax.nn.softplus(-ours) + jax.nn.softplus(theirs))

    def update(carry: Any, batch: Any) -> tuple[Any, None]:
        weights, state = carry
        changes, state = optimiser.update(jax.grad(loss)(weights, batch), state, weights)
        return (optax.apply_updates(weights, changes), state), None

    (weights, _), _ = lax.scan(update, (scorer.weights, optimiser.init(scorer.weights)), batches)
    return scorer._replace(weights=weights), [_score(weights, x) for x in inputs]
