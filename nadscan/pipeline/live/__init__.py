"""A scan that reports while its input goes on, in memory that does not grow with time."""
