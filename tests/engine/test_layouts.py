"""Many devices, many hosts, and lowering for a GPU."""

import runpy
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmc as mc
from jaxmc import compiler
from jaxmc.engine import plan, programs
from jaxmc.engine.launch import launch
from jaxmc.engine.store import collect
from jaxmc.reducers import autocovariance, moments

SCRIPT = Path(__file__).with_name("layout_script.py")


def begin_on_this_layout(folder):
    """Leave short checkpoints, which the script must resume."""
    for name, keep in [("kept", True), ("streamed", False)]:
        options = {"chains": 37, "thin": 3, "seed": 5, "keep": keep, "checkpoint": folder / name}
        mc.sample(mc.models.top_to_random(7), draws=11, **options)
    return folder


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return runpy.run_path(str(SCRIPT))["results"](tmp_path_factory.mktemp("one device"))


@pytest.mark.parametrize(("devices", "processes"), [(2, 1), (4, 1), (1, 2), (2, 2)])
@pytest.mark.slow
def test_every_layout_gives_the_same_chains(tmp_path, expected, devices, processes):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    command = [sys.executable, SCRIPT, begin_on_this_layout(tmp_path), str(devices)]
    clusters = [[str(port), str(i)] for i in range(processes)] if processes > 1 else [[]]
    running = [subprocess.Popen(command + cluster) for cluster in clusters]
    try:
        assert [process.wait(timeout=300) for process in running] == [0] * processes
    finally:
        for process in running:
            process.kill()
    for i in range(processes):
        with np.load(tmp_path / f"results-{i}.npz") as results:
            for name in ("draws", "final", "tv"):
                assert np.array_equal(results[name], expected[name]), name
            for name in ("mean", "rhat", "estimate", "unbiased", "bound"):
                np.testing.assert_allclose(results[name], expected[name], rtol=1e-12)
            assert results["tuned sd"] == pytest.approx(50, rel=0.04)
    assert np.array_equal(mc.load(tmp_path / "kept").draws, expected["draws"])


def gaussian(x):
    return -0.5 * jnp.sum(x * x)


def hmc():
    return mc.from_blackjax(pytest.importorskip("blackjax").hmc(gaussian, 0.1, jnp.ones(3), 2))


WALK = mc.random_walk(gaussian, np.eye(3))
KERNELS = {
    "walk": lambda: (WALK, [0, 0, 0]),
    "proposal": lambda: (mc.metropolis(gaussian, lambda key, x: jax.random.normal(key)), 0),
    "combination": lambda: (mc.mixture([mc.lazy(WALK), mc.cycle([WALK, WALK])]), [0, 0, 0]),
    "blackjax": lambda: (hmc(), [0, 0, 0]),
    "ar1": lambda: (mc.models.ar1(0.5), None),
    "riffle": lambda: (mc.models.riffle(52), None),
    "top to random": lambda: (mc.models.top_to_random(52), None),
    "transposition": lambda: (mc.models.random_transposition(52), None),
    "finite": lambda: (mc.FiniteChain([[0.5, 0.5], [0.1, 0.9]]), 0),
    "sweep": lambda: (mc.models.ising((8, 8), 0.4), None),
    "site": lambda: (mc.models.ising((8, 8), 0.4, "site"), None),
    "particles": lambda: (mc.models.particles(8), None),
    "network": lambda: (mc.models.network(16), None),
    "matchings": lambda: (mc.models.matchings(np.ones((3, 3))), None),
    "cycles": lambda: (mc.models.matchings(np.ones((3, 3)), "cycles"), None),
    "near-perfect": lambda: (mc.models.matchings(np.ones((40, 40)), "near-perfect"), None),
    "large deck": lambda: (mc.models.random_transposition(600), None),
}


@pytest.mark.parametrize(
    "name", [n if n == "walk" else pytest.param(n, marks=pytest.mark.slow) for n in KERNELS]
)
def test_kernels_lower_for_cuda(name):
    chains = launch(*KERNELS[name](), chains=16, seed=0)
    kernel, target = chains.kernel, compiler.Target("cuda")
    loop = plan.loop(kernel, plan.cost(kernel, chains.example), 16, plan.ACCELERATOR)
    kept = jax.tree.map(lambda x: np.zeros((4, *x.shape, 16), x.dtype), chains.value_shapes)
    arguments = loop, kernel, chains.observer, np.zeros(6, np.uint32), None, chains.ids
    exported = jax.export.export(programs.segment(target), platforms=["cuda"])
    text = exported(*arguments, chains.export(), kept).mlir_module()
    assert "stablehlo.while" in text
    assert "callback" not in text
    assert compiler.options(target) is None


ROWS, PLAN = np.zeros((32, 2, 16), np.float32), np.ones(6, int)
LAGGED = autocovariance.Autocovariance(10).init((2, 16)), np.int64(0)
REDUCERS = {
    "moments": (moments._accumulate, moments.Moments(4, 3).init((2, 16)), ROWS, PLAN),
    "windows": (autocovariance._copy, ROWS, ROWS, PLAN[:3]),
    "autocovariance": (autocovariance._absorb, *LAGGED, autocovariance._ACCELERATOR_TILE),
}


@pytest.mark.parametrize("name", REDUCERS)
def test_reducers_lower_for_cuda(name):
    program, *arguments = REDUCERS[name]
    with jax.enable_x64(True):
        exported = jax.export.export(program(compiler.Target("cuda")), platforms=["cuda"])
        assert "stablehlo.while" in exported(*arguments).mlir_module()


def test_the_accelerators_loop_shape_gives_the_same_chains(monkeypatch):
    def path():
        return collect(launch(mc.models.riffle(5), chains=50, seed=0), 12, thin=11)

    on_cpu = path()
    monkeypatch.setattr(plan, "budget", lambda platform: plan.ACCELERATOR._replace(kept=2**12))
    assert np.array_equal(path(), on_cpu)
