"""The same calls on any layout: python layout_script.py FOLDER DEVICES [PORT PROCESS]."""

import sys
from pathlib import Path

import jax
import numpy as np

import jaxmc as mc


def results(folder):
    deck = mc.models.top_to_random(7)
    options = {"chains": 37, "thin": 3, "seed": 5}
    kept = mc.sample(deck, draws=30, checkpoint=folder / "kept", **options)
    streamed = mc.sample(deck, draws=30, keep=False, checkpoint=folder / "streamed", **options)
    tuned = mc.sample(mc.random_walk(lambda x: -0.5 * (x / 50) ** 2), 0, draws=2000, **options)
    chain = mc.FiniteChain([[0.9, 0.1, 0], [0.3, 0.6, 0.1], [0.2, 0.3, 0.5]])
    pairs = {"chains": 301, "seed": 5}
    mean = {"observe": lambda x: x, **pairs}
    estimate = mc.estimate(chain, 2, mcse=0.005, theta=3, **mean)
    return {
        "draws": kept.draws,
        "final": streamed.final,
        "mean": streamed.mean,
        "rhat": streamed.rhat,
        "tv": mc.mixing.tv_curve(deck, steps=9, chains=1001, seed=5).estimate,
        "tuned sd": tuned.sd,
        "estimate": [estimate.mean, estimate.mcse, estimate.k],
        "unbiased": mc.coupling.unbiased(chain, 2, **mean).estimates,
        "bound": mc.coupling.tv_upper_bound(chain, 2, steps=9, **pairs).bound,
    }


if __name__ == "__main__":
    folder, devices, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(devices))
    if cluster:
        address = f"127.0.0.1:{cluster[0]}"
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=int(cluster[1]),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    np.savez(Path(folder) / f"results-{jax.process_index()}.npz", **results(Path(folder)))
