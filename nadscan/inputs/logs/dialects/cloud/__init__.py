"""The flow logs of cloud providers, with a file for each."""
