"""Owen's three tables for AR(1), and a test of their gains on simulated chains.

The tables hold the best k, its gain, and the smallest k with 95% of that gain. The test covers all
48 cells with k > 1, which takes 3.5e11 steps, or with --quick nine cheap ones.
"""

from pathlib import Path

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

import jaxmc as mc

TITLES = {"k": "best k", "gain": "its gain", "k95": "smallest k with 95% of that gain"}
CHECKED = ("rho", "theta", "k", "formula", "predicted", "measured", "lower", "upper", "agrees")


def table_rows(tables):
    return [
        {"theta": theta, "rho": rho, **{name: getattr(tables, name)[i, j] for name in TITLES}}
        for i, theta in enumerate(tables.theta)
        for j, rho in enumerate(tables.rho)
    ]


def draw(ax, tables, name):
    cells = getattr(tables, name)
    # The scale runs past the largest cell, so that every shade is light enough to write on.
    ax.imshow(cells, cmap="Blues", norm=LogNorm(1, float(cells.max()) ** 2), aspect="auto")
    for (i, j), value in np.ndenumerate(cells):
        text = f"{value:.2f}" if name == "gain" else value
        ax.text(j, i, text, ha="center", va="center", fontsize="small")
    ax.set_xticks(range(len(tables.rho)), map(str, tables.rho), fontsize="x-small")
    ax.set_yticks(range(len(tables.theta)), map("{:g}".format, tables.theta))
    ax.set(title=TITLES[name], xlabel="ρ", ylabel="θ")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--precision", type=float, help="of each gain; default: 0.01, quick 0.03")
    parser.add_argument("--checkpoint", type=Path, help="a folder to save to and resume from")
    args = parser.parse_args()
    tables = mc.thinning.tables()
    print(tables)
    verification = mc.thinning.verify(
        full=not args.quick,
        precision=args.precision or (0.03 if args.quick else 0.01),
        seed=args.seed,
        checkpoint=args.checkpoint,
    )
    print(verification)

    figure, axes = plt.subplots(2, 2, figsize=(13, 8), layout="constrained")
    for ax, name in zip(axes.flat, TITLES, strict=False):
        draw(ax, tables, name)
    verification.plot(axes[1, 1]).set_title(
        f"simulated gains: {verification.steps.sum():.2g} steps"
    )
    checked = {name: getattr(verification, name) for name in (*CHECKED, "replicates", "steps")}
    common.save_table(args, "owens_tables", table_rows(tables))
    common.save_table(args, "owens_tables_verification", pd.DataFrame(checked).to_dict("records"))
    common.save_figure(args, "owens_tables", figure)


if __name__ == "__main__":
    main()
