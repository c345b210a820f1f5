import jax
import numpy as np
import pytest
from laws import SIGMAS, compilations, follows
from scipy.spatial.distance import squareform

import jaxmc as mc
from jaxmc.errors import InputError, LimitError


def pair_distances(x):
    gaps = np.abs(x[..., :, None, :] - x[..., None, :, :])
    return np.sqrt((np.minimum(gaps, 1 - gaps) ** 2).sum(axis=-1))


def overlap(distances, diameter):
    return np.maximum(1 - (distances / diameter) ** 2, 0) ** 2


def ring(beta):
    return mc.models.particles(3, beta, dimensions=1, diameter=0.3)


def closest_after_mixing(model):
    run = mc.sample(
        model, np.zeros((3, 1)), chains=8192, draws=1, thin=300, seed=1,
        observe=model.minimum_distance,
    )  # fmt: skip
    return run.draws


def ring_law(beta):
    """The law of the minimum distance of three rods on a ring, by quadrature over two gaps."""
    a, b = np.meshgrid((np.arange(601) + 0.5) / 601, (np.arange(599) + 0.5) / 599)
    gaps = np.stack([a, b, np.abs(a - b)]).reshape(3, -1)
    distances = np.minimum(gaps, 1 - gaps)
    closest, weights = distances.min(axis=0), np.exp(-beta * overlap(distances, 0.3).sum(axis=0))
    order = closest.argsort()
    return lambda r: np.interp(r, closest[order], weights[order].cumsum() / weights.sum())


def test_the_ideal_gas_on_a_ring_has_the_law_of_uniform_spacings():
    closest = closest_after_mixing(ring(0.0))
    assert follows(closest, lambda r: 1 - (1 - 3 * r) ** 2)
    assert not follows(closest, lambda r: 1 - (1 - 3 * r) ** 2.4)


def test_soft_rods_follow_the_boltzmann_law():
    closest = closest_after_mixing(ring(3.0))
    assert follows(closest, ring_law(3.0))
    assert not follows(closest, ring_law(3.6))


def test_a_new_temperature_compiles_nothing():
    closest_after_mixing(ring(1.0))
    with compilations() as seen:
        closest_after_mixing(ring(2.0))
    assert not seen


def test_two_discs_have_the_exact_energy():
    model = mc.models.particles(2, 2.0, diameter=0.5)
    run = mc.sample(model, chains=1024, draws=200, burn=100, seed=2, observe=model.energy)

    def exact(beta):
        energies = np.linspace(0, 1, 10**5) ** 2  # 1 − r²/σ² is uniform within the disc.
        weights = np.exp(-beta * energies) * np.pi / 4
        return (weights * energies).mean() / (weights.mean() + 1 - np.pi / 4) / 2

    assert abs(run.mean - exact(2.0)) < SIGMAS * run.mcse < abs(run.mean - exact(2.3))


@pytest.mark.parametrize(("count", "dimensions"), [(2, 3), (37, 2), (68, 1)])
def test_observables_and_the_local_update_agree_with_all_pairs(count, dimensions):
    model = mc.models.particles(count, 1.5, dimensions=dimensions, diameter=0.5, scale=0.3)
    rng = np.random.default_rng(count)
    x = rng.random((count, dimensions)).astype(np.float32)
    jump = rng.uniform(-0.3, 0.3, dimensions).astype(np.float32)
    y = x.copy()
    y[-1] = (y[-1] + jump) % 1
    before, after = (squareform(pair_distances(z.astype(float))) for z in (x, y))

    @jax.jit
    def measure(x):
        log_ratio = model.propose(model.init(x), (np.uint32(count - 1), jump))[1]
        return model.minimum_distance(x), model.energy(x), log_ratio

    closest, energy, log_ratio = measure(x)
    assert closest == pytest.approx(before.min(), abs=1e-6)
    assert energy == pytest.approx(overlap(before, 0.5).sum() / count, abs=1e-4)
    fall = overlap(before, 0.5).sum() - overlap(after, 0.5).sum()
    assert log_ratio == pytest.approx(1.5 * fall, abs=1e-4)


def test_a_start_outside_the_box_is_wrapped_into_it():
    assert ring(1.0).init(np.array([[-1e-12], [1.25], [-0.25]], np.float32)).tolist() == [
        [0, 0.25, 0.75]
    ]


@pytest.mark.parametrize(
    "options", [{"count": 1}, {"beta": -1}, {"dimensions": 4}, {"diameter": 0}, {"scale": 0}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        mc.models.particles(**options)


def test_bad_starts_and_sizes_are_refused():
    with pytest.raises(InputError, match="a row for each particle"):
        mc.sample(ring(1.0), [0.1, 0.2, 0.3], chains=8192, draws=1, seed=0)
    with pytest.raises(InputError, match="NaN"):
        mc.sample(ring(1.0), np.full((3, 1), np.nan), chains=8192, draws=1, seed=0)
    with pytest.raises(LimitError):
        mc.models.particles(10**6)
