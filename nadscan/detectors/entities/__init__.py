"""Detectors that judge a host or a network by its flows over days, where the model sees an hour."""
