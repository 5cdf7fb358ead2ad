"""Parse the values in a log's columns: addresses, numbers, times, flags and labels."""
