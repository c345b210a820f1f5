"""Statistical assertions with a stated false-failure rate, and other shared test tools."""

import contextlib

import jax
import numpy as np
from scipy import stats

FALSE_FAILURE = 1e-6
SIGMAS = 4.9  # A normal value lies further out with probability 1e-6.


def fits(counts, probabilities):
    """Pearson's test of independent draws against an exact law. Rare cells are pooled."""
    counts, probabilities = np.ravel(counts), np.ravel(probabilities)
    if counts[probabilities == 0].any():
        return False
    expected = probabilities * counts.sum()
    order = np.argsort(expected)
    rare = order[: max(np.sum(expected < 20), np.searchsorted(expected[order].cumsum(), 20) + 1)]
    counts, expected = (np.append(np.delete(x, rare), x[rare].sum()) for x in (counts, expected))
    statistic = np.sum((counts - expected) ** 2 / expected)
    return bool(stats.chi2.sf(statistic, max(len(counts) - 1, 1)) > FALSE_FAILURE)


def follows(values, cdf):
    """The Kolmogorov–Smirnov test of independent draws against a continuous law."""
    return bool(stats.kstest(np.ravel(values).astype(float), cdf).pvalue > FALSE_FAILURE)


@contextlib.contextmanager
def compilations():
    """A list that gets an entry for each compilation inside the block."""
    seen = []

    def listen(event, _seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
