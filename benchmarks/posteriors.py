"""Posteriors with data: two of posteriordb's, from JAXMC_TEST_DATA, and a made-up regression."""

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np


class Posterior(NamedTuple):
    """`natural` gives the reported parameters, whose reference moments follow."""

    log_density: Callable[[Any], Any]
    start: np.ndarray
    natural: Callable[[Any], Any]
    mean: np.ndarray
    mcse: np.ndarray
    sd: np.ndarray


def gaussian(x: Any) -> Any:
    return -0.5 * jnp.sum(x * x)


def linear_model(x: np.ndarray, y: np.ndarray) -> tuple[Any, np.ndarray, Any]:
    """y ~ Normal(xβ, σ), flat in β and σ. A position is β, then log σ."""

    def log_density(p: Any) -> Any:
        return gaussian(y - x @ p[:-1]) * jnp.exp(-2 * p[-1]) - (len(y) - 1) * p[-1]

    return log_density, np.zeros(x.shape[1] + 1), lambda p: jnp.append(p[:-1], jnp.exp(p[-1]))


def regression(rows: int = 500, columns: int = 5) -> Posterior:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = x.sum(axis=1) + rng.normal(size=rows)
    fit, (squares,), *_ = np.linalg.lstsq(x, y)
    sigma = (squares / (rows - columns - 2.5)) ** 0.5
    sd = sigma * np.append(np.diag(np.linalg.inv(x.T @ x)), 0.5 / (rows - columns)) ** 0.5
    return Posterior(*linear_model(x, y), np.append(fit, sigma), sd / 100, sd)


def posteriordb(name: str) -> Posterior | None:
    """`name` is mesquite or eight_schools. Without the data there is none."""
    folders = list(Path(os.environ.get("JAXMC_TEST_DATA", ""), "posteriordb").glob(f"{name}*"))
    if not folders:
        return None
    with zipfile.ZipFile(folders[0] / "data.json.zip") as archive:
        data = {k: np.array(v) for k, v in json.loads(archive.read(archive.namelist()[0])).items()}
    rows = json.loads((folders[0] / "expected.json").read_text()).values()
    moments = (np.array([row[key] for row in rows]) for key in ("mean", "mcse_mean", "sd"))
    return Posterior(*{"mesquite": _mesquite, "eight_schools": _schools}[name](data), *moments)


def _mesquite(data: dict[str, np.ndarray]) -> Any:
    volume = np.log(data["diam1"] * data["diam2"] * data["canopy_height"])
    return linear_model(np.column_stack([np.ones_like(volume), volume]), np.log(data["weight"]))


def _schools(data: dict[str, np.ndarray]) -> Any:
    """A position is eight standardised effects, μ and log τ."""

    def natural(p: Any) -> Any:
        return jnp.concatenate([p[8] + jnp.exp(p[9]) * p[:8], p[8:9], jnp.exp(p[9:])])

    def log_density(p: Any) -> Any:
        z, mu, tau = p[:8], p[8], jnp.exp(p[9])
        prior = gaussian(z) + gaussian(mu / 5) - jnp.log1p((tau / 5) ** 2) + p[9]
        return prior + gaussian((data["y"] - mu - tau * z) / data["sigma"])

    return log_density, np.zeros(10), natural
