"""`mc.sample` on other sizes and kinds of input, with its statistics. 4096 chains unless stated."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxmc as mc
from benchmarks import applications, models, posteriors
from benchmarks.harness import Entry, Workload
from benchmarks.models import CHAINS, sampled
from benchmarks.peers import jax_loops
from benchmarks.posteriors import gaussian

D, SCALE = 10, 0.75
WALK = mc.random_walk(gaussian, SCALE)
SHUFFLES = "random_transposition", "top_to_random", "riffle"


def blackjax_walk() -> Any:
    return jax_loops.walk(gaussian, np.full(D, SCALE))


def against_blackjax(
    kernel: Any, algorithm: Any, steps: int, times: int = 1, chains: int = CHAINS, **options: Any
) -> Workload:
    """A normal target in 10 dimensions. jaxmc takes `times` as many steps, to last as long."""
    starts, every = models.normal_starts(chains, D), "draws" in options
    return Workload(
        lambda: sampled(kernel, mc.per_chain(starts), chains, times * steps, **options),
        {"BlackJAX": lambda: jax_loops.as_documented(algorithm(), starts, steps, keep=every)},
        models.is_still_normal(starts),
    )


def own_proposal() -> Workload:
    kernel = mc.metropolis(gaussian, lambda key, x: x + SCALE * jax.random.normal(key, x.shape))
    return against_blackjax(kernel, blackjax_walk, 300, times=8)


def wrapped(name: str, steps: int, chains: int) -> Workload:
    import blackjax

    extra = {"hmc": (0.3, jnp.ones(D), 8), "nuts": (0.5, jnp.ones(D))}[name]
    algorithm = getattr(blackjax, name)(gaussian, *extra)
    return against_blackjax(mc.from_blackjax(algorithm), lambda: algorithm, steps, chains=chains)


def float64() -> Workload:
    starts = models.normal_starts(CHAINS, D).astype(float)

    def wide(prepare: Any) -> Entry:
        with jax.enable_x64(True):
            entry = prepare()
        return Entry(jax.enable_x64(True)(entry.call), entry.work)

    return Workload(
        partial(wide, lambda: sampled(WALK, mc.per_chain(starts), CHAINS, 4000)),
        {"BlackJAX": partial(wide, lambda: jax_loops.as_documented(blackjax_walk(), starts, 300))},
        lambda points: points.dtype == np.float64 and models.is_still_normal(starts)(points),
    )


def pytree() -> Workload:
    flat = models.normal_starts(CHAINS, D)
    starts = {"a": flat[:, 0], "b": flat[:, 1:4], "c": flat[:, 4:].reshape(-1, 2, 3)}

    def density(p: Any) -> Any:
        return sum(map(gaussian, p.values()))

    def check(p: Any) -> bool:
        return models.is_still_normal(flat)(np.hstack([x.reshape(CHAINS, -1) for x in p.values()]))

    return Workload(
        lambda: sampled(mc.random_walk(density, SCALE), mc.per_chain(starts), CHAINS, 8000),
        {
            "BlackJAX": lambda: jax_loops.as_documented(
                jax_loops.walk(density, np.full(D, SCALE)), starts, 300
            )
        },
        check,
    )


def posterior(
    target: posteriors.Posterior | None, steps: int, chains: int = CHAINS
) -> Workload | None:
    """Both sides get the scale and the starts that jaxmc's warm-up found."""
    if target is None:
        return None
    tuned = mc.sample(
        mc.random_walk(target.log_density), target.start, chains=chains, draws=1, seed=1
    )
    peer = jax_loops.walk(target.log_density, tuned.kernel.scale)

    def check(points: np.ndarray) -> bool:
        mean = np.mean(jax.vmap(target.natural)(points), axis=0)
        return (np.abs(mean - target.mean) < target.sd * (0.03 + 5 / chains**0.5)).all()

    return Workload(
        lambda: sampled(tuned.kernel, mc.per_chain(tuned.final), chains, 4 * steps),
        {"BlackJAX": lambda: jax_loops.as_documented(peer, tuned.final, steps)},
        check,
    )


