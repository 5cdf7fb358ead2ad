"""Carry incidents, sampled flows and contacts from one scan to the next."""
