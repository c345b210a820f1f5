"""The Ising model on a periodic lattice. The state holds a bit for each spin, 1 for up."""

import functools
import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import expit, softmax

from jaxmc import checks
from jaxmc.batching import settled
from jaxmc.errors import InputError, LimitError
from jaxmc.kernels.base import Info, Kernel, StateObservable, static
from jaxmc.kernels.metropolis import LocalMetropolis
from jaxmc.models.lattice import Lattice
from jaxmc.models.outcomes import metropolis_outcomes
from jaxmc.noise import U32, Stream

MOST_SITES = 2**24
_PLANES, _MOST_LISTED_SITES = 16, 16


class Aligned(NamedTuple):
    """The default start. `cast` turns it into spins, so that a new field compiles nothing."""

    uniform: Any


class Ising(Kernel):
    """π(s) ∝ exp(−βH), with H = −Σ s_x s_y − field·Σ s_x over the bonds and the sites."""

    lattice: Lattice = static()
    beta: Any
    field: Any

    @property
    def energy(self) -> StateObservable:
        """H per site."""
        return StateObservable(self, Ising.energy_of)

    @property
    def magnetisation(self) -> StateObservable:
        """The mean spin."""
        return StateObservable(self, Ising.magnetisation_of)

    def energy_of(self, state: Array) -> Array:
        lattice, unlike = self.lattice, jnp.zeros(state.shape, jnp.int32)
        for axis in lattice.axes:
            unlike += _ones(state ^ lattice.beside(state, *axis, 1))
        bonds = lattice.sites * len(lattice.shape) - 2 * unlike.sum()
        return -bonds.astype(float) / lattice.sites - self.field * self.magnetisation_of(state)

    def magnetisation_of(self, state: Array) -> Array:
        return (2 * _ones(state).sum() - self.lattice.sites).astype(float) / self.lattice.sites

    def chance_over_mirror(self, total: Any) -> Array:
        """π(s) / (π(s) + π(−s)), for spins s that sum to `total`."""
        return jax.nn.sigmoid(2 * self.beta * self.field * total)

    @property
    def state_kind(self) -> Hashable:
        return self.lattice

    @property
    def state_count(self) -> int:
        return 2**self.lattice.sites

    def listed_law(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Every position (state, ...) with its probability under π, if they are few enough."""
        sites = self.lattice.sites
        if sites > _MOST_LISTED_SITES:
            return None
        bits = np.arange(2**sites, dtype=np.int32)[:, None] >> np.arange(sites, dtype=np.int32) & 1
        spins = (2 * bits - 1).reshape(-1, *self.lattice.shape)
        long_axes = [axis for axis, side in enumerate(self.lattice.shape, 1) if side > 1]
        felt = sum((np.roll(spins, 1, axis) for axis in long_axes), self.field)
        return spins, softmax(self.beta * (spins * felt).reshape(-1, sites).sum(axis=1))

    def default_start(self) -> Any:
        return _aligned

    def cast(self, position: Any) -> Array:
        if isinstance(position, Aligned):
            up = self.chance_over_mirror(self.lattice.sites)
            position = jnp.full(self.lattice.shape, jnp.where(position.uniform < up, 1, -1))
        if getattr(position, "shape", None) != self.lattice.shape:
            raise InputError(f"A position is an array of ±1 with shape {self.lattice.shape}.")
        # Any other value becomes 0, which `faults` reports, rather than being rounded to a spin.
        signed = position.astype(float)
        return jnp.where(abs(signed) == 1, signed, 0).astype(jnp.int32)

    def faults(self, position: Any) -> dict[str, Any]:
        return {"a spin is neither +1 nor −1": (position == 0).any()}

    def init(self, position: Array) -> Array:
        return self.lattice.pack(position > 0)

    def position(self, state: Array) -> Array:
        return 2 * self.lattice.unpack(state).astype(jnp.int32) - 1


class SiteUpdate(Ising, LocalMetropolis):
    """Proposes to flip one uniformly random spin."""

    @property
    def period(self) -> int:
        """Where no flip is ever rejected, the number of up spins is even every second step."""
        return 1 if self.beta and (self.field or self.lattice.axes) else 2

    def draw_move(self, stream: Stream, state: Array) -> Array:
        return stream.integers(self.lattice.sites)

    def propose(self, state: Array, noise: Array) -> tuple[Any, Array]:
        site = settled(noise)
        own, *around = self.lattice.read_around(state, site)
        # With all the bits in one number, one loop reads the state.
        seen = sum(around, own << 3).astype(jnp.int32)
        gain = _log_odds(self, (seen & 7).astype(float))
        return (site, own), jnp.where(seen < 8, gain, -gain)

    def apply(self, state: Array, noise: Any) -> tuple[Array, Info]:
        # The ratio is always finite, so counting undefined ones would only cost time.
        state, info = super().apply(state, noise)
        return state, Info(info.accepted)

    def commit(self, state: Array, change: Any, accepted: Array) -> Array:
        site, is_up = change
        return self.lattice.flip(state, site, is_up, accepted)

    def outcomes(self) -> tuple[Any, np.ndarray]:
        sites = np.arange(self.lattice.sites, dtype=U32)
        return metropolis_outcomes(sites, _log_odds(self, _up_counts(self.lattice)))


class Sweep(Ising):
    """Draws each spin from its law given the others, one colour of the lattice at a time.

    The noise says, for each number of up neighbours, which spins would be up: (word, count). A
    spin is up if its uniform is below its chance, so shared noise keeps two lattices in order.
    The first 16 binary digits of the uniforms are compared for 32 spins at once, with `digits`.
    The next 32 are compared with `tails`. The spins of a word share those, since two of them both
    need them only once in 2³² steps.
    """

    colours: Any
    digits: Any
    tails: Any

    @property
    def period(self) -> int:
        return 1

    def draw(self, stream: Stream, state: Array) -> Array:
        words = stream.bits((self.lattice.words, _PLANES + 1))
        # From the last digit to the first: a digit that differs overrules those after it.
        below = jnp.where(words[:, _PLANES:] < self.tails[None], ~U32(0), U32(0))
        for i in range(_PLANES):
            zeros, digit = words[:, i, None], self.digits[i][None]
            below = below & (zeros | digit) | zeros & digit
        return below | self.digits[_PLANES][None]

    def apply(self, state: Array, noise: Array) -> tuple[Array, Info]:
        noise = settled(noise)  # Read in place, it would keep older JAX from vectorising.
        for colour in self.colours:
            # at_least[k] marks the sites with more than k up neighbours among those seen so far.
            at_least: list[Array] = []
            for axis, way in itertools.product(self.lattice.axes, (1, -1)):
                up = self.lattice.beside(state, *axis, way)
                for k, old in enumerate(at_least):
                    at_least[k], up = old | up, old & up
                at_least.append(up)
            drawn = noise[:, 0]
            for k, sites in enumerate(at_least, 1):
                drawn |= sites & noise[:, k]
            state = settled(state & ~colour | drawn & colour)
        return state, Info()

    @functools.cached_property
    def stages(self) -> list["Stage"]:
        """The same sweep, one site at a time."""
        order = np.nonzero(self.lattice.colours())[1]
        alone = self.lattice.mask(order[:, None] == np.arange(self.lattice.sites))
        model = self.lattice, self.beta, self.field
        return [Stage(*model, site[None], self.digits, self.tails) for site in alone]


class Stage(Sweep):
    """A sweep of one site."""

    def outcomes(self) -> tuple[Any, np.ndarray]:
        """The site is up from some number of up neighbours on."""
        odds = _log_odds(self, _up_counts(self.lattice))
        low, high = np.append(-np.inf, odds), np.append(odds, np.inf)
        chances = expit(high) * expit(-low) * -np.expm1(low - high)
        is_up = np.arange(len(odds)) >= np.arange(len(odds) + 1)[:, None]
        return is_up[:, None, :] * self.colours[0][:, None], chances


def ising(shape: Any, beta: float, update: str = "sweep", field: float = 0.0) -> Ising:
    """π(s) ∝ exp(β Σ s_x s_y + β·field Σ s_x), on a periodic lattice of one to three sides.

    A position is an array of ±1 of this `shape`. With `update="sweep"` a step draws every spin once
    from its law given the rest (Glauber 1963); with `"site"` it proposes to flip one random spin
    (Metropolis et al. 1953). `.energy` and `.magnetisation` are per-site observables. By default a
    chain starts all up or all down, in proportion to the weights of those two states.

    >>> import jaxmc as mc
    >>> model = mc.models.ising((4, 4), beta=0.4)
    >>> run = mc.sample(model, chains=1024, draws=100, burn=50, seed=0, observe=model.energy)
    >>> round(float(run.mean), 1)
    -1.4
    """
    sides = tuple(
        checks.whole("A side", side, 1) for side in np.atleast_1d(np.array(shape, object))
    )
    if not 1 <= len(sides) <= 3:
        raise InputError(f"shape must have one, two or three sides; got {shape!r}.")
    lattice = Lattice(sides)
    if lattice.sites > MOST_SITES:
        raise LimitError(f"A lattice has at most {MOST_SITES:,} sites; got {lattice.sites:,}.")
    beta = checks.real("beta", beta, 0, 1e12, closed=True)
    field = checks.real("field", field, -1e12, 1e12, closed=True)
    by_site = SiteUpdate(lattice, beta, field)
    if update == "site":
        return by_site
    if update != "sweep":
        raise InputError(f'update must be "sweep" or "site"; got {update!r}.')
    chances = expit(_log_odds(by_site, _up_counts(lattice)))
    heads, tails = np.divmod(np.rint(chances * 2 ** (_PLANES + 32)).astype(np.int64), 2**32)
    digits = -(heads >> np.arange(_PLANES + 1)[:, None] & 1)
    colours = lattice.mask(lattice.colours())
    return Sweep(lattice, beta, field, colours, digits.astype(U32), tails.astype(U32))


def _aligned(key: Array) -> Aligned:
    return Aligned(jax.random.uniform(key))


def _up_counts(lattice: Lattice) -> np.ndarray:
    return np.arange(2 * len(lattice.axes) + 1)


def _log_odds(model: Ising, ups: Any) -> Any:
    """log π(up)/π(down) for a spin with `ups` neighbours up."""
    return 2 * model.beta * (2 * (ups - len(model.lattice.axes)) + model.field)


def _ones(words: Array) -> Array:
    return lax.population_count(words).astype(jnp.int32)
