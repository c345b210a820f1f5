"""A learned statistic: the log odds that a position is from step t and not from stationarity."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.kernels.base import Pytree, static

BINS = 32
FEATURES = 128
_HIDDEN, _BATCH, _UPDATES = 32, 512, 400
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
        z = jnp.nan_to_num((values - self.centre) / self.scale).astype(np.float32)
        z = z * lax.rsqrt(1 + jnp.minimum(jnp.abs(z), 1e6) ** 2 / 64)
        z = z.clip(-8, 8)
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
        return (_features(self.features, *rows) - self.shift[:, None]) * self.gain[:, None]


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
        score = _score(scorer.weights, scorer.inputs(self.encoding(values)).T)
        return jnp.searchsorted(scorer.edges, score, method="compare_all")


class Learner:
    """Fits scorers that tell other values (component, chain) from the `stationary` ones.

    Thousands of candidate features are screened, since a weight on each would add more noise than
    the signal: products of two coordinates and, for integers, their order and their levels.
    """

    def __init__(self, stationary: np.ndarray, seed: int) -> None:
        d, discrete = len(stationary), stationary.dtype.kind != "f"
        is_permutation = discrete and d > 2 and (np.sort(stationary, 0).T == np.arange(d)).all()
        low, centre, high = np.quantile(stationary.astype(float), [0.16, 0.5, 0.84], axis=1)
        scale = np.where(high > low, (high - low) / 2, 1)
        self.encoding = Encoding(centre[:, None], scale[:, None], bool(is_permutation))
        self._rows = _encode(self.encoding, stationary)
        self._candidates = _candidates(stationary, bool(is_permutation))
        self._moments = self._measure(self._rows)
        # A few coordinates are always kept: the network may find what their means do not show.
        self._kept = d if d <= FEATURES // 4 else 0
        self._random = np.random.default_rng(seed)

    def fit(self, values: np.ndarray) -> Scorer:
        rows = _encode(self.encoding, values)
        (mean, variance), (usual, spread) = self._measure(rows), self._moments
        sizes = np.array([values.shape[1], self._rows[0].shape[1]])
        z = np.abs(mean - usual) / np.sqrt(variance / sizes[0] + spread / sizes[1] + 1e-12)
        z[: self._kept] = np.inf
        best = np.resize(np.argsort(-z, kind="stable"), FEATURES)
        used = (z[best] > _TELLING) & (np.arange(FEATURES) < len(z))
        total = (variance + spread) / 2 + (mean - usual) ** 2 / 4 + 1e-12
        shift, gain = (mean + usual)[best] / 2, used / np.sqrt(total[best])
        normal = self._random.standard_normal
        weights = {
            "linear": np.zeros(FEATURES),
            "bias": np.zeros(()),
            "inner": normal((FEATURES, _HIDDEN)) / math.sqrt(max(used.sum(), 1)),
            "offsets": normal(_HIDDEN),
            "outer": np.zeros(_HIDDEN),
        }
        numbers = jax.tree.map(np.float32, (shift, gain, weights))
        batches = [self._random.integers(n, size=(_UPDATES, _BATCH // 2)) for n in sizes]
        scorer, scores = _train(Scorer(self._candidates[best], *numbers), rows, self._rows, batches)
        edges = np.quantile(np.concatenate(scores), np.arange(1, BINS) / BINS)
        return jax.device_get(scorer._replace(edges=edges.astype(np.float32)))

    def _measure(self, rows: tuple[Array, Array]) -> np.ndarray:
        return np.asarray(_moments(self._candidates, *rows), float).T


def _candidates(stationary: np.ndarray, is_permutation: bool) -> np.ndarray:
    """(candidate, 3), the coordinates first. Of many pairs, the nearest in the array are taken."""
    d = len(stationary)
    reach = min(d, _MOST_CANDIDATES // d + 1)
    pairs = [(i, i + gap) for gap in range(1, reach) for i in range(d - gap)]
    singles = [i for i in range(d + _POOLED) if i != d]
    found = [(_PRODUCT, i, j) for j in (d, None) for i in singles for j in [i if j is None else j]]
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


def _features(features: Array, raw: Array, z: Array) -> Array:
    return lax.map(lambda feature: _feature(feature, raw, z), features)


_encode = jax.jit(lambda encoding, values: encoding(values))


@jax.jit
def _moments(features: Array, raw: Array, z: Array) -> Array:
    def of(feature: Array) -> Array:
        x = _feature(feature, raw, z)
        mean = x.mean()
        return jnp.stack([mean, jnp.maximum(x @ x / len(x) - mean**2, 0)])

    return lax.map(of, features)


def _score(weights: dict[str, Array], inputs: Array) -> Array:
    """Logistic regression plus one hidden layer, on inputs (chain, feature)."""
    hidden = jax.nn.relu(inputs @ weights["inner"] + weights["offsets"][None])
    return inputs @ weights["linear"] + hidden @ weights["outer"] + weights["bias"]


@jax.jit
def _train(scorer: Scorer, rows: Any, usual: Any, batches: Any) -> tuple[Scorer, list[Array]]:
    import optax

    inputs = [scorer.inputs(part).T for part in (rows, usual)]
    decayed = {name: name in ("inner", "outer") for name in scorer.weights}
    rate = optax.cosine_decay_schedule(0.02, _UPDATES)
    optimiser = optax.adamw(rate, weight_decay=0.3, mask=decayed)

    def loss(weights: Any, batch: Any) -> Array:
        ours, theirs = (_score(weights, x[i]) for x, i in zip(inputs, batch, strict=True))
        return jnp.mean(jax.nn.softplus(-ours) + jax.nn.softplus(theirs))

    def update(carry: Any, batch: Any) -> tuple[Any, None]:
        weights, state = carry
        changes, state = optimiser.update(jax.grad(loss)(weights, batch), state, weights)
        return (optax.apply_updates(weights, changes), state), None

    (weights, _), _ = lax.scan(update, (scorer.weights, optimiser.init(scorer.weights)), batches)
    return scorer._replace(weights=weights), [_score(weights, x) for x in inputs]
