"""Simulated attacks, and the harmless traffic that resembles them, as flows. Nothing is sent."""
