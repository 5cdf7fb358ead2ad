"""Read captures and flow logs into flows."""
