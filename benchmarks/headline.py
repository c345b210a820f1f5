"""4096 chains in float32, through `mc.sample` with a large `thin` and its statistics."""

from functools import partial

from benchmarks import analysis, models

WORKLOADS = {
    **{f"random walk, d = {d}": partial(models.walk, d) for d in (1, 10, 100)},
    "random transposition, 52 cards": partial(models.shuffle, "random_transposition"),
    "top-to-random, 52 cards": partial(models.shuffle, "top_to_random"),
    "riffle, 52 cards": partial(models.shuffle, "riffle"),
    **{f"finite chain, {n} states, path alone": partial(models.finite, n) for n in (8, 1000)},
    "Ising 32², sweeps, for each spin": partial(models.ising, "sweep"),
    "Ising 32², single sites": partial(models.ising, "site"),
    "ESS of 4096 × 2048 draws": partial(analysis.ess, 4096, 2048),
}
