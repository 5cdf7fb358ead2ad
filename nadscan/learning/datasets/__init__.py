"""The data sets, each read into labelled examples."""
