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
    return {
        "draws": kept.draws,
        "final": streamed.final,
        "mean": streamed.mean,
        "rhat": streamed.rhat,
        "tv": mc.mixing.tv_curve(deck, steps=9, chains=1001, seed=5).estimate,
        "tuned sd": tuned.sd,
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
