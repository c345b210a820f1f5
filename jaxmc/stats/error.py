"""The variance of the pooled mean, from a few long chains up to very many short ones."""

import numpy as np

from jaxmc.stats.batches import Batches, block_sums, variance_of_rows
from jaxmc.stats.spectra import fast_length, lag_products

FEW_CHAINS = 8  # Stan's estimator is biased with more: its noise no longer ends the sum.
MANY_CHAINS = 1024  # The spread of this many chain means gives the error to 2%.
SHORT = 32  # Too few batches to split, or to look for the end of the correlation.
ANTITHETIC = -0.25


def batch_size(chains: int, draws: int) -> int:
    """The longest batches that cost the estimate no precision worth having."""
    wanted = 2**13 if chains <= FEW_CHAINS else max(16, 2**12 // chains)
    if FEW_CHAINS < chains < MANY_CHAINS:
        wanted = max(wanted, SHORT)
    return max(1, draws // wanted)


def variance_of_mean(batches: Batches, *, whiten: bool = True) -> np.ndarray:
    """One value for each component. With `whiten=False` few chains get exactly Stan's."""
    full = batches.full
    chains, count = full.shape[1:]
    if chains >= MANY_CHAINS or (chains > FEW_CHAINS and count < SHORT // 2):
        return batches.between / (chains - 1)
    estimate = _split if chains <= FEW_CHAINS and count >= SHORT else _pooled
    size = int(batches.sizes[0])
    variance = estimate(full, whiten)
    if size > 1:
        # Short batches of an antithetic chain keep a long, faint negative correlation, which
        # Geyer's sum would drop. Batches of about 1/τ draws have it all at lag 1.
        widths = np.minimum(batches.variance / (variance * chains * count * size**2), count / SHORT)
        for index in np.flatnonzero(widths >= 2):
            width = int(widths[index])
            wider = block_sums(full[index : index + 1], width) / width
            variance[index] = estimate(wider, whiten)[0] * wider.shape[2] * width / count
    return variance * count * size / batches.draws


def split(values: np.ndarray) -> np.ndarray:
    """Each chain's halves as two chains. An odd chain loses its middle draw."""
    components, chains, draws = values.shape
    even = np.delete(values, draws // 2, axis=2) if draws % 2 else values
    return even.reshape(components, 2 * chains, draws // 2)


def _split(values: np.ndarray, whiten: bool, all_lags: bool = False) -> np.ndarray:
    """Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), equations 10 to 13.

    The sum nearly always ends early, so a shorter transform is tried first.
    """
    halves = split(values)
    chains, count = halves.shape[1:]
    means = halves.sum(axis=2) / count
    between = variance_of_rows(means, ddof=1)[:, None]
    lags = count - 1 if all_lags or count < 256 else fast_length(count * 5 // 4) - count
    own = lag_products(halves, means, lags) / (chains * count)
    within, pooled = own[:, :1] * count / (count - 1), own[:, :1] + between
    acf = (own + (pooled - within)) / pooled
    acf[:, 0] = 1
    tau, summed = initial_sequence(acf, whiten)
    if values.shape[2] % 2:  # The middle draws count toward the variance.
        variance = values.var(axis=(1, 2), ddof=1) * tau / (chains * count)
    else:
        variance = (own[:, 0] + between[:, 0] * (1 - 1 / chains)) * tau / (chains * count - 1)
    if lags < count - 1 and (cut_short := summed > lags - 4).any():
        variance[cut_short] = _split(values[cut_short], whiten, all_lags=True)
    return variance


def _pooled(values: np.ndarray, whiten: bool) -> np.ndarray:
    """Geyer's sum about the pooled mean, with the weights 1 − lag/n of a finite chain.

    Over all lags this sum *is* the spread of the chain means, so it is right for short chains.
    """
    chains, count = values.shape[1:]
    products = lag_products(values, values.mean(axis=(1, 2))[:, None].repeat(chains, 1), count)
    padded = np.pad(products / products[:, :1], ((0, 0), (0, 3)))
    tau, lags = initial_sequence(padded, whiten and count >= SHORT)
    # Centring took the variance of the mean itself from every pair of draws in the window.
    pairs = count**2 - np.maximum(count - lags, 0) * (count - lags + 1)
    return products[:, 0] * tau / (chains * (chains * count**2 - pairs))


def initial_sequence(acf: np.ndarray, whiten: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """τ by Geyer's (1992) initial monotone sequence, and the number of lags that it summed.

    An antithetic chain's τ is the small difference of large terms. `whiten` first filters its
    AR(1) part out, and puts it back in closed form (Andrews and Monahan 1992).
    """
    factor = np.ones(len(acf))
    if whiten and (rows := acf[:, 1] < ANTITHETIC).any():
        acf, phi = acf.copy(), acf[rows, 1:2]
        mirrored = np.pad(acf[rows], ((0, 0), (1, 1)), mode="reflect")
        white = (1 + phi**2) * acf[rows] - phi * (mirrored[:, :-2] + mirrored[:, 2:])
        acf[rows] = white / white[:, :1]
        factor[rows] = white[:, 0] / (1 - phi[:, 0]) ** 2
    pairs = acf[:, :-1:2] + acf[:, 1::2]
    pairs[:, -1] = 0
    end = (pairs > 0).argmin(axis=1)
    monotone = np.maximum(np.minimum.accumulate(pairs[:, : end.max() + 1], axis=1), 0)
    last = np.maximum(acf[np.arange(len(acf)), 2 * end], 0)
    return factor * (2 * monotone.sum(axis=1) - 1 + last), 2 * end
