"""Parallel Numba loops over chains. Each changes its first argument in place and returns it."""

from types import SimpleNamespace

import numpy as np
from numba import njit, prange, uint64

compiled = njit(parallel=True, fastmath=True)


def loops(size: int) -> SimpleNamespace:
    """The dimension, deck or side is a constant here, which makes some loops twice as fast."""

    @njit(inline="always")
    def walk(x, y, current, scale):
        """One step of x, with y as room for the proposal. It returns the new log density."""
        proposed = 0.0
        for i in range(size):
            y[i] = x[i] + scale * np.random.standard_normal()
            proposed -= 0.5 * y[i] * y[i]
        if np.log(np.random.random()) < proposed - current:
            current = proposed
            for i in range(size):
                x[i] = y[i]
        return current

    @compiled
    def gaussian_walk(points, steps, scale):
        for chain in prange(len(points)):
            x, y = points[chain], np.empty_like(points[chain])
            current = -0.5 * np.sum(x * x)
            for _ in range(steps):
                current = walk(x, y, current, scale)
        return points

    @compiled
    def mixed_walks(points, steps, scale, other):
        """A lazy walk, or two walks in turn. Only the chosen one is paid for."""
        for chain in prange(len(points)):
            x, y = points[chain], np.empty_like(points[chain])
            current = -0.5 * np.sum(x * x)
            for _ in range(steps):
                choice = np.random.random()
                if choice > 0.25:
                    current = walk(x, y, current, scale)
                if choice > 0.5:
                    current = walk(x, y, current, other)
        return points

    @compiled
    def random_transposition(decks, steps):
        for chain in prange(len(decks)):
            deck = decks[chain]
            for _ in range(steps):
                i, j = np.random.randint(size), np.random.randint(size)
                deck[i], deck[j] = deck[j], deck[i]
        return decks

    @compiled
    def top_to_random(decks, steps):
        for chain in prange(len(decks)):
            deck = decks[chain]
            for _ in range(steps):
                place, top = np.random.randint(size), deck[0]
                for i in range(place):
                    deck[i] = deck[i + 1]
                deck[place] = top
        return decks

    @compiled
    def riffle(decks, steps):
        """Random bits name the hands, 52 to a draw, and the dealing has no branch."""
        for chain in prange(len(decks)):
            deck, old, hands = decks[chain], np.empty_like(decks[chain]), np.empty(size, np.int64)
            for _ in range(steps):
                top, bottom = 0, size
                for first in range(0, size, 52):
                    bits = np.int64(np.random.random() * 2.0**52)
                    for i in range(first, min(first + 52, size)):
                        hand = bits >> (i - first) & 1
                        hands[i], old[i] = hand, deck[i]
                        bottom -= hand
                for i in range(size):
                    deck[i] = old[top + hands[i] * (bottom - top)]
                    top, bottom = top + 1 - hands[i], bottom + hands[i]
        return decks

    @njit(inline="always")
    def alignment(spins, i, j):
        last = size - 1
        up, down = i - 1 if i else last, i + 1 if i < last else 0
        left, right = j - 1 if j else last, j + 1 if j < last else 0
        return spins[i, j] * (spins[up, j] + spins[down, j] + spins[i, left] + spins[i, right])

    @compiled
    def ising(lattices, tries, beta, sweep):
        """Metropolis on sites in reading order, or at random."""
        accept = np.exp(-2 * beta * np.arange(5))
        for chain in prange(len(lattices)):
            spins, i, j = lattices[chain], 0, 0
            for _ in range(tries):
                if not sweep:
                    i, j = np.random.randint(size), np.random.randint(size)
                elif j + 1 < size:
                    j += 1
                else:
                    i, j = i + 1 if i + 1 < size else 0, 0
                cost = alignment(spins, i, j)
                if cost <= 0 or np.random.random() < accept[cost]:
                    spins[i, j] = -spins[i, j]
        return lattices

    @compiled
    def autoregression(points, steps, rho):
        spread = np.sqrt(1 - rho**2)
        for chain in prange(len(points)):
            x = points[chain, 0]
            for _ in range(steps):
                x = rho * x + spread * np.random.standard_normal()
            points[chain, 0] = x
        return points

    @compiled
    def gibbs(points, steps, rho):
        spread = np.sqrt(1 - rho**2)
        for chain in prange(len(points)):
            x, y = points[chain]
            for _ in range(steps):
                x = rho * y + spread * np.random.standard_normal()
                y = rho * x + spread * np.random.standard_normal()
            points[chain, 0], points[chain, 1] = x, y
        return points

    @compiled
    def flips(spins, steps, field):
        accept = np.exp(-2 * field)
        for chain in prange(len(spins)):
            for _ in range(steps):
                site = np.random.randint(size)
                if spins[chain, site] < 0 or np.random.random() < accept:
                    spins[chain, site] *= -1
        return spins

    @njit(inline="always")
    def overlap(dx, dy, inverse_area):
        dx, dy = dx - np.rint(dx), dy - np.rint(dy)
        return max(np.float32(1) - (dx * dx + dy * dy) * inverse_area, np.float32(0)) ** 2

    @compiled
    def particles(positions, steps, beta, diameter):
        """Only the moved particle's pairs are summed."""
        unit = np.float32(diameter**-2)
        for chain in prange(len(positions)):
            xs, ys = positions[chain, :, 0].copy(), positions[chain, :, 1].copy()
            for _ in range(steps):
                i, fall = np.random.randint(size), np.float32(0)
                x, y = xs[i], ys[i]
                u = np.float32((x + diameter * (2 * np.random.random() - 1)) % 1)
                v = np.float32((y + diameter * (2 * np.random.random() - 1)) % 1)
                for j in range(size):
                    fall += overlap(xs[j] - x, ys[j] - y, unit)
                    fall -= overlap(xs[j] - u, ys[j] - v, unit)
                if np.log(np.random.random()) < beta * (fall - 1 + overlap(x - u, y - v, unit)):
                    xs[i], ys[i] = u, v
            positions[chain, :, 0], positions[chain, :, 1] = xs, ys
        return positions

    @compiled
    def minimum_distances(positions):
        least = np.ones(len(positions), np.float32)
        for chain in prange(len(positions)):
            xs, ys = positions[chain, :, 0].copy(), positions[chain, :, 1].copy()
            square = np.float32(1)
            for i in range(size):
                for j in range(i):
                    dx, dy = xs[j] - xs[i], ys[j] - ys[i]
                    dx, dy = dx - np.rint(dx), dy - np.rint(dy)
                    square = min(square, dx * dx + dy * dy)
            least[chain] = np.sqrt(square)
        return least

    @compiled
    def network(graphs, steps, odds):
        for chain in prange(len(graphs)):
            graph = graphs[chain]
            for _ in range(steps):
                i, j = np.random.randint(size), np.random.randint(size)
                if i != j and (graph[i, j] or np.random.random() < odds):
                    graph[i, j] = graph[j, i] = 1 - graph[i, j]
        return graphs

    @compiled
    def matchings(partners, steps, edges):
        for chain in prange(len(partners)):
            partner = partners[chain]
            for _ in range(steps):
                i, j = np.random.randint(size), np.random.randint(size)
                if edges[i, partner[j]] and edges[j, partner[i]]:
                    partner[i], partner[j] = partner[j], partner[i]
        return partners

    @compiled
    def cycles(partners, steps, firsts, neighbours):
        """A path stops when it closes, and one step in four rests."""
        for chain in prange(len(partners)):
            holders, moved = np.argsort(partners[chain]), np.empty(size, np.int64)
            for _ in range(steps):
                if np.random.random() < 0.25:
                    continue
                node, moves = np.random.randint(size), 0
                lost, moved[:] = partners[chain, node], holders
                moved[lost] = -1
                while node >= 0 and moves < 2 * size:
                    last = firsts[node + 1] - 1
                    taken = neighbours[np.random.randint(firsts[node], last)]
                    lost = neighbours[last] if taken == lost else taken
                    node, moved[lost], moves = moved[lost], node, moves + 1
                if node < 0:
                    for right in range(size):
                        holders[right], partners[chain, moved[right]] = moved[right], right
        return partners

    @compiled
    def near_perfect(partners, steps, lefts, rights):
        for chain in prange(len(partners)):
            partner, holder, is_perfect = partners[chain], np.argsort(partners[chain]), True
            for _ in range(steps):
                edge = np.random.randint(len(lefts))
                i, j = lefts[edge], rights[edge]
                if is_perfect and partner[i] == j:
                    partner[i], holder[j], is_perfect = -1, -1, False
                elif partner[i] < 0 or holder[j] < 0:
                    is_perfect = partner[i] < 0 and holder[j] < 0
                    if holder[j] >= 0:
                        partner[holder[j]] = -1
                    if partner[i] >= 0:
                        holder[partner[i]] = -1
                    partner[i], holder[j] = j, i
        return partners

    return SimpleNamespace(**locals(), expert_ising_32=expert_ising_32)


@njit(inline="always")
def _splitmix(state):
    state += uint64(0x9E3779B97F4A7C15)
    word = (state ^ state >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    return state, word ^ word >> uint64(31)


@compiled
def expert_ising_32(lattices, tries, beta, sweep):
    """The same for a side of 32 alone, with an inline generator and no branch."""
    accept = (np.minimum(1, np.exp(-2 * beta * np.arange(-4, 5))) * 2**32).astype(np.int64)
    for chain in prange(len(lattices)):
        s, state = lattices[chain], uint64(chain) << uint64(40)
        for t in range(tries):
            state, word = _splitmix(state)
            if sweep:
                i = t >> 4 & 31
                j = (t << 1 | (i + (t >> 9)) & 1) & 31
            else:
                i, j = np.int64(word & uint64(31)), np.int64(word >> uint64(5) & uint64(31))
            near = s[i + 1 & 31, j] + s[i - 1 & 31, j] + s[i, j + 1 & 31] + s[i, j - 1 & 31]
            s[i, j] *= 1 - 2 * (np.int64(word >> uint64(32)) < accept[s[i, j] * near + 4])
    return lattices
