"""Detectors for the signs that one of the site's own hosts has been taken over."""
