"""Thousands of Markov chains at once: the mean, the mixing time and the best thinning."""

import lazy_loader

__version__ = "0.3.0"

# Names load on first use, from __init__.pyi, so that analysing draws never imports JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
