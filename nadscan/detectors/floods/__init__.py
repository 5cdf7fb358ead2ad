"""Find floods by comparing the load on a victim with its usual load."""
