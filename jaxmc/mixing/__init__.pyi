from .curve import TVCurve as TVCurve
from .empirical import tv_curve as tv_curve
from .exact import exact_tv as exact_tv
from .exact import mixing_time as mixing_time
