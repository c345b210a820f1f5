"""The cutoff of three shuffles: the larger the deck, the more abruptly it becomes random.

Each curve is drawn against time over the shuffle's cutoff time. Lines are exact and dots are
simulated. Random transpositions have no exact curve past 60 cards, and their simulated curve
counts fixed points, so it may lie below the whole distance.
"""

import math

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxmc as mc

# Bayer and Diaconis (1992), Aldous and Diaconis (1986), Diaconis and Shahshahani (1981).
CUTOFFS = {
    "riffle": ("1.5 log₂ n", lambda n: 1.5 * math.log2(n)),
    "top_to_random": ("n ln n", lambda n: n * math.log(n)),
    "random_transposition": ("½ n ln n", lambda n: 0.5 * n * math.log(n)),
}
REACH = 2  # The length of a curve, in cutoff times.
DOTS = 40


def curves(name, cards, chains, seed):
    shuffle = getattr(mc.models, name)(cards)
    cutoff = CUTOFFS[name][1](cards)
    steps = math.ceil(REACH * cutoff)
    curve = mc.mixing.tv_curve(shuffle, steps=steps, chains=chains, seed=seed)
    try:
        exact = mc.mixing.exact_tv(shuffle, steps)
    except mc.errors.LimitError:
        exact = np.full(steps + 1, np.nan)
    return pd.DataFrame(
        {
            "shuffle": name,
            "cards": cards,
            "chains": chains,
            "t": np.arange(steps + 1),
            "t_over_cutoff": np.arange(steps + 1) / cutoff,
            "exact": exact,
            "estimate": curve.estimate,
            "lower": curve.lower,
            "upper": curve.upper,
            "noise_floor": curve.noise_floor,
        }
    )


def draw(ax, table, cards, colour):
    dots = table[:: math.ceil(len(table) / DOTS)]
    ax.plot(table.t_over_cutoff, table.exact, color=colour, linewidth=1)
    ax.plot(dots.t_over_cutoff, dots.estimate, "o", color=colour, ms=3, label=f"n = {cards}")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--cards", type=int, nargs="+", help="default: 13 52 208 832, quick 8 32")
    parser.add_argument("--chains", type=int, default=4096, help="default: 4096")
    args = parser.parse_args()
    sizes = args.cards or ([8, 32] if args.quick else [13, 52, 208, 832])
    if min(sizes) < 2:
        parser.error("a deck needs at least 2 cards to have a cutoff")
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained", sharey=True)
    rows = []
    for ax, (name, (formula, _)) in zip(axes, CUTOFFS.items(), strict=True):
        for index, cards in enumerate(sizes):
            table = curves(name, cards, args.chains, args.seed)
            rows += table.to_dict("records")
            draw(ax, table, cards, f"C{index}")
            fall = table.t_over_cutoff[table.estimate.between(0.1, 0.9)]
            print(
                f"{name}, {cards} cards: the simulated distance is between 0.9 and 0.1 "
                f"from {fall.min():.2f} to {fall.max():.2f} cutoff times"
            )
        ax.axvline(1, color="0.6", linewidth=0.8, zorder=0)
        ax.set(title=name.replace("_", " "), xlabel=f"steps / ({formula})", xlim=(0, REACH))
        ax.legend(title="lines exact, dots simulated", title_fontsize="small")
    axes[0].set_ylabel("total variation distance")
    common.save_table(args, "cutoff", rows)
    common.save_figure(args, "cutoff", figure)


if __name__ == "__main__":
    main()
