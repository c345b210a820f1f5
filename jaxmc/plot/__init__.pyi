from .agreements import agreement as agreement
from .correlations import autocorrelation as autocorrelation
from .distances import distance as distance
from .efficiencies import efficiency as efficiency
from .meetings import meeting_times as meeting_times
from .traces import trace as trace
