"""Render the report for a terminal."""
