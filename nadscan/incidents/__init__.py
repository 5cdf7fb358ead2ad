"""Flagged flows, gathered into incidents with their evidence and severity."""
