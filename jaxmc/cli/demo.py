"""`jaxmc demo`: a mean, the best thinning and a mixing time, with no input."""

import math
from typing import Annotated, Any

import typer

from jaxmc.cli.output import Json, show
from jaxmc.cli.shuffle import comparison, report

POINTS, CHAINS, MCSE = 10, 4096, 1e-3
CARDS, DECKS, RIFFLES = 52, 2**16, 12


def demo(
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    as_json: Json = False,
) -> None:
    """Estimate a mean with thousands of chains, then riffle a deck until it has mixed."""
    import numpy as np

    import jaxmc as mc
    from jaxmc.display import Table
    from jaxmc.mixing.band import THRESHOLD

    start = np.zeros((2, POINTS))
    walk = mc.random_walk(lambda x: -0.5 * (x * x).sum(), 2.38 / math.sqrt(start.size))
    found = mc.estimate(walk, start, observe=_mean_distance, chains=CHAINS, mcse=MCSE, seed=seed)
    truth = math.sqrt(math.pi)
    title = f"The mean distance between {POINTS} normal points in the plane"
    rows = [
        ("mean", f"{found.mean:.5f} ± {found.mcse:.5f}", f"the exact value is {truth:.5f}"),
        ("chains", f"{found.chains:,}", f"random-walk Metropolis, {found.steps:,} steps each"),
        ("tau", f"{found.tau:.3g}", "steps for one independent draw"),
        ("theta", f"{found.theta:.3g}", "the cost of one draw, in steps, as just timed"),
        ("best k", found.k, f"keeping every k-th state is {found.gain:.2f} times as efficient"),
    ]

    riffle = mc.models.riffle(CARDS)
    curve = mc.mixing.tv_curve(riffle, steps=RIFFLES, chains=DECKS, seed=seed)
    mixing = curve, mc.mixing.exact_tv(riffle, RIFFLES), mc.mixing.mixing_time(riffle), THRESHOLD
    show(
        {"metropolis": found.to_dict() | {"exact_mean": truth}, "riffle": report(*mixing)},
        [Table(title, (), rows), comparison(f"Riffle of {CARDS} cards", *mixing, [])],
        as_json,
    )


def _mean_distance(points: Any) -> Any:
    import jax.numpy as jnp

    x, y = (coordinate[:, None] - coordinate[None, :] for coordinate in points)
    return jnp.sqrt(x * x + y * y).sum() / (POINTS * (POINTS - 1))
