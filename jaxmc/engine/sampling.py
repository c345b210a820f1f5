"""`mc.sample` and `mc.load`."""

import os
from typing import Any

from jaxmc import checks
from jaxmc.engine.checkpoint import Checkpoint
from jaxmc.engine.job import Job, Settings
from jaxmc.engine.launch import prepare
from jaxmc.engine.precision import in_enough_precision
from jaxmc.engine.resumable import Resumable
from jaxmc.engine.run import Run
from jaxmc.engine.snapshots import open_run


def sample(
    kernel: Any,
    start: Any = None,
    *,
    chains: int,
    draws: int,
    seed: int,
    burn: int = 0,
    thin: int = 1,
    observe: Any = None,
    keep: bool = True,
    lags: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Run:
    """Run `chains` chains at once. Draw j is the state after burn + (j + 1)·thin steps.

    - `start`: one position for all, a function of a JAX key, or `mc.per_chain(positions)`.
    - `observe`: a function of one position, or a dictionary of them. It runs on kept states only.
    - `keep=False`: stream the statistics, in memory that does not depend on the length.
    - `lags`: also stream this many autocovariances.
    - `checkpoint`: a folder. The same call carries on from it, and the draws go to disk there.

    The run is in float32 unless JAX's float64 is on, or float32 would bias the result.

    >>> import jaxmc as mc
    >>> walk = mc.random_walk(lambda x: -0.5 * x @ x)
    >>> run = mc.sample(walk, [0, 0], chains=1000, draws=200, seed=0, observe=lambda x: x @ x)
    >>> run.draws.shape, bool(abs(run.mean - 2) < 4 * run.mcse)
    ((1000, 200), True)
    """
    settings = Settings(
        checks.whole("chains", chains, 1),
        checks.whole("seed", seed),
        checks.whole("burn", burn),
        checks.whole("thin", thin, 1),
        bool(keep),
        None if lags is None else checks.whole("lags", lags, 1),
    )

    @in_enough_precision
    def run(draws: int) -> Run:
        job = Job(*prepare(kernel, start, settings.chains), observe, settings, run)
        if checkpoint is None:
            return job.run(draws)
        return Resumable(job, Checkpoint(checkpoint)).run(draws)

    return run(checks.whole("draws", draws, 1))


def load(path: str | os.PathLike[str]) -> Run:
    """Open a checkpoint's run, finished or not, even while another process is writing it.

    >>> import tempfile, jaxmc as mc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = mc.sample(mc.models.ar1(0.5), chains=4, draws=10, seed=0, checkpoint=folder)
    ...     mc.load(folder).draws.shape
    (4, 10)
    """
    return open_run(Checkpoint(path))
