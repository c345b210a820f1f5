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


def _riffle(cards, decks, rng):
    """Each shuffle yields its statistic after every step. This one needs no sort."""
    index, rows = np.arange(cards, dtype=np.uint8), cards * np.arange(decks)[:, None]
    deck, place = np.tile(index, (decks, 1)), np.empty((decks, cards), np.uint8)
    while True:
        random_bytes = rng.integers(0, 256, (decks, cards // 8 + 1), np.uint8)
        hands = np.unpackbits(random_bytes, axis=1, count=cards)
        dealt = hands.cumsum(axis=1, dtype=np.uint8)
        top, bottom = index - dealt, cards - dealt[:, -1:] + dealt - 1
        deck = deck.ravel()[rows + (top + hands * (bottom - top))]
        place.ravel()[rows + deck] = index
        yield 1 + (place[:, :-1] > place[:, 1:]).sum(axis=1, dtype=np.uint8)


def _top_to_random(cards, decks, rng):
    index = np.arange(cards, dtype=np.uint8)[:, None]
    place = np.repeat(index, decks, axis=1)
    while True:
        new, on_top = rng.integers(0, cards, decks, np.uint8), (place == 0).view(np.uint8)
        place -= (place <= new).view(np.uint8)
        place += on_top * (new + 1)
        yield cards - ((place[:-1] > place[1:]).view(np.uint8) * index[1:]).max(axis=0)


def _random_transposition(cards, decks, rng):
    index = np.arange(cards, dtype=np.uint8)[:, None]
    deck = np.repeat(index, decks, axis=1)
    flat, columns = deck.ravel(), np.arange(decks)
    while True:
        i, j = rng.integers(0, cards, (2, decks)) * decks + columns
        flat[i], flat[j] = flat[j], flat[i]
        yield (deck == index).sum(axis=0, dtype=np.uint8)


def tv_curve(shuffle: str, law: np.ndarray, steps: int, decks: int) -> np.ndarray:
    """The distance of the shuffle's statistic from `law`, at steps 1 to `steps`."""
    rng, counts, width = generator(), np.zeros((steps, len(law))), min(decks, 8192)
    for _ in range(decks // width):
        statistics = globals()[f"_{shuffle}"](len(law) - 1, width, rng)
        for row, statistic in zip(counts, statistics, strict=False):
            row += np.bincount(statistic, minlength=len(law))
    return np.abs(counts / decks - law).sum(axis=1) / 2