def combination() -> Workload:
    kernel = mc.mixture([mc.lazy(WALK), mc.cycle([WALK, mc.random_walk(gaussian, 0.3)])])
    starts = models.normal_starts(CHAINS, D)
    return Workload(
        partial(sampled, kernel, mc.per_chain(starts), CHAINS, 3000),
        {"Numba": partial(models.numba, "mixed_walks", starts, 300, SCALE, 0.3)},
        models.is_still_normal(starts),
    )


def extension() -> Workload:
    """The peers carry on from given positions. The yardstick is a run of as many steps."""
    starts, steps = mc.per_chain(models.normal_starts(CHAINS, D)), 4000
    run = mc.sample(WALK, starts, chains=CHAINS, draws=4, thin=steps // 4, seed=0)
    return Workload(
        lambda: Entry(lambda: run.extend(4).final, CHAINS * steps),
        models.walk(D).peers,
        models.is_still_normal(starts.positions),
        {"one run": lambda: sampled(WALK, starts, CHAINS, steps)},
    )


WORKLOADS = {
    **{f"random walk, d = {d}": partial(models.walk, d) for d in (3, 13, 37, 1000)},
    **{
        f"random walk, d = 10, {n:,} chains": partial(models.walk, D, n)
        for n in (1, 8, 32, 1000, 10**6)
    },
    "d = 10, every draw kept": partial(against_blackjax, WALK, blackjax_walk, 500, draws=500),
    "d = 10, every draw kept, 4 chains": partial(
        against_blackjax, WALK, blackjax_walk, 50_000, chains=4, draws=50_000
    ),
    "d = 10, every draw streamed": partial(
        against_blackjax, WALK, blackjax_walk, 500, 4, draws=2000, keep=False
    ),
    "d = 10, 64 autocovariances streamed": partial(
        against_blackjax, WALK, blackjax_walk, 500, draws=500, keep=False, lags=64
    ),
    "d = 10, float64": float64,
    "d = 10, a pytree": pytree,
    "d = 10, a user's proposal": own_proposal,
    "d = 10, a mixture of three walks": combination,
    "d = 10, `Run.extend`": extension,
    "regression on 500 rows": lambda: posterior(posteriors.regression(), 300),
    "regression on 500 rows, 4 chains": lambda: posterior(posteriors.regression(), 40_000, 4),
    "regression on 9001 rows and 30 columns, 256 chains": lambda: posterior(
        posteriors.regression(9001, 30), 100, 256
    ),
    "eight schools": lambda: posterior(posteriors.posteriordb("eight_schools"), 500),
    "BlackJAX's HMC": partial(wrapped, "hmc", 300, CHAINS),
    "BlackJAX's NUTS": partial(wrapped, "nuts", 50, CHAINS),
    **{
        f"{name.replace('_', ' ')}, {cards} cards": partial(models.shuffle, name, cards)
        for name in SHUFFLES
        for cards in (13, 53, 257)
    },
    **{
        f"{name.replace('_', ' ')}, 2003 cards, 256 chains": partial(
            models.shuffle, name, 2003, 256
        )
        for name in SHUFFLES
    },
    "finite chain, 8 states, path and statistics": partial(models.finite, 8, statistics=True),
    "finite chain, 300 states, path alone": partial(models.finite, 300),
    "Ising 33², sweeps": partial(models.ising, "sweep", 33),
    "Ising 200², sweeps, 64 chains": partial(models.ising, "sweep", 200, 64),
    "Ising 33², single sites": partial(models.ising, "site", 33),
    "Ising 200², single sites, 64 chains": partial(models.ising, "site", 200, 64),
    **{f"AR(1), {n} chains": partial(applications.autoregression, n) for n in (4, 1024)},
    **{f"{n} particles, 1024 chains": partial(applications.particles, n) for n in (19, 128)},
    **{f"a network of {n} nodes, 1024 chains": partial(applications.network, n) for n in (19, 128)},
    **{
        f"matchings of 2 × {n} nodes, 1024 chains": partial(applications.matchings, n)
        for n in (20, 150, 1500)
    },
    **{
        f"matchings ({moves}) of 2 × {n} nodes, 1024 chains": partial(
            applications.matchings, n, moves=moves
        )
        for moves, large in (("cycles", 700), ("near-perfect", 150))
        for n in (20, large)
    },
    "a user's `Kernel`: Gibbs, d = 2": applications.gibbs,
    **{f"a user's `Metropolis`: {n} spins": partial(applications.flips, n) for n in (8, 1000)},
}
