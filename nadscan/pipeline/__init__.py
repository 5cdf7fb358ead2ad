"""The pipeline from flows to incidents, and its two drivers: batch and live."""
