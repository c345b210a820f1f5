from .correlations import autocorrelation as autocorrelation
from .distances import distance as distance
from .efficiencies import efficiency as efficiency
from .traces import trace as trace
