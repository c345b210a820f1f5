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


def _riffled(cards, decks, rng):
    """The decks and each card's place, after every riffle. It needs no sort."""
    index, rows = np.arange(cards, dtype=np.uint8), cards * np.arange(decks)[:, None]
    deck, place = np.tile(index, (decks, 1)), np.empty((decks, cards), np.uint8)
    while True:
        random_bytes = rng.integers(0, 256, (decks, cards // 8 + 1), np.uint8)
        hands = np.unpackbits(random_bytes, axis=1, count=cards)
        dealt = hands.cumsum(axis=1, dtype=np.uint8)
        top, bottom = index - dealt, cards - dealt[:, -1:] + dealt - 1
        deck = deck.ravel()[rows + (top + hands * (bottom - top))]
        place.ravel()[rows + deck] = index
        yield deck, place


def _riffle(cards, decks, rng):
    """Each shuffle yields its statistic after every step."""
    for _, place in _riffled(cards, decks, rng):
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


def learned_riffle_curve(cards: int, steps: int, pupils: int, decks: int) -> np.ndarray:
    """At steps 1 to `steps`, the distance that a linear discriminant shows on fresh decks.

    It is fitted on `pupils` decks, to the 192 most telling orders of two cards or two places.
    """
    rng, (i, j) = generator(), np.triu_indices(cards, 1)
    i, j = np.append(i, i + cards), np.append(j, j + cards)
    uniform = rng.permuted(np.tile(np.arange(cards, dtype=np.uint8), (pupils + decks, 1)), axis=1)
    usual, curve = np.hstack([uniform, uniform.argsort().astype(np.uint8)]).T.copy(), []
    for _, both in zip(range(steps), _riffled(cards, pupils + decks, rng), strict=False):
        rows = np.hstack(both).T.copy()
        counts = [
            np.count_nonzero(rows[a, :pupils] < rows[b, :pupils]) for a, b in zip(i, j, strict=True)
        ]
        best = np.argsort(np.abs(np.array(counts) - pupils / 2))[-192:]
        ours, theirs = ((x[i[best]] < x[j[best]]) - np.float32(0.5) for x in (rows, usual))
        spread = sum(x[:, :pupils] @ x[:, :pupils].T for x in (ours, theirs))
        weights = np.linalg.solve(spread + np.eye(192, dtype="f"), ours[:, :pupils].sum(axis=1))
        scores = weights @ ours, weights @ theirs
        cut = scores[0][:pupils].mean() / 2
        curve.append(np.mean(scores[0][pupils:] > cut) - np.mean(scores[1][pupils:] > cut))
    return np.array(curve)


def random_to_top_meetings(cards: int, pairs: int) -> np.ndarray:
    """Two decks that lift the same card are equal once every card has been lifted."""
    return generator().geometric(np.arange(1, cards + 1) / cards, (pairs, cards)).sum(axis=1)


def mean_distance(points: int, chains: int, steps: int, thin: int) -> float:
    """Between normal points in the plane, from a walk whose first quarter is dropped."""
    rng, scale, (i, j) = generator(), 2.38 / (2 * points) ** 0.5, np.triu_indices(points, 1)
    x, means = gaussian_walk(np.zeros((chains, 2 * points)), steps // 4, scale, rng), []
    for _ in range(steps * 3 // 4 // thin):
        x = gaussian_walk(x, thin, scale, rng)
        dx, dy = (axis[i] - axis[j] for axis in x.T.reshape(2, points, -1))
        means.append(np.sqrt(dx * dx + dy * dy).mean())
    return np.mean(means)


def thinning_gain(rho: float, theta: float, k: int, chains: int, kept: int) -> float:
    """Eff(k), from the plain and the thinned mean of each stationary AR(1) path."""
    rng, means = generator(), []
    for _ in range(chains // 4096):
        x, sums = rng.standard_normal(4096, np.float32), np.zeros((2, 4096), np.float32)
        for _ in range(kept):
            path = rng.standard_normal((k, 4096), np.float32) * (1 - rho**2) ** 0.5
            for row in path:
                x = np.add(row, rho * x, out=row)
            sums += path.mean(axis=0), x
        means.append(sums)
    plain, thinned = np.hstack(means).var(axis=1)
    return plain / thinned * k * (1 + theta) / (k + theta)
