"""How much to thin, when a step costs 1 and an evaluation of the observable costs θ."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
