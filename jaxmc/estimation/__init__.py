"""One call from a kernel and an observable to a mean with its error bar."""

from jaxmc.estimation.estimator import estimate
from jaxmc.estimation.result import Estimate

__all__ = ["Estimate", "estimate"]
