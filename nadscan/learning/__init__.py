"""Training: estimators, data sets, simulated traffic and metrics."""
