"""Split a log into rows of named columns: delimited text, JSON Lines, key=value or Parquet."""
