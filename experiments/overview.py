"""The README's picture: a riffled deck's distance from uniform, and the best thinning of a chain.

`python experiments/overview.py --out docs/images` redraws it.
"""

import common
import matplotlib.pyplot as plt

import jaxmc as mc

STEPS, RHO, THETA = 12, 0.99, 100


def main():
    args = common.parser(__doc__).parse_args()
    chains = 1024 if args.quick else 4096
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")

    riffle = mc.models.riffle(52)
    curve = mc.mixing.tv_curve(riffle, steps=STEPS, chains=chains, seed=args.seed)
    curve.plot(left, exact=mc.mixing.exact_tv(riffle, STEPS))
    left.set(title=f"Has it mixed? {chains} decks of 52 cards", xlabel="riffle shuffles")

    run = mc.sample(mc.models.ar1(RHO), chains=chains, draws=1000, seed=args.seed)
    k = mc.thinning.advise(run, THETA).plot(right).lines[0].get_xdata()
    right.lines[0].set_label("from draws")
    right.plot(k, mc.thinning.efficiency(k, THETA, rho=RHO), "k", linewidth=1, label="exact")
    right.legend(loc="upper left")
    right.set_title(f"Should I thin? ρ = {RHO}, θ = {THETA}")

    # The provenance goes in the file's metadata, and the resolution keeps it under 100 kB.
    args.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(
        args.out / "overview.png", dpi=120, metadata={"Comment": str(common.provenance(args))}
    )


if __name__ == "__main__":
    main()
