"""Flow logs: delimited text and JSON Lines, read through one declaration per dialect."""
