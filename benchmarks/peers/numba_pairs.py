"""The textbooks' couplings, as parallel Numba loops over pairs."""

from types import SimpleNamespace

import numpy as np
from numba import njit, prange

from benchmarks.peers.numba_loops import compiled

# LLVM inlines these. Numba's own inliner fails on nested ones in a parallel loop.
helper = njit(fastmath=True, forceinline=True)


def loops(size: int) -> SimpleNamespace:
    """`size` is the dimension, deck or side. States of pairs are (pair, 2, ...)."""

    @helper
    def square(x):
        total = 0.0
        for i in range(size):
            total += x[i] * x[i]
        return total

    @helper
    def decide(x, proposal, log_uniform):
        accepted = 2 * log_uniform < square(x) - square(proposal)
        if accepted:
            for i in range(size):
                x[i] = proposal[i]
        return accepted

    @helper
    def walk(x, proposal, scale):
        for i in range(size):
            proposal[i] = x[i] + scale * np.random.standard_normal()
        decide(x, proposal, np.log(np.random.random()))

    @helper
    def walk_both(x, y, u, v, scale):
        """A reflection-maximal step, with room for the proposals. True if the two met."""
        along = gap = 0.0
        for i in range(size):
            v[i] = scale * np.random.standard_normal()
            along, gap = along + v[i] * (x[i] - y[i]), gap + (x[i] - y[i]) ** 2
        coincide = gap == 0 or np.log(np.random.random()) * scale**2 < -along - gap / 2
        shift = 0.0 if coincide else 2 * along / gap
        for i in range(size):
            u[i] = x[i] + v[i]
            v[i] = u[i] if coincide else y[i] + v[i] - shift * (x[i] - y[i])
        log_uniform = np.log(np.random.random())
        return decide(x, u, log_uniform) & decide(y, v, log_uniform) & coincide

    @compiled
    def walks(pairs, steps, scale):
        for pair in prange(len(pairs)):
            u, v = np.empty_like(pairs[pair, 0]), np.empty_like(pairs[pair, 0])
            for _ in range(steps):
                walk_both(pairs[pair, 0], pairs[pair, 1], u, v, scale)
        return pairs

    @compiled
    def walk_meetings(start, pairs, lag, scale):
        times = np.zeros(pairs, np.int64)
        for pair in prange(pairs):
            x, y, u, v = start.copy(), start.copy(), start.copy(), start.copy()
            for _ in range(lag):
                walk(x, u, scale)
            met = (x == y).all()
            while not met:
                met = walk_both(x, y, u, v, scale)
                times[pair] += 1
        return times

    @compiled
    def unbiased_squares(start, pairs, lag, steps, scale):
        """Each pair's estimate of the mean of |x|², over the steps after the lag."""
        totals = np.zeros(pairs)
        for pair in prange(pairs):
            x, y, u, v = start.copy(), start.copy(), start.copy(), start.copy()
            t, met = 0, False
            while t < steps or not met:
                t += 1
                if t <= lag or met:
                    walk(x, u, scale)
                else:
                    met = walk_both(x, y, u, v, scale)
                    lags = min((t - 1) // lag - 1, steps // lag - 1)
                    totals[pair] += lags * (square(x) - square(y))
                totals[pair] += square(x) * (lag < t <= steps)
        return totals / (steps - lag)

    @helper
    def unriffle(deck, old, marks):
        """Cards whose bit in `marks` is 0 go to the top, in order. There is no branch."""
        top, bottom = 0, size
        for i in range(size):
            old[i] = deck[i]
            bottom -= marks >> i & 1
        for card in old:
            mark = marks >> card & 1
            deck[top + mark * (bottom - top)] = card
            top, bottom = top + 1 - mark, bottom + mark

    @helper
    def card_marks():
        return np.int64(np.random.random() * 2.0**size)

    @compiled
    def riffles(pairs, steps):
        """Reversed riffles, which mix as fast, with one mark for a card in both decks."""
        for pair in prange(len(pairs)):
            old = np.empty_like(pairs[pair, 0])
            for _ in range(steps):
                marks = card_marks()
                unriffle(pairs[pair, 0], old, marks)
                unriffle(pairs[pair, 1], old, marks)
        return pairs

    @compiled
    def riffle_meetings(start, pairs, lag):
        times = np.zeros(pairs, np.int64)
        for pair in prange(pairs):
            x, y, old = start.copy(), start.copy(), start.copy()
            for _ in range(lag):
                unriffle(x, old, card_marks())
            while not np.array_equal(x, y):
                marks = card_marks()
                unriffle(x, old, marks)
                unriffle(y, old, marks)
                times[pair] += 1
        return times

    @helper
    def field(spins, i, j):
        last = size - 1
        up, down = i - 1 if i else last, i + 1 if i < last else 0
        left, right = j - 1 if j else last, j + 1 if j < last else 0
        return spins[up, j] + spins[down, j] + spins[i, left] + spins[i, right]

    @compiled
    def lattices(pairs, steps, beta, sweep):
        """The heat bath with one uniform for both. A step is one random site, or all in order."""
        up = 1 / (1 + np.exp(-2 * beta * np.arange(-4, 5)))
        for pair in prange(len(pairs)):
            x, y = pairs[pair, 0], pairs[pair, 1]
            for t in range(steps * size**2 if sweep else steps):
                site = t % size**2 if sweep else np.random.randint(size**2)
                i, j, uniform = site // size, site % size, np.random.random()
                x[i, j] = 2 * (uniform < up[field(x, i, j) + 4]) - 1
                y[i, j] = 2 * (uniform < up[field(y, i, j) + 4]) - 1
        return pairs

    return SimpleNamespace(**locals())
