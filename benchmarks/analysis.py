"""Statistics of draws, and advice from them."""

from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import signal

import jaxmc as mc
from benchmarks.harness import Entry, Workload, timed

RHO, TAU = 0.9, 19


def ar1(chains: int, draws: int, *shape: int) -> np.ndarray:
    noise = np.random.default_rng(0).normal(size=(chains, draws + 100, *shape))
    paths = signal.lfilter([(1 - RHO**2) ** 0.5], [1, -RHO], noise, axis=1)
    return np.ascontiguousarray(paths[:, 100:], np.float32)


def arviz(name: str, draws: np.ndarray, **options: Any) -> Entry:
    import arviz as az

    data = mc.to_arviz({"x": draws})
    return Entry(lambda: getattr(az, name)(data, **options)["x"].values, draws.size)


def statistic(name: str, shape: tuple[int, ...], truth: float, **options: Any) -> Workload:
    draws, function = ar1(*shape), getattr(mc.stats, name)
    return Workload(
        lambda: Entry(lambda: function(draws, **options), draws.size),
        {"ArviZ": partial(arviz, name, draws, **options)},
        lambda answer: 0.6 < np.median(answer) / truth < 1.6,
    )


def ess(*shape: int) -> Workload:
    def blackjax() -> Entry:
        from blackjax.diagnostics import effective_sample_size

        draws, function = jax.device_put(ar1(*shape)), jax.jit(effective_sample_size)
        return Entry(lambda: np.asarray(function(draws)), draws.size)

    workload = statistic("ess", shape, shape[0] * shape[1] / TAU, method="mean")
    workload.peers["BlackJAX"] = blackjax
    return workload


def autocorrelation(*shape: int) -> Workload:
    draws = ar1(*shape)

    def numpyro() -> Entry:
        from numpyro.diagnostics import autocorrelation

        return Entry(lambda: autocorrelation(draws, axis=1).mean(axis=0), draws.size)

    ours = partial(Entry, lambda: mc.stats.autocorrelation(draws), draws.size)
    return Workload(ours, {"NumPyro": numpyro}, lambda acf: abs(acf[1] - RHO) < 0.03)


def nested_rhat(chains: int, draws: int) -> Workload:
    values, labels = ar1(chains, draws), np.arange(chains) * 8 // chains

    def array_interface() -> Entry:
        from arviz_stats import rhat_nested

        call = partial(rhat_nested, values, superchain_ids=labels, method="identity")
        return Entry(call, values.size)

    ours = partial(Entry, lambda: mc.stats.nested_rhat(values, labels), values.size)
    return Workload(ours, {"ArviZ": array_interface}, lambda rhat: 1 <= rhat < 1.1)


def summary(*shape: int) -> Workload:
    """ArviZ is asked for the same five numbers."""
    draws = ar1(*shape)

    def arviz() -> Entry:
        import arviz as az

        data = mc.to_arviz({"x": draws})

        def call() -> Any:
            az.ess(data, method="mean"), az.rhat(data, method="split"), draws.mean(), draws.std()
            return az.mcse(data)["x"].values

        return Entry(call, draws.size)

    ours = partial(Entry, lambda: mc.stats.summarise(draws).mcse, draws.size)
    return Workload(ours, {"ArviZ": arviz}, lambda mcse: 0.6 < mcse**2 * draws.size / TAU < 1.6)


