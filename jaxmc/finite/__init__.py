"""Exact analysis of chains on finitely many states, in NumPy and SciPy."""

from jaxmc.finite.chain import FiniteChain

__all__ = ["FiniteChain"]
