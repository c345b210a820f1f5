"""Every error that jaxmc raises. A message names the cause, the chain or file, and a remedy."""


class JaxmcError(Exception):
    """The base of all jaxmc's errors."""


class InputError(JaxmcError, ValueError):
    """An argument has the wrong value, type or shape."""


class LimitError(JaxmcError, ValueError):
    """The job is past a stated limit of size or memory."""


class SamplingError(JaxmcError, RuntimeError):
    """A chain reached a state from which no valid result can come."""


class PrecisionError(SamplingError):
    """Rounding would bias the result."""


class ConvergenceError(JaxmcError, RuntimeError):
    """The chains did not converge, or meet, within the budget."""


class StructureError(JaxmcError, ValueError):
    """The chain has no such quantity: it is reducible, periodic or not reversible."""


class FileError(JaxmcError, ValueError):
    """A file cannot be read as what it should hold."""


class CheckpointError(FileError):
    """A checkpoint is damaged, in use, from another run, or cannot be written."""


class MissingExtraError(JaxmcError, ImportError):
    """An optional dependency is not installed."""


class JaxmcWarning(UserWarning):
    """Gives the reason for a NaN or an infinity in a result."""
