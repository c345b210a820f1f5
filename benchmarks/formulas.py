"""Thinning for known correlations."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, special

import jaxmc as mc
from benchmarks.harness import Workload, timed


def optimum() -> Workload:
    def every_k() -> int:
        k = np.arange(1, 10**6)
        return k[np.argmax(np.tanh(-np.log(0.999999) * k / 2) / (k + 1000))]

    def ours() -> int:
        return mc.thinning.optimum(1000, rho=0.999999).k

    return Workload(timed(ours), {"NumPy": timed(every_k)}, lambda k: abs(k - 181612) < 3)


def tables() -> Workload:
    """The baseline narrows a geometric grid of k around its best point."""
    theta, rho = 10.0 ** np.arange(-3, 4), 1 - 10.0 ** -np.arange(1, 7)

    def best(cost: float, rate: float) -> float:
        k = np.array([1, 1e7])
        for _ in range(4):
            k = np.geomspace(k[0], k[-1], 200).round()
            near = k[np.argmax(np.tanh(rate * k / 2) / (k + cost))]
            k = k[max(k.searchsorted(near) - 1, 0) : k.searchsorted(near, "right") + 1]
        return near

    def grids() -> np.ndarray:
        return np.array([[best(cost, rate) for rate in -np.log(rho)] for cost in theta])

    ours = timed(lambda: mc.thinning.tables(list(theta), list(rho)).k)
    return Workload(ours, {"NumPy": timed(grids)}, partial(np.allclose, grids(), rtol=1e-3))


def schedule(observables: int) -> Workload:
    """The baseline finds real values of k, and rounds them to multiples of the smallest."""
    theta, rho = np.geomspace(1, 100, observables), 1 - np.geomspace(0.1, 0.001, observables)
    rate = -np.log(rho) / 2

    def loss(k: np.ndarray) -> float:
        return (1 + 10 / k[0] + theta @ (1 / k)) * (k / np.tanh(rate * k)) @ np.tanh(rate)

    def relaxed() -> np.ndarray:
        k = np.exp(optimize.minimize(lambda logs: np.log(loss(np.exp(logs))), -np.log(rate)).x)
        return k[0].round() * np.maximum(k / k[0].round(), 1).round()

    ours = timed(lambda: np.array(mc.thinning.schedule(theta, rho=rho, shared=10).k))
    least = loss(relaxed())
    return Workload(ours, {"SciPy": timed(relaxed)}, lambda k: abs(loss(k) / least - 1) < 0.05)


def closed_forms(count: int) -> Workload:
    """Six calls at ρ = 0.99 and θ = 10. The baseline is their formulas, with no checks."""
    k, rho, theta, tau, n = np.arange(2, count + 2), 0.99, 10, 199, 1000

    def ours() -> list[Any]:
        return [
            mc.thinning.efficiency(k, theta, rho=rho),
            mc.thinning.pays(k, theta, rho=rho),
            mc.thinning.mean_variance(n, k, rho=rho),
            mc.thinning.break_even(k, rho=rho),
            mc.thinning.monotone_break_even(k, rho=rho),
            *mc.thinning.bounds(k, theta, tau=tau),
        ]

    def efficiency() -> np.ndarray:
        r = rho**k
        return (1 + theta) / (k + theta) * tau * (1 - r) / (1 + r)

    @np.errstate(all="ignore")
    def formulas() -> list[Any]:
        r = rho**k
        return [
            efficiency(),
            efficiency() > 1,
            ((1 + r) / (1 - r) - 2 * r * (1 - r**n) / (n * (1 - r) ** 2)) / n,
            (k - 1) / 2 * (1 - rho) * (1 + r) / (rho - r) - 1,
            (1 - r) / (2 * r),
            (1 + theta) / (k + theta) * k * tau / (tau + k - 1),
            efficiency(),
        ]

    return Workload(timed(ours), {"NumPy": timed(formulas)}, partial(np.allclose, formulas()))


def rules() -> Workload:
    def ours() -> tuple[int, int]:
        return mc.thinning.safest_k(100, tau=199), mc.thinning.half_time_k(12.3)

    def every_k() -> tuple[int, int]:
        k = np.arange(1, 1000)
        return k[np.argmax(k / (k + 100) / (198 + k))], math.ceil(12.3)

    return Workload(timed(ours), {"NumPy": timed(every_k)}, every_k().__eq__)


def acceptance(dimension: int | None) -> Workload:
    """The baseline is a local search, in which k is a real number."""

    def cost(ell: float, k: float = 1) -> float:
        rate = 2 * special.ndtr(-ell / 2)
        speed = np.tanh(k * ell**2 * rate / (4 * dimension)) if dimension else ell**2 * rate
        return np.log((k + 10 * (1 - (1 - rate) ** k)) / speed)

    def search() -> float:
        if dimension is None:
            return 2 * special.ndtr(-optimize.minimize_scalar(cost, bounds=(1, 10)).x / 2)
        logs = optimize.minimize(lambda logs: cost(*np.exp(logs)), np.log([2, dimension])).x
        return 2 * special.ndtr(-np.exp(logs[0]) / 2)

    ours = timed(lambda: mc.thinning.best_acceptance(10, dimension=dimension).acceptance)
    expected = 0.234 if dimension else 0.084
    return Workload(ours, {"SciPy": timed(search)}, lambda rate: abs(rate - expected) < 0.002)


WORKLOADS = {
    "`optimum`, ρ = 0.999999": optimum,
    "`tables`, 7 × 6": tables,
    **{f"`schedule`, {n} observables": partial(schedule, n) for n in (2, 20)},
    **{f"six closed forms, {n:,} values of k": partial(closed_forms, n) for n in (10, 10**6)},
    "`safest_k` and `half_time_k`": rules,
    "`best_acceptance`": partial(acceptance, None),
    "`best_acceptance` with k, d = 1000": partial(acceptance, 1000),
}
