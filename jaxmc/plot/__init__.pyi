from .correlations import autocorrelation as autocorrelation
from .efficiencies import efficiency as efficiency
from .traces import trace as trace
