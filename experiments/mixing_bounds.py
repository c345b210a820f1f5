"""How closely can simulation alone bracket a mixing time?

For each chain, histograms bound the distance to stationarity from below, and a coupling bounds it
from above. The exact curve is drawn where it is known.
"""

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import jaxmc as mc


def cases(quick):
    """Each case's kernel, and its other arguments to `bracket`."""
    cards, states, side, dimension = (8, 8, 4, 2) if quick else (52, 32, 16, 10)
    ring = {x: [(x - 1) % states, (x + 1) % states] for x in range(states)}
    ising = mc.models.ising((side, side), 0.3)
    walk = mc.random_walk(lambda x: -0.5 * x @ x, 2.38 / dimension**0.5)
    far = {"start": np.full(dimension, 3.0), "statistic": lambda x: x @ x}
    return {
        "riffle": (mc.models.riffle(cards), {}),
        "top-to-random": (mc.models.top_to_random(cards), {}),
        "random-transposition": (mc.models.random_transposition(cards), {}),
        "lazy-cycle": (mc.FiniteChain.from_graph(ring).lazy(), {"start": 0}),
        "ising": (ising, {"start": np.ones((side, side), int), "statistic": ising.magnetisation}),
        "random-walk": (walk, {**far, "law": stats.chi2(dimension)}),
    }


def rows_of(name, bracket, chains):
    columns = {
        "case": name,
        "chains": chains,
        "t": np.arange(len(bracket.above.upper)),
        "histogram_lower": bracket.below.lower,
        "histogram_upper": bracket.below.upper,
        "coupling_upper": bracket.above.upper,
        "exact": np.nan if bracket.exact is None else bracket.exact,
    }
    return pd.DataFrame(columns).to_dict("records")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(cases(True)), help="default: all")
    parser.add_argument("--chains", type=int, help="default: 8192, quick 1024")
    args = parser.parse_args()
    chains = args.chains or (1024 if args.quick else 8192)
    chosen = {n: case for n, case in cases(args.quick).items() if n in (args.cases or [n])}
    across = min(len(chosen), 3)
    down = -(-len(chosen) // across)
    figure = plt.figure(figsize=(4.5 * across + 1, 4 * down), layout="constrained")
    rows = []
    for index, (name, (kernel, options)) in enumerate(chosen.items(), start=1):
        bracket = mc.coupling.bracket(kernel, chains=chains, seed=args.seed, **options)
        print(f"{name}: {bracket}\n")
        rows += rows_of(name, bracket, chains)
        ax = bracket.plot(figure.add_subplot(down, across, index))
        ax.set_title("{}: {} to {} steps".format(name, *bracket.mixing_time()))
        ax.legend(fontsize="small", loc="upper right")
    common.save_table(args, "mixing_bounds", rows)
    common.save_figure(args, "mixing_bounds", figure)


if __name__ == "__main__":
    main()
