"""Vectorised NumPy over chains, in float32, with its fastest generator."""

import numpy as np


def generator() -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(0))


def _density(x: np.ndarray) -> np.ndarray:
    return -0.5 * np.einsum("dn,dn->n", x, x)


def _decide(x, value, proposal, log_uniform):
    proposed = _density(proposal)
    accepted = log_uniform < proposed - value
    return np.where(accepted, proposal, x), np.where(accepted, proposed, value), accepted


def gaussian_walk(points: np.ndarray, steps: int, scale: float, rng=None) -> np.ndarray:
    rng, x = rng or generator(), np.ascontiguousarray(points.T, np.float32)
    value = _density(x)
    for _ in range(steps):
        proposal = x + scale * rng.standard_normal(x.shape, np.float32)
        x, value, _ = _decide(x, value, proposal, -rng.standard_exponential(len(value), np.float32))
    return x.T


def meeting_times(start: np.ndarray, scale: float, pairs: int, lag: int) -> np.ndarray:
    """Reflection-maximal Gaussian walks. Pairs leave the batch as they meet."""
    rng, starts = generator(), np.tile(start.astype(np.float32), (pairs, 1))
    x, y = gaussian_walk(starts, lag, scale, rng).T, starts.T.copy()
    at_x, at_y, apart = _density(x), _density(y), (x != y).any(axis=0)
    times, waiting, step = np.zeros(pairs, int), np.arange(pairs), 0
    while count := np.count_nonzero(apart):
        if count < 0.9 * len(waiting):
            arrays = x, y, at_x, at_y, waiting, apart
            x, y, at_x, at_y, waiting, apart = (a.compress(apart, axis=-1) for a in arrays)
        step += 1
        jump, gap = scale * rng.standard_normal(x.shape, np.float32), x - y
        log_uniform, log_coin = -rng.standard_exponential((2, len(waiting)), np.float32)
        along, square = np.einsum("dn,dn->n", jump, gap), np.einsum("dn,dn->n", gap, gap)
        coincide = log_coin * scale**2 < -along - square / 2
        shift = np.where(coincide, -1, 2 * along / np.maximum(square, 1e-30))
        x, at_x, first = _decide(x, at_x, x + jump, log_uniform)
        y, at_y, second = _decide(y, at_y, y + jump - shift * gap, log_uniform)
        met = coincide & first & second & apart
        times[waiting[met]] = step
        apart &= ~met
    return times


def _riffle(place, rng):
    """`place` is (card, deck). Sorting the hands sends each old place to its new one."""
    hands = rng.integers(0, 2, place.shape[::-1], np.uint8)
    moves = np.argsort(hands, axis=1, kind="stable").astype(place.dtype)
    place = np.take_along_axis(moves.T, place, axis=0)
    return place, 1 + (place[:-1] > place[1:]).sum(axis=0, dtype=place.dtype)


def _top_to_random(place, rng):
    new = rng.integers(0, len(place), place.shape[1], place.dtype)
    place = place - (place <= new) + (place == 0) * (new + 1)
    cards = np.arange(1, len(place), dtype=place.dtype)[:, None]
    return place, len(place) - ((place[:-1] > place[1:]) * cards).max(axis=0)


def _random_transposition(place, rng):
    (i, j), decks = rng.integers(0, len(place), (2, place.shape[1])), np.arange(place.shape[1])
    place[i, decks], place[j, decks] = place[j, decks], place[i, decks]
    home = np.arange(len(place), dtype=place.dtype)[:, None]
    return place, (place == home).sum(axis=0, dtype=place.dtype)


def tv_curve(shuffle: str, law: np.ndarray, steps: int, decks: int) -> np.ndarray:
    """The distance of the shuffle's statistic from `law`, at steps 1 to `steps`."""
    step, rng, cards = globals()[f"_{shuffle}"], generator(), len(law) - 1
    counts, width = np.zeros((steps, cards + 1)), min(decks, 8192)
    for _ in range(decks // width):
        place = np.repeat(np.arange(cards, dtype=np.min_scalar_type(cards))[:, None], width, 1)
        for t in range(steps):
            place, statistic = step(place, rng)
            counts[t] += np.bincount(statistic, minlength=cards + 1)
    return np.abs(counts / decks - law).sum(axis=1) / 2
