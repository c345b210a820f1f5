"""What a kernel is."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import jax.numpy as jnp

from jaxmc.errors import InputError
from jaxmc.noise import Stream


def static(**options: Any) -> Any:
    """Mark a field as part of the compiled program. Other fields change without a compilation."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Pytree:
    """Subclasses become frozen dataclasses that JAX can trace."""

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        # Not `register_dataclass`: it calls two classes with like fields equal, so that now and
        # then a compilation cache would run one kernel in place of another.
        def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(self, n) for n in traced], (cls, *(getattr(self, n) for n in fixed))

        def unflatten(constants: tuple[Any, ...], children: Any) -> Any:
            return cls(**dict(zip(fixed + traced, (*constants[1:], *children), strict=True)))

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


class Info(NamedTuple):
    """What one step did. A kernel that never rejects leaves everything out.

    `accepted` counts the accepted proposals, out of `tried` (one, if left out). `undefined` counts
    those rejected for a NaN, as a float, and is infinite once the density has been +inf.
    """

    accepted: Any = None
    tried: Any = None
    undefined: Any = None


class Kernel(Pytree):
    """One step of one chain: `draw` makes its randomness and `apply` is deterministic.

    A *position* is what users see. A *state* is what the chain carries, which may cache a density
    or pack bits. By default they are the same.

    >>> import jaxmc as mc
    >>> class Drift(mc.Kernel):
    ...     rate: float
    ...     def draw(self, stream, state):
    ...         return stream.normal()
    ...     def apply(self, state, noise):
    ...         return state + self.rate + noise, mc.Info()
    >>> mc.sample(Drift(2.0), 0.0, chains=4, draws=10, seed=0).draws.shape
    (4, 10)
    """

    # Steps to fuse into one pass over the state. It pays when `apply` is a few elementwise
    # operations on a single array, and only slows compilation otherwise.
    fuse: ClassVar[int] = 1

    def draw(self, stream: Stream, state: Any) -> Any:
        """All of a step's randomness, as a pytree. Only the shapes of `state` may be used."""
        raise NotImplementedError

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        """The next state, with the shapes and dtypes of this one."""
        raise NotImplementedError

    def init(self, position: Any) -> Any:
        return position

    def position(self, state: Any) -> Any:
        return state

    def idle_noise(self, noise: Any) -> Any:
        """A change of `noise` with which `apply` leaves the state as it is, or None.

        A mixture then need not keep the old state, so a local update stays local.
        """
        return None

    def with_tables(self) -> "Kernel | None":
        """A kernel that takes the same steps sooner, with tables that its `init` builds.

        Its position is this kernel's state. The engine builds the tables for each stretch of
        steps, and never stores them.
        """
        return None

    def default_start(self) -> Any:
        """A position, a function of a key, or None if the user must give one."""
        return None

    def encode(self, start: Any) -> Any:
        """A start given on the host, such as a state's label, as numbers."""
        return start

    def cast(self, position: Any) -> Any:
        """A start in the dtypes that the chain uses. A wrong shape is an error."""
        return position

    def bind(self, position: Any) -> "Kernel":
        """This kernel, checked against and fitted to the shapes of one position."""
        return self

    def faults(self, position: Any) -> dict[str, Any]:
        """Reasons why a chain cannot start here, each with a flag that is true if it holds."""
        return {}

    def audit(self, positions: Any) -> None:
        """Raise PrecisionError if rounding is too coarse at these NumPy positions (chain, ...)."""

    def outcomes(self) -> tuple[Any, Any]:
        """Every distinct value of a step's noise, as NumPy (outcome, ...), and its probability."""
        raise InputError(f"{type(self).__name__} cannot list its noise, so it has no exact matrix.")

    @property
    def labels(self) -> Any:
        """The names of a finite chain's states."""
        return None

    @property
    def period(self) -> int | None:
        """The chain's period, where it is known."""
        return None

    @property
    def state_kind(self) -> Hashable:
        """Kernels of equal kind hold a position as the same state. None matches no other."""
        return None


class StateObservable(Pytree):
    """A model's function of a position, which the engine evaluates on the inner state directly."""

    model: Kernel
    on_state: Callable[[Any, Any], Any] = static()

    def __call__(self, position: Any) -> Any:
        position = self.model.cast(jnp.asarray(position))
        return self.on_state(self.model, self.model.init(position))


def non_finite(position: Any) -> dict[str, Any]:
    """The fault of a real position that no chain can start from."""
    finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(position)]
    return {"a coordinate is NaN or infinite": ~jnp.stack(finite).all()}


def as_kernel(kernel: Any) -> Kernel:
    """Accept a kernel, or an object such as a FiniteChain that can make one."""
    if hasattr(kernel, "as_kernel"):
        return kernel.as_kernel()
    if not isinstance(kernel, Kernel):
        hint = " Wrap a log density in mc.random_walk." if callable(kernel) else ""
        raise InputError(f"Expected a kernel, and got {type(kernel).__name__}.{hint}")
    return kernel