def summary_of_batches(chains: int, draws: int) -> Workload:
    """The baseline takes its error from the chains' means, and tests for no fault."""
    batches = ar1(chains, draws).reshape(chains, 20, -1)
    means, variances = batches.mean(axis=2), batches.var(axis=(1, 2))

    def ours() -> tuple[float, float]:
        found = mc.stats.summarise_batches(means, [draws // 20] * 20, variances)
        return found.ess, found.rhat

    def formulas() -> tuple[float, float]:
        halves = means.reshape(chains, 2, -1).mean(axis=2, dtype=float)
        whole = halves.mean(axis=1)
        variance = variances.mean(dtype=float) + whole.var()
        ess = variance * chains / whole.var(ddof=1)
        return ess, np.sqrt(variance / (variance - halves.var()))

    def check(found: tuple[float, float]) -> bool:
        return 0.4 < found[0] * TAU / batches.size < 2.5 and 1 < found[1] < 1.15

    return Workload(timed(ours), {"NumPy": timed(formulas)}, check)


def burn_in(chains: int, draws: int) -> Workload:
    """The chains start far off. The baseline is the MSER rule alone, with no test for that."""
    values = ar1(chains, draws)
    values[:, :50] += 30

    def mser() -> int:
        backward, kept = values.mean(axis=0, dtype=float)[::-1], np.arange(1, draws + 1)
        errors = ((backward**2).cumsum() - backward.cumsum() ** 2 / kept) / kept**2
        return errors[::-1][: draws // 2].argmin()

    ours = timed(mc.stats.burn_in, values)
    return Workload(ours, {"NumPy": timed(mser)}, lambda cut: 50 <= cut < draws // 2)


def advice(*shape: int) -> Workload:
    """The baseline puts the measured correlations in Eff(k), with no interval and no verdict."""
    draws = ar1(*shape)

    def every_k() -> int:
        spectra = np.fft.rfft(draws - draws.mean(), 2 * draws.shape[1])
        acf = np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=0))
        acf = acf[: np.argmax(acf < 0)] / acf[0]
        return min(range(1, len(acf)), key=lambda k: (k + 10) * (2 * acf[::k].sum() - 1))

    ours = timed(lambda: mc.thinning.advise(draws, theta=10).k)
    return Workload(ours, {"NumPy": timed(every_k)}, lambda k: 12 <= k <= 24)


SMALL, WIDE, LARGE = (4, 1000), (4, 1000, 500), (1000, 3000)
WORKLOADS = {
    "ESS, 4 × 1000": partial(ess, *SMALL),
    "ESS, 4 × 1000 × 500 variables": partial(ess, *WIDE),
    "ESS, 8 × 1,000,000": partial(ess, 8, 10**6),
    "bulk ESS, 4 × 1000": partial(statistic, "ess", SMALL, 4000 / TAU, method="bulk"),
    "bulk ESS, 1000 × 3000": partial(statistic, "ess", LARGE, 3e6 / TAU, method="bulk"),
    "tail ESS, 4 × 1000 × 500": partial(statistic, "ess", WIDE, 4000 / 8.5, method="tail"),
    "standard error, 1000 × 3000": partial(statistic, "mcse", LARGE, (TAU / 3e6) ** 0.5),
    "rank R-hat, 4 × 1000": partial(statistic, "rhat", SMALL, 1),
    "rank R-hat, 4 × 1000 × 500": partial(statistic, "rhat", WIDE, 1),
    "nested R-hat, 128 × 10": partial(nested_rhat, 128, 10),
    "nested R-hat, 1000 × 3000": partial(nested_rhat, *LARGE),
    "autocorrelation, 4 × 1000": partial(autocorrelation, *SMALL),
    "autocorrelation, 1000 × 3000": partial(autocorrelation, *LARGE),
    "`summarise`, 4 × 1000": partial(summary, *SMALL),
    "`summarise`, 1000 × 3000": partial(summary, *LARGE),
    "`summarise_batches`, 4 × 20": partial(summary_of_batches, *SMALL),
    "`summarise_batches`, 100,000 × 20": partial(summary_of_batches, 10**5, 200),
    "`burn_in`, 4 × 1000": partial(burn_in, *SMALL),
    "`burn_in`, 1000 × 3000": partial(burn_in, *LARGE),
    "`advise`, 4 × 1000": partial(advice, *SMALL),
    "`advise`, 1000 × 3000": partial(advice, *LARGE),
}
