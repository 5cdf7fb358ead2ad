"""Flows, turned into the numbers that a model reads."""
