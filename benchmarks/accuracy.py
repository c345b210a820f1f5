"""Wall time to a given standard error, warm-up included. "k = 1" is `estimate` with θ = 0."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxmc as mc
from benchmarks import posteriors
from benchmarks.harness import Entry, Workload
from benchmarks.peers import jax_loops

CHAINS, CHUNK = 256, 100


def until(algorithm: Any, observe: Any, burn: int, mcse: Any) -> Any:
    """The loop that a BlackJAX user writes: f at every step, until the chain means agree."""
    run = jax.jit(jax_loops.loop(algorithm, CHUNK, observe))

    def call(positions: Any) -> np.ndarray:
        total, count = 0.0, -(burn // CHUNK)
        while True:
            positions, values = run(jax.random.key(count + burn), positions)
            count += 1
            if count > 0:
                total += np.asarray(values).mean(axis=0, dtype=float)
                if ((total / count).std(axis=0) / len(total) ** 0.5 <= mcse).all():
                    return total.mean(axis=0) / count

    return call


def estimated(kernel: Any, start: Any, observe: Any, mcse: float, **options: Any) -> Entry:
    options |= {"observe": observe, "seed": 0, "mcse": mcse, "chains": CHAINS}
    return Entry(lambda: mc.estimate(kernel, start, **options).mean)


def particles(count: int, mcse: float) -> Workload:
    """BlackJAX knows only whole densities, so each of its steps costs O(count²)."""
    model, apart = mc.models.particles(count), ~np.eye(count, dtype=bool)
    truth = mc.estimate(model, observe=model.minimum_distance, seed=1, mcse=mcse / 3, chains=CHAINS)

    def squares(x: Any) -> Any:
        gaps = (axis[:, None] - axis for axis in x.T)
        return jnp.where(apart, sum((gap - jnp.round(gap)) ** 2 for gap in gaps), 1)

    def log_density(x: Any) -> Any:
        return -model.beta / 2 * jnp.sum(jnp.maximum(1 - squares(x) / model.diameter**2, 0) ** 2)

    def propose(key: Any, x: Any) -> Any:
        which, where = jax.random.split(key)
        jump = jax.random.uniform(where, (2,), minval=-model.scale, maxval=model.scale)
        return x.at[jax.random.randint(which, (), 0, count)].add(jump)

    def blackjax() -> Entry:
        import blackjax

        loop = until(
            blackjax.rmh(log_density, propose), lambda x: squares(x).min() ** 0.5, truth.burn, mcse
        )
        return Entry(partial(loop, jax.random.uniform(jax.random.key(0), (CHAINS, count, 2))))

    ours = partial(estimated, model, None, model.minimum_distance, mcse)
    return Workload(
        ours,
        {"BlackJAX": blackjax},
        lambda mean: abs(mean - truth.mean) < 5 * mcse,
        {"k = 1": partial(ours, theta=0)},
    )


def posterior(name: str, mcse: float) -> Workload | None:
    """The error of every parameter, in its standard deviations. BlackJAX's walk gets our scale."""
    target = posteriors.posteriordb(name)
    if target is None:
        return None
    walk, starts = mc.random_walk(target.log_density), np.tile(target.start, (CHAINS, 1))

    def observe(p: Any) -> Any:
        return target.natural(p) / target.sd

    def blackjax_walk() -> Entry:
        scale = mc.sample(walk, target.start, chains=CHAINS, draws=1, seed=1).kernel.scale
        return Entry(
            partial(until(jax_loops.walk(target.log_density, scale), observe, 1000, mcse), starts)
        )

    def blackjax_nuts() -> Entry:
        import blackjax

        adaptation = blackjax.window_adaptation(blackjax.nuts, target.log_density)
        adapt = jax.jit(lambda: adaptation.run(jax.random.key(0), jnp.asarray(target.start))[0])
        state, parameters = adapt()
        loop = until(blackjax.nuts(target.log_density, **parameters), observe, CHUNK, mcse)
        return Entry(
            lambda: jax.block_until_ready(adapt()) and loop(jnp.tile(state.position, (CHAINS, 1)))
        )

    def numpyro_nuts() -> Entry:
        from numpyro.infer import MCMC, NUTS

        options = {"num_chains": CHAINS, "chain_method": "vectorized", "progress_bar": False}

        def sampler(draws: int) -> Any:
            nuts = NUTS(potential_fn=lambda p: -target.log_density(p))
            mcmc = MCMC(nuts, num_warmup=300, num_samples=draws, **options)

            @jax.jit
            def chain_means() -> Any:
                mcmc.run(jax.random.key(0), init_params=jnp.asarray(starts))
                return jax.vmap(jax.vmap(observe))(mcmc.get_samples(group_by_chain=True)).mean(1)

            return chain_means

        # It is told the length that it needs, from a trial that is not timed.
        error = sampler(200)().std(axis=0).max() / CHAINS**0.5
        run = sampler(int(200 * (error / mcse) ** 2))
        return Entry(lambda: np.mean(np.asarray(run()), axis=0))

    def check(mean: np.ndarray) -> bool:
        return (
            np.abs(mean * target.sd - target.mean) < 4 * np.hypot(target.mcse, mcse * target.sd)
        ).all()

    ours = partial(estimated, walk, target.start, observe, mcse)
    peers = {
        "BlackJAX walk": blackjax_walk,
        "BlackJAX NUTS": blackjax_nuts,
        "NumPyro NUTS": numpyro_nuts,
    }
    return Workload(ours, peers, check, {"k = 1": partial(ours, theta=0)})


WORKLOADS = {
    "64 particles, minimum distance to 1e-4": partial(particles, 64, 1e-4),
    "64 particles, minimum distance to 2e-5": partial(particles, 64, 2e-5),
    "mesquite, to 0.002 sd": partial(posterior, "mesquite", 0.002),
    "eight schools, to 0.002 sd": partial(posterior, "eight_schools", 0.002),
}
