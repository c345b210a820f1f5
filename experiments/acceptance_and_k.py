"""When f is dear, is it better to accept less often, or to thin?

A random walk with steps of sd ell/sqrt(d) samples a standard normal in d dimensions, and f is its
first coordinate. A step costs 1, and a kept draw costs theta only if the chain has moved since the
last one. The gain is 1/(variance x cost), relative to a rate of 23.4% with k = 1.

The prediction is the diffusion limit. The measurement takes the variance of the chains' means and
counts their moves, so it uses no clock.
"""

import math

import common
import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import ndtr

import jaxmc as mc

LENGTH = 100  # Steps for each dimension: about 33 correlation times at the usual rate.


def first_coordinates(ell, dimension, chains, seed):
    """Stationary paths (chain, step), and their acceptance rate."""
    walk = mc.random_walk(lambda x: -0.5 * x @ x, ell / math.sqrt(dimension))
    run = mc.sample(
        walk,
        lambda key: jax.random.normal(key, (dimension,)),
        chains=chains,
        draws=LENGTH * dimension,
        seed=seed,
        observe=lambda x: x[0],
    )
    return run.draws, float(run.acceptance)


def cells(ell, ks, dimension, chains, seed):
    """For each k: the variance times the number of draws, and the share of draws that moved."""
    paths, acceptance = first_coordinates(ell, dimension, chains, seed)
    rate = 2 * ndtr(-ell / 2)
    rho = math.exp(-(ell**2) * rate / (2 * dimension))
    for k in ks:
        kept = paths[:, k - 1 :: k]
        draws = kept.shape[1]
        yield {
            "ell": ell,
            "k": k,
            "predicted_acceptance": rate,
            "measured_acceptance": acceptance,
            "predicted_moved": 1 - (1 - rate) ** k,
            "measured_moved": np.mean(kept[:, 1:] != kept[:, :-1]),
            "predicted_variance": draws * mc.thinning.mean_variance(draws, k, rho=rho),
            "measured_variance": draws * np.mean(kept.mean(axis=1, dtype=float) ** 2),
        }


def with_gains(table, theta, usual):
    table = table.assign(theta=theta)
    for kind in ("predicted", "measured"):
        loss = table[f"{kind}_variance"] * (table.k + theta * table[f"{kind}_moved"])
        table[f"{kind}_gain"] = loss[(table.ell == usual) & (table.k == 1)].item() / loss
    return table


def draw(ax, table, best_k):
    for index, (_, rows) in enumerate(table.groupby("ell")):
        label = "{:.1%}, {:.1%}".format(
            *rows.iloc[0][["predicted_acceptance", "measured_acceptance"]]
        )
        ax.plot(rows.k, rows.predicted_gain, color=f"C{index}", linewidth=1)
        ax.plot(rows.k, rows.measured_gain, "o", color=f"C{index}", markersize=4, label=label)
    ax.axvline(best_k, color="k", linestyle="--", linewidth=1)
    ax.set(xscale="log", xlabel="k (steps between kept draws)", ylim=(0, None))
    ax.set_ylabel("gain: lines predicted, dots measured")
    ax.set_title(f"θ = {table.theta.iloc[0]:g}: the predicted best k is {best_k}")
    ax.legend(title="acceptance:\npredicted, measured", loc="upper left", fontsize="small")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--theta", type=float, nargs="+", default=[10, 100], help="default: 10 100")
    parser.add_argument("--dimension", type=int, help="default: 100, quick 20")
    parser.add_argument("--chains", type=int, help="default: 4096, quick 1024")
    args = parser.parse_args()
    dimension = args.dimension or (20 if args.quick else 100)
    chains = args.chains or (1024 if args.quick else 4096)

    usual = mc.thinning.best_acceptance(0).ell
    ells = {usual, *(mc.thinning.best_acceptance(theta).ell for theta in args.theta)}
    best_ks = [mc.thinning.best_acceptance(theta, dimension=dimension).k for theta in args.theta]
    ks = sorted({*best_ks, *(round(k) for k in np.geomspace(1, 20 * dimension, 20))})
    table = pd.DataFrame(
        row for ell in sorted(ells) for row in cells(ell, ks, dimension, chains, args.seed)
    ).assign(dimension=dimension, chains=chains)

    figure, axes = plt.subplots(
        1, len(best_ks), figsize=(5 * len(best_ks) + 1, 4.5), layout="constrained", squeeze=False
    )
    rows = []
    for ax, theta, best_k in zip(axes.flat, args.theta, best_ks, strict=True):
        gains = with_gains(table, theta, usual)
        rows += gains.to_dict("records")
        draw(ax, gains, best_k)
        for label, choices in (("with k = 1", gains[gains.k == 1]), ("with any k", gains)):
            print(
                "theta {theta:g}, best {0}: acceptance {measured_acceptance:.1%}, k = {k:.0f}, "
                "gain {measured_gain:.2f} measured and {predicted_gain:.2f} predicted".format(
                    label, **choices.loc[choices.measured_gain.idxmax()]
                )
            )
    common.save_table(args, "acceptance_and_k", rows)
    common.save_figure(args, "acceptance_and_k", figure)


if __name__ == "__main__":
    main()
