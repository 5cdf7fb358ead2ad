"""Report incidents while the input is still arriving, in memory that does not grow with time."""
