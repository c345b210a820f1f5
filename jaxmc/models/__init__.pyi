from .autoregressive import ar1 as ar1
from .discs import particles as particles
from .graphs import network as network
from .matching_walks import matchings as matchings
from .riffling import riffle as riffle
from .shuffles import random_transposition as random_transposition
from .shuffles import top_to_random as top_to_random
from .spins import ising as ising
