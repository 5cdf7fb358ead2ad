"""Group flagged flows into incidents, with their evidence and severity."""
