"""Does thinning gain in wall time what the theory predicts?

For each model this measures variance x wall time at several k, beside the efficiency predicted
from theta and the autocorrelations. It then races `estimate` against k = 1 to one standard error.
Compilation is left out of every time; the warm-up and the pilot are part of the race.
"""

import math
import time

import common
import matplotlib.pyplot as plt
import numpy as np

import jaxmc as mc

CHAINS = 1024
TAUS = 8  # The length of a measured run, in correlation times.


def models(quick):
    """Each model's kernel, its observable, and the steps in a scan if that matters."""
    side = 8 if quick else 32
    by_site = mc.models.ising((side, side), 0.35, "site")
    by_sweep = mc.models.ising((side, side), 0.42, "sweep")
    particles = mc.models.particles(16 if quick else 128)
    network = mc.models.network(16 if quick else 128)
    return {
        "ising-site": (by_site, by_site.energy, side * side),
        "ising-sweep": (by_sweep, by_sweep.energy, None),
        "particles": (particles, particles.minimum_distance, None),
        "network": (network, network.connected, None),
    }


def timed(action):
    began = time.perf_counter()
    return action(), time.perf_counter() - began


def variance_and_seconds(kernel, k, steps, burn, **options):
    """The variance of the mean over about `steps` steps, and the time that those take."""
    draws = round(steps / k)
    begun = mc.sample(kernel, draws=1, thin=k, burn=burn, keep=False, **options)
    run, seconds = timed(lambda: begun.extend(draws - 1))
    if seconds < 0.5:  # Short times are noisy, and noise only adds.
        seconds = min(seconds, *(timed(lambda: begun.extend(draws - 1))[1] for _ in range(2)))
    return float(run.mcse) ** 2, seconds * draws / (draws - 1)


def efficiencies(name, kernel, scan, chosen, least_steps, **options):
    """Every k follows the same paths, so most of the noise in the variances cancels."""
    spacing = max(chosen.k // 4, 1)
    draws = math.ceil(4 * chosen.tau / spacing) + 32
    pilot = mc.sample(kernel, draws=draws, thin=spacing, burn=chosen.burn, **options)
    advice = mc.thinning.advise(pilot, chosen.theta)
    ks = {1, spacing, chosen.k, 4 * chosen.k, *((scan // 2, 2 * scan) if scan else (2,))}
    steps = max(TAUS * chosen.tau, 8 * max(ks), least_steps)
    rows = []
    for k in sorted(ks):
        variance, seconds = variance_and_seconds(kernel, k, steps, chosen.burn, **options)
        unthinned = rows[0]["variance"] * rows[0]["seconds"] if rows else variance * seconds
        rows.append(
            {
                "model": name,
                "k": k,
                "chosen": k == chosen.k,
                "theta": chosen.theta,
                "tau": chosen.tau,
                "variance": variance,
                "seconds": seconds,
                "measured": unthinned / (variance * seconds),
                "predicted": chosen.gain if k == chosen.k else float(advice.efficiency(k)),
            }
        )
    return rows, advice


def race(name, kernel, error, **options):
    """θ = 0 gives k = 1, after a warm-up that is as cheap as the thinned run's."""
    thinned = mc.estimate(kernel, mcse=error, **options)
    unthinned = mc.estimate(kernel, mcse=error, theta=0, **options)
    return {
        "model": name,
        "mcse": error,
        "k": thinned.k,
        "seconds": thinned.seconds,
        "seconds_unthinned": unthinned.seconds,
        "speedup": unthinned.seconds / thinned.seconds,
    }


def draw(ax, rows, advice, scan):
    k, measured = ([row[key] for row in rows] for key in ("k", "measured"))
    grid = np.unique(np.geomspace(1, max(k), 100).round())
    chosen = next(row["k"] for row in rows if row["chosen"])
    ax.plot(k, measured, "o", color="C1", label="measured", zorder=3)
    ax.plot([], [], color="C0", label="predicted")
    if scan:
        ax.axvline(scan, color="0.5", linestyle=":", label="one scan")
    mc.plot.efficiency(grid, advice.efficiency(grid), chosen=chosen, ax=ax)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
    ax.set_title(f"{rows[0]['model']}: θ = {rows[0]['theta']:.3g}, τ = {rows[0]['tau']:.0f}")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=list(models(True)), help="default: all")
    args = parser.parse_args()
    cases = {n: case for n, case in models(args.quick).items() if n in (args.models or [n])}
    figure, axes = plt.subplots(
        1, len(cases), figsize=(4 * len(cases) + 1, 4), layout="constrained", squeeze=False
    )
    table, races = [], []
    for ax, (name, (kernel, observe, scan)) in zip(axes.flat, cases.items(), strict=True):
        options = {"observe": observe, "chains": CHAINS, "seed": args.seed}
        first = mc.estimate(kernel, mcse=1e9, **options)  # It compiles, and sizes the rest.
        error = float(first.mcse) * math.sqrt(first.steps / first.burn / (1 if args.quick else 4))
        chosen = mc.estimate(kernel, mcse=error, **options)
        least_steps = chosen.steps * (0.02 if args.quick else 0.15) / chosen.seconds
        rows, advice = efficiencies(name, kernel, scan, chosen, least_steps, **options)
        races.append(race(name, kernel, error, **options))
        table += rows
        draw(ax, rows, advice, scan)
        print(f"{name}: theta {chosen.theta:.3g}, tau {chosen.tau:.0f}")
        for row in rows:
            mark = "  <- chosen" * row["chosen"]
            print(
                "  k {k:<6} measured {measured:6.2f}  predicted {predicted:6.2f}".format(**row)
                + mark
            )
        print(
            "  mcse {mcse:.2g} in {seconds:.2f} s, and {seconds_unthinned:.2f} s with k = 1: "
            "{speedup:.1f} times sooner".format(**races[-1])
        )
    common.save_table(args, "thinning_models", table)
    common.save_table(args, "thinning_models_race", races)
    common.save_figure(args, "thinning_models", figure)


if __name__ == "__main__":
    main()
