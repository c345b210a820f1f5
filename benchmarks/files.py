"""Files, exports and plots."""

import atexit
import io
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxmc as mc
from benchmarks.analysis import WIDE, ar1
from benchmarks.harness import Entry, Workload, timed


@cache
def folder() -> Path:
    path = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, path)
    return path


@cache
def table(rows: int) -> Path:
    """Twenty variables. Long files repeat one block, since writing is slow."""
    import pandas as pd

    block = pd.DataFrame(ar1(1, min(rows, 50_000), 20)[0]).add_prefix("x").to_csv(index=False)
    header, body = block.split("\n", 1)
    path = folder() / f"{rows}.csv"
    path.write_text(header + "\n" + body * max(rows // 50_000, 1))
    return path


def reading(rows: int) -> Workload:
    import pandas as pd

    path = table(rows)
    return Workload(
        timed(lambda: mc.read_draws(path)["x19"]),
        {
            "pandas": timed(lambda: pd.read_csv(path)["x19"]),
            "NumPy": timed(lambda: np.loadtxt(path, delimiter=",", skiprows=1)[:, 19]),
        },
        lambda column: column.size == rows,
    )


def reading_chain(states: int) -> Workload:
    path = folder() / f"matrix-{states}.csv"
    np.savetxt(path, np.random.default_rng(0).dirichlet(np.ones(states), states), delimiter=",")
    return Workload(
        timed(lambda: mc.read_chain(path).matrix),
        {"NumPy": timed(np.loadtxt, path, delimiter=",")},
        lambda matrix: np.allclose(matrix.sum(axis=1), np.ones(states)),
    )


def to_arviz(*shape: int) -> Workload:
    draws = {"x": ar1(*shape)}

    def from_dict() -> Entry:
        from arviz_base import from_dict

        return Entry(lambda: from_dict({"posterior": draws}))

    ours = timed(mc.to_arviz, draws)
    return Workload(ours, {"ArviZ": from_dict}, lambda data: data.posterior["x"].shape == shape)


def loading(chains: int, draws: int) -> Workload:
    """The baseline is the same draws in an npz file, which also has a checksum."""
    path, archive = folder() / f"run-{chains}", folder() / f"run-{chains}.npz"
    run = mc.sample(mc.models.ar1(0.9), chains=chains, draws=draws, seed=0, checkpoint=path)
    np.savez(archive, draws=run.draws)
    return Workload(
        timed(lambda: mc.load(path).draws),
        {"NumPy": timed(lambda: np.load(archive)["draws"])},
        partial(np.array_equal, run.draws),
    )


def plots(points: int) -> Workload:
    """All six, drawn to pixels. The baseline makes the same marks, labels and legends."""
    from matplotlib.figure import Figure

    curve, k = np.geomspace(1, 0.001, points), np.arange(1, points + 1)
    draws, few = ar1(8, points), curve[:: points // 50]

    def ours(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> None:
        mc.plot.trace(draws, ax=a)
        mc.plot.autocorrelation(curve, ax=b)
        mc.plot.efficiency(k, curve, ax=c)
        mc.plot.agreement(few, few, 0.9 * few, 1.1 * few, ax=d)
        mc.plot.distance(curve, ax=e)
        mc.plot.meeting_times(k, ax=f)

    def by_hand(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> None:
        a.plot(draws.T, linewidth=0.6, alpha=0.7)
        b.plot(curve)
        c.semilogx(k, curve)
        d.errorbar(few, 0 * few, 10, fmt="o", capsize=2, label="agrees")
        d.set_xscale("log")
        e.plot(curve, label="simulated")
        f.step(k, 1 - k / points)
        f.set_yscale("log")
        for ax in (a, b, c, d, e, f):
            ax.set(xlabel="steps", ylabel="value")
        for ax in (b, c, d, e):
            ax.axhline(0, label="reference")
        d.legend(), e.legend()

    def drawn(draw: Any) -> np.ndarray:
        figure = Figure()
        draw(*(axes := figure.subplots(2, 3).ravel()))
        figure.savefig(io.BytesIO(), format="raw")
        return axes

    peers = {"Matplotlib": timed(drawn, by_hand)}
    return Workload(timed(drawn, ours), peers, lambda axes: all(ax.has_data() for ax in axes))


WORKLOADS = {
    "`to_arviz`, 4 × 1000 × 500": partial(to_arviz, *WIDE),
    "`read_draws`, 0.2 MB": partial(reading, 1000),
    "`read_draws`, 200 MB": partial(reading, 950_000),
    **{f"`read_chain`, {n} states": partial(reading_chain, n) for n in (9, 900)},
    "`load`, 4 × 1000 draws": partial(loading, 4, 1000),
    "`load`, 4096 × 8000 draws": partial(loading, 4096, 8000),
    **{f"six plots, {n:,} points": partial(plots, n) for n in (100, 10**5)},
}
