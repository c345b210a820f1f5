"""What `mc.estimate` returns."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxmc.display import Result, Table
from jaxmc.estimation.observables import names


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Estimate(Result):
    """`mean`, `mcse` and `ess` have the shape of what was observed.

    `k`, `theta` and `tau` are in steps, and are dictionaries if `observe` was one. `gain` is how
    many times longer k = 1 would need for the same error. Each of `chains` chains took `burn`
    steps before the `steps` that count. `reasons` says in words what was chosen, and why.
    """

    mean: Any
    mcse: Any
    ess: Any
    k: Any
    theta: Any
    tau: Any
    gain: float
    chains: int
    burn: int
    steps: int
    seconds: float
    reasons: tuple[str, ...]

    def table(self) -> Table:
        settings = (jax.tree.broadcast(x, self.mean) for x in (self.k, self.theta, self.tau))
        columns = map(jax.tree.leaves, (self.mean, self.mcse, self.ess, *settings))
        rows = [
            [
                f"{name}{list(index) or ''}",
                plus_minus(mean[index], mcse[index]),
                f"{ess[index]:.3g}",
                k,
                f"{theta:.3g}",
                f"{tau:.3g}",
            ]
            for name, mean, mcse, ess, k, theta, tau in zip(names(self.mean), *columns, strict=True)
            for index in np.ndindex(np.shape(mean))
        ]
        title = (
            f"Estimate from {self.chains} chains × {self.steps:,} steps, in {self.seconds:.3g} s"
        )
        return Table(title, ("", "mean ± mcse", "ess", "k", "theta", "tau"), rows, self.reasons)


def plus_minus(mean: float, error: float) -> str:
    """The mean, to the second digit of its error."""
    if not error > 0:
        return f"{mean:.6g} (constant)"
    places = 1 - int(np.floor(np.log10(error)))
    if 0 <= places <= 9:
        return f"{mean:.{places}f} ± {error:.{places}f}"
    digits = places + int(np.floor(np.log10(max(abs(mean), error))))
    return f"{mean:.{digits}e} ± {error:.1e}"
