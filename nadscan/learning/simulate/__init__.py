"""Simulate the flows of attacks, and of harmless traffic that resembles them. Nothing is sent."""
