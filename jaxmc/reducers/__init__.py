"""Statistics of the kept values, in memory that does not grow with the run."""
