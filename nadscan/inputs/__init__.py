"""Captures and flow logs, turned into flows."""
