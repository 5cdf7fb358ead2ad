"""The flow classifier."""
