"""Couplings of laws and of chains: upper bounds on mixing, and means with no burn-in bias."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
