from .chains import read_chain as read_chain
from .draws import Draws as Draws
from .export import to_arviz as to_arviz
from .reading import read_draws as read_draws
